//! A caller's own system text, and the cache boundary in it.

use std::ops::Range;

use memchr::memmem;

use crate::base::text::PARAGRAPH;
use crate::base::text::markdown::Outline;

/// Stands between the halves, and belongs to neither.
const BOUNDARY: &str = "<!-- OPENCLAW_CACHE_BOUNDARY -->";
const STABLE_START: &str = "<!-- openclaw:attempt:STABLE -->";
/// Closes a tag that opened in the stable half, so it belongs to that half.
const STABLE_END: &str = "<!-- /openclaw:attempt:STABLE -->";
/// How each marker that we split at goes on after its `<`, which a list of skills has escaped.
const MARKER_STARTS: [&str; 3] =
    ["!-- OPENCLAW_CACHE_BOUNDARY", "!-- openclaw:attempt:", "!-- /openclaw:attempt:"];
/// What names a marker of OpenClaw's, in lower case. No plugin's text may hold one.
pub(crate) const MARKER_WORDS: [&str; 3] =
    ["openclaw_cache_boundary", "openclaw:attempt:", "openclaw-relocatable-boundary"];

/// The caller's own prompt, which an API may carry in several blocks.
#[derive(Clone, Debug, Default)]
pub(crate) struct SystemText {
    /// The blocks, with a blank line between each two.
    text: String,
    blocks: Vec<Range<usize>>,
    boundary: Boundary,
    /// The text of the tail that the request already ends with, if it has been through a host.
    pub tail: String,
}

/// Where the stable half ends.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Boundary {
    /// No edit reaches past this.
    pub edits_end: usize,
    pub stable_end: usize,
    /// What stands between the halves.
    pub joint: &'static str,
    /// Where the first marker is that is only text.
    pub quoted: Option<usize>,
}

impl Boundary {
    /// With no marker.
    pub fn at(end: usize) -> Self {
        Self { edits_end: end, stable_end: end, joint: "", quoted: None }
    }

    /// `breakpoint` is the end of the last block that has one.
    fn find(text: &str, breakpoint: Option<usize>) -> Self {
        let unmarked = Self::at(breakpoint.unwrap_or(text.len()));
        if !has_marker(text) {
            return unmarked;
        }
        let [boundaries, ends] = [BOUNDARY, STABLE_END]
            .map(|marker| memmem::find_iter(text.as_bytes(), marker).collect::<Vec<_>>());
        if boundaries.is_empty() && ends.is_empty() {
            return unmarked;
        }
        let markers = Markers::of(text);
        let tag = markers.real(STABLE_END, &ends, 0);
        // All that stands between the two tags is stable, whatever it quotes.
        let from = tag.filter(|tag| text[..*tag].contains(STABLE_START)).unwrap_or(0);
        let boundary = markers.real(BOUNDARY, &boundaries, from);
        let all = boundaries.iter().chain(&ends).copied();
        let quoted = all.filter(|at| ![tag, boundary].contains(&Some(*at))).min();
        let (edits_end, stable_end, joint) = match (boundary, tag) {
            (Some(at), tag) => (tag.map_or(at, |tag| tag.min(at)), at, BOUNDARY),
            (None, Some(tag)) => (tag, tag + STABLE_END.len(), ""),
            (None, None) => return Self { quoted, ..unmarked },
        };
        Self { edits_end, stable_end, joint, quoted }
    }

    pub fn dynamic_start(self) -> usize {
        self.stable_end + self.joint.len()
    }
}

/// Tells a marker that is used from one that is spoken of.
struct Markers<'a> {
    text: &'a str,
    outline: Outline<'a>,
}

impl<'a> Markers<'a> {
    fn of(text: &'a str) -> Self {
        Self { text, outline: Outline::of(text) }
    }

    /// Which of the places where `marker` is `found` counts, from the offset `from` on.
    fn real(&self, marker: &str, found: &[usize], from: usize) -> Option<usize> {
        let mut used = found.iter().copied().filter(|at| *at >= from && self.is_used(marker, *at));
        let first = used.next()?;
        // The caller's own marker follows its workspace files, which may quote one.
        let may_be_in_file = self.outline.project_context().is_some_and(|start| start < first);
        Some(used.next_back().filter(|_| may_be_in_file).unwrap_or(first))
    }

