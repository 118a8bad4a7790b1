//! Shortens a file to its budget, keeping its head and its tail.

use std::ops::Range;

use unicode_segmentation::GraphemeCursor;

use crate::base::text::line_of;

/// Stands in where the full marker would leave no room for the file.
const SHORT_MARKER: &str = "\u{2026}";

/// A text that was too long.
pub(crate) struct Cut {
    /// The head, a marker and the tail, in at most the limit's characters.
    pub text: String,
    /// The bytes of the original that are gone.
    pub lost: Range<usize>,
}

impl Cut {
    /// The first and the last line of the `original` that lost more than a line end.
    pub fn lines(&self, original: &str) -> [usize; 2] {
        let lost = &original[self.lost.clone()];
        let start = self.lost.end - lost.trim_start_matches('\n').len();
        let first = line_of(original, start);
        [first, first + lost.trim_matches('\n').matches('\n').count()]
    }
}

/// Keeps three quarters of the room for the head and one for the tail, and splits no grapheme.
/// `text` has more than `limit` characters.
pub(crate) fn cut_to_fit(text: &str, name: &str, limit: usize) -> Cut {
    // It gives no count, so that an edit in the lost part leaves the prompt as it was.
    let full_marker = format!("\n\n[The middle of {name} is left out here.]\n\n");
    let marker = match limit {
        0 => "",
        _ if limit < 2 * full_marker.chars().count() => SHORT_MARKER,
        _ => &full_marker,
    };
    let room = limit - marker.chars().count();
    let tail_chars = room / 4;
    let offsets = || text.char_indices().map(|(offset, _)| offset);
    let head_end = offsets().nth(room - tail_chars).unwrap_or(text.len());
    let tail_start = offsets().rev().take(tail_chars).last().unwrap_or(text.len());

    let snap = |offset: usize, backwards: bool| {
        let mut cursor = GraphemeCursor::new(offset, text.len(), true);
        let found = match cursor.is_boundary(text, 0) {
            Ok(true) => return offset,
            _ if backwards => cursor.prev_boundary(text, 0),
            _ => cursor.next_boundary(text, 0),
        };
        found.ok().flatten().unwrap_or(if backwards { 0 } else { text.len() })
    };
    let lost = snap(head_end, true)..snap(tail_start.max(head_end), false);
    Cut { text: [&text[..lost.start], marker, &text[lost.end..]].concat(), lost }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    /// Each is one grapheme, whichever stands next to it.
    const GRAPHEMES: [&str; 7] = [
        "a",
        "\n",
        "\u{4e2d}",
        "e\u{301}\u{323}",
        "\u{1f1f5}\u{1f1f9}",
        "\u{1f469}\u{200d}\u{1f469}\u{200d}\u{1f467}",
        "\u{1112}\u{1161}\u{11ab}",
    ];

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn a_cut_always_fits_its_limit_and_never_splits_a_grapheme(
            graphemes in prop::collection::vec(prop::sample::select(&GRAPHEMES[..]), 1..200),
            limit in any::<prop::sample::Index>(),
        ) {
            let text = graphemes.concat();
            let limit = limit.index(text.chars().count());
            let cut = cut_to_fit(&text, "A.md", limit);
            let size = cut.text.chars().count();
            // Each end gives up less than one grapheme.
            prop_assert!(size <= limit && size + 8 >= limit, "{size} for {limit}");
            prop_assert!(cut.text.starts_with(&text[..cut.lost.start]) && cut.text.ends_with(&text[cut.lost.end..]));
            let boundaries: Vec<usize> = (0..=graphemes.len()).map(|count| graphemes[..count].concat().len()).collect();
            prop_assert!(boundaries.contains(&cut.lost.start) && boundaries.contains(&cut.lost.end));
        }
    }
}
