//! Finds our own text in a prompt that has been through a host before.

use super::caller::OPEN;
use super::overlay::Credited;

/// Where `ours` stands in `text`: on lines of its own, at the start of a paragraph.
pub(super) fn places<'a>(text: &'a str, ours: &'a str) -> impl Iterator<Item = usize> + 'a {
    let first_line = ours.lines().next().filter(|line| !line.is_empty());
    let found = first_line.into_iter().flat_map(|line| text.match_indices(line).map(|(at, _)| at));
    found.filter(move |at| opens(&text[..*at], ours) && starts_with_lines(&text[*at..], ours))
}

pub(super) fn stands_in(text: &str, ours: &str) -> bool {
    places(text, ours).next().is_some()
}

/// Line by line, since an editor may have changed the line ends.
fn starts_with_lines(text: &str, ours: &str) -> bool {
    let mut lines = text.lines().map(str::trim_end);
    ours.lines().all(|line| lines.next() == Some(line.trim_end()))
}

/// Whether `ours` would start a paragraph after `before`.
fn opens(before: &str, ours: &str) -> bool {
    let Some(above) = before.strip_suffix('\n') else {
        return before.is_empty();
    };
    let above = above.rsplit('\n').next().unwrap_or_default().trim();
    above.is_empty() || above == OPEN || ours.starts_with('#')
}

/// `text` without `ours`, if it ends with that.
fn strip_last<'a>(text: &'a str, ours: &str) -> Option<&'a str> {
    let text = text.trim_end();
    let above = text.rmatch_indices('\n').nth(ours.lines().count().checked_sub(1)?);
    let (before, last) = text.split_at(above.map_or(0, |(at, _)| at + 1));
    (opens(before, ours) && starts_with_lines(last, ours)).then_some(before)
}

/// What a caller's request holds in the places where suffixes go.
pub(crate) struct Ending<'a> {
    /// The text below the boundary, or else the merged text above it.
    pub system: &'a str,
    pub tail: &'a str,
    /// Whether some of the overlay stood in the stable half. Then suffixes that we do not have may
    /// follow ours.
    pub was_merged: bool,
}

impl Ending<'_> {
    /// Takes out the suffixes that are there already.
    pub fn drop_standing(&self, suffixes: &mut Vec<Credited<'_>>) {
        suffixes.retain(|it| {
            !(stands_in(self.tail, it.text) || (self.was_merged && stands_in(self.system, it.text)))
        });
        let mut rest = self.system;
        while let Some((index, before)) = (suffixes.iter().enumerate())
            .filter_map(|(index, it)| Some((index, strip_last(rest, it.text)?)))
            .min_by_key(|(_, before)| before.len())
        {
            suffixes.remove(index);
            rest = before;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stands_only_as_whole_lines_that_open_a_paragraph() {
        for text in ["A.\nB.", "Hi.\n\nA.\nB.\nMore.", "Hi.\r\n\r\nA.\r\nB.\r\n"] {
            assert!(stands_in(text, "A.\nB."), "{text}");
        }
        for text in ["Never say:\nA.\nB.", "> A.\nB.", "A.\nB. Or not.", "A."] {
            assert!(!stands_in(text, "A.\nB."), "{text}");
        }
    }

    #[test]
    fn a_suffix_stands_at_the_end_or_in_the_tail_and_elsewhere_only_after_a_merge() {
        let missing = |system, tail, was_merged| {
            let mut all = ["A.", "B.\n\nC."].map(|text| Credited { plugin: "p", text }).to_vec();
            Ending { system, tail, was_merged }.drop_standing(&mut all);
            all.iter().map(|it| it.text).collect::<Vec<_>>()
        };
        assert!(missing("Hi.\n\nA.\n\nB.\n\nC.\n", "", false).is_empty());
        assert_eq!(missing("Hi.", "Now.\n\nB.\n\nC.", false), ["A."]);
        assert_eq!(missing("Hi.\n\nA.\n\nBye.", "", false), ["A.", "B.\n\nC."]);
        assert_eq!(missing("Hi.\n\nA.\n\nBye.", "", true), ["B.\n\nC."]);
    }
}