    /// Whether it has a line to itself, and is not set off as code.
    fn is_used(&self, marker: &str, at: usize) -> bool {
        let before = self.text[..at].trim_end_matches(' ');
        let after = self.text[at + marker.len()..].trim_start_matches([' ', '\t', '\r']);
        at - before.len() < 4
            && (before.is_empty() || before.ends_with('\n'))
            && (after.is_empty() || after.starts_with('\n'))
            && !self.outline.is_fenced(at)
    }
}

pub(crate) fn has_marker(text: &str) -> bool {
    // Each turn's text is searched, and one pass for a rare byte is quicker than three searches.
    let mut signs = memchr::memchr_iter(b'!', text.as_bytes());
    signs.any(|at| MARKER_STARTS.iter().any(|start| text[at..].starts_with(start)))
}

/// `text`, with its markers still readable but no longer what any program looks for.
pub(crate) fn with_inert_markers(text: &str) -> String {
    let inert = |start: &str| start.replacen(' ', " quoted: ", 1);
    MARKER_STARTS.iter().fold(text.into(), |text, start| text.replace(start, &inert(start)))
}

impl From<String> for SystemText {
    fn from(text: String) -> Self {
        let blocks = std::iter::once(0..text.len()).collect();
        Self { boundary: Boundary::find(&text, None), text, blocks, tail: String::new() }
    }
}

impl From<SystemText> for String {
    fn from(system: SystemText) -> Self {
        system.text
    }
}

impl SystemText {
    /// From an API's blocks of system text, each with whether it has a cache breakpoint.
    pub fn from_blocks<'a>(given: impl IntoIterator<Item = (&'a str, bool)>) -> Self {
        let (mut text, mut blocks, mut breakpoint) = (String::new(), Vec::new(), None);
        for (block, has_breakpoint) in given {
            if !blocks.is_empty() {
                text.push_str(PARAGRAPH);
            }
            let start = text.len();
            text.push_str(block);
            blocks.push(start..text.len());
            if has_breakpoint {
                breakpoint = Some(text.len());
            }
        }
        Self { boundary: Boundary::find(&text, breakpoint), text, blocks, tail: String::new() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Where each block is in [`Self::as_str`].
    pub fn blocks(&self) -> &[Range<usize>] {
        &self.blocks
    }

    pub fn boundary(&self) -> Boundary {
        self.boundary
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `@` stands for the boundary, and `[` and `]` for the tags around the stable half.
    fn below(sketch: &str) -> String {
        let text =
            sketch.replace('@', BOUNDARY).replace('[', STABLE_START).replace(']', STABLE_END);
        let system = SystemText::from(text);
        system.as_str()[system.boundary().dynamic_start()..].replace(BOUNDARY, "@")
    }

    #[test]
    fn a_quoted_marker_splits_nothing() {
        for quote in [
            "We saw @ in a log.",
            "We saw @",
            "@ is the marker.",
            "`@`",
            "> @",
            "    @",
            "\t@",
            "```\n@\n```",
            "~~~html\n]\n~~~",
        ] {
            assert_eq!(below(&format!("Hi.\n{quote}\nRule.")), "", "{quote}");
            assert_eq!(below(&format!("Hi.\n{quote}\nRule.\n@\nNow.")), "\nNow.", "{quote}");
        }
    }

    #[test]
    fn of_several_markers_the_first_counts_unless_a_workspace_file_may_hold_it() {
        assert_eq!(below("Hi.\n@\nNow.\n@\nChat."), "\nNow.\n@\nChat.");
        assert_eq!(below("Hi.\n# Project Context\n@\nRule.\n@\nNow."), "\nNow.");
        assert_eq!(below("[\nHi.\n@\nRule.\n]\nNow."), "\nNow.");
        assert_eq!(below("[\n# Project Context\n]\nRule.\n]\nNow."), "\nNow.");
    }

    #[test]
    fn neither_crlf_nor_a_fence_that_never_closes_hides_the_marker() {
        assert_eq!(below("Hi.\r\n @ \r\nNow."), " \r\nNow.");
        assert_eq!(below("Hi.\n```\ncut\n@\nNow."), "\nNow.");
    }

    #[test]
    fn an_inert_marker_is_none() {
        let inert = with_inert_markers(&[STABLE_START, BOUNDARY, STABLE_END].join("\n"));
        assert!(!has_marker(&inert) && inert.contains("<!-- quoted: OPENCLAW_CACHE_BOUNDARY -->"));
    }
}
