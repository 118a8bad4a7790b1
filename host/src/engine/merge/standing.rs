//! Finds our own text in a prompt that has been through a host before. Text that the prompt only
//! quotes does not count, because the model would not take it as an instruction.

use std::cell::LazyCell;

use memchr::memmem;

use super::caller::{CLOSE, OPEN};
use super::overlay::Credited;
use super::without_heading;
use crate::base::text::markdown::{Heading, Outline};

/// The blocks that hosts before this one put at the start of `text`.
pub(super) fn leading_blocks(text: &str) -> &str {
    let mut rest = text;
    while let Some((_, after)) =
        rest.trim_start().strip_prefix(OPEN).and_then(|it| it.split_once(CLOSE))
    {
        rest = after;
    }
    &text[..text.len() - rest.len()]
}

/// The part of a prompt that its author says and does not quote. The merge by sections edits only
/// this part, so both merges look here for what it has placed.
pub(super) struct Unquoted<'a> {
    text: &'a str,
    /// With only the headings of level 1 and 2 that are before `end`.
    pub outline: Outline<'a>,
    /// All that follows may be a quote.
    pub end: usize,
}

impl<'a> Unquoted<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut outline = Outline::with_markup(text);
        // Workspace files follow, with headings of their own, even if a stray `<!--` hides where.
        let context = [outline.project_context(), Outline::of(text).project_context()];
        // A delimiter with no known end would swallow our text.
        let end =
            context.into_iter().chain([outline.unpaired()]).flatten().min().unwrap_or(text.len());
        let end = outline.before_quote(end);
        outline.headings.retain(|heading| heading.level <= 2 && heading.span.start < end);
        Self { text, outline, end }
    }

    /// The headings that start a section.
    pub fn sections(&self) -> impl Iterator<Item = &Heading<'a>> {
        let hashed = self.outline.headings.iter().filter(|it| it.level == 2 && !it.underlined);
        hashed.filter(|it| !self.outline.is_quoted(it.span.start))
    }

    pub fn heading(&self, title: &str) -> Option<&Heading<'a>> {
        self.sections().find(|it| it.title.eq_ignore_ascii_case(title))
    }

    /// Whether `ours` stands after the offset `from`.
    pub fn says(&self, ours: &str, from: usize) -> bool {
        self.first_place(ours, from).is_some()
    }

    /// Whether `ours` stands in the prompt's own section of this title, under the prompt's heading.
    pub fn says_under(&self, title: &str, ours: &str) -> bool {
        let Some(heading) = self.heading(title) else {
            return false;
        };
        let next = self.sections().find(|it| it.span.start > heading.span.start);
        let place = self.first_place(without_heading(ours, title), heading.span.end);
        place.is_some_and(|at| next.is_none_or(|next| at < next.span.start))
    }

    fn first_place(&self, ours: &str, from: usize) -> Option<usize> {
        let in_range = places(self.text, ours).take_while(|at| *at <= self.end);
        in_range.filter(|at| *at >= from).find(|at| !self.outline.is_quoted(*at))
    }
}

/// Where `ours` stands in `text`: on lines of its own, at the start of a paragraph.
fn places<'a>(text: &'a str, ours: &'a str) -> impl Iterator<Item = usize> + 'a {
    let first_line = ours.lines().next().filter(|line| !line.is_empty());
    let found = first_line.into_iter().flat_map(|line| memmem::find_iter(text.as_bytes(), line));
    found.filter(move |at| opens(&text[..*at], ours) && starts_with_lines(&text[*at..], ours))
}

pub(super) fn stands_in(text: &str, ours: &str) -> bool {
    places(text, ours).next().is_some()
}

/// As [`stands_in`], but not in a closed fence, comment or element. A suffix may follow an open one.
fn stands_unquoted(text: &str, ours: &str) -> bool {
    let outline = LazyCell::new(|| Outline::with_markup(text));
    places(text, ours).any(|at| !outline.is_quoted(at))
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
        suffixes.retain(|it| !stands_unquoted(self.tail, it.text));
        let mut rest = self.system;
        while let Some((index, before)) = (suffixes.iter().enumerate())
            .filter_map(|(index, it)| Some((index, strip_last(rest, it.text)?)))
            .min_by_key(|(_, before)| before.len())
        {
            suffixes.remove(index);
            rest = before;
        }
        if self.was_merged {
            suffixes.retain(|it| !stands_unquoted(rest, it.text));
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
