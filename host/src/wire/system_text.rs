//! A caller's own system text, and the cache boundary in it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::text::PARAGRAPH;

/// Stands between the halves, and belongs to neither.
const BOUNDARY: &str = "<!-- OPENCLAW_CACHE_BOUNDARY -->";
/// Closes a tag that opened in the stable half, so it belongs to that half.
const STABLE_END: &str = "<!-- /openclaw:attempt:STABLE -->";

/// The caller's own prompt, which an API may carry in several blocks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub(crate) struct SystemText {
    /// The blocks, with a blank line between each two.
    text: String,
    blocks: Vec<Range<usize>>,
    boundary: Boundary,
}

/// Where the stable half ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Boundary {
    /// No edit reaches past this.
    pub edits_end: usize,
    pub stable_end: usize,
    /// What stands between the halves.
    pub joint: &'static str,
}

impl Boundary {
    /// `breakpoint` is the end of the last block that has one.
    fn find(text: &str, breakpoint: Option<usize>) -> Self {
        // A marker in backticks is being spoken of, not used.
        let find = |marker: &str| {
            memchr::memmem::find_iter(text.as_bytes(), marker)
                .find(|at| !text[..*at].ends_with('`'))
        };
        let end = breakpoint.unwrap_or(text.len());
        let (edits_end, stable_end, joint) = match (find(BOUNDARY), find(STABLE_END)) {
            (Some(at), tag) => (tag.map_or(at, |tag| tag.min(at)), at, BOUNDARY),
            (None, Some(tag)) => (tag, tag + STABLE_END.len(), ""),
            (None, None) => (end, end, ""),
        };
        Self { edits_end, stable_end, joint }
    }

    pub fn dynamic_start(self) -> usize {
        self.stable_end + self.joint.len()
    }
}

impl From<String> for SystemText {
    fn from(text: String) -> Self {
        let blocks = std::iter::once(0..text.len()).collect();
        Self { boundary: Boundary::find(&text, None), text, blocks }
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
        Self { boundary: Boundary::find(&text, breakpoint), text, blocks }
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

    /// All that decides the stable half, and then the text below the boundary.
    pub fn split(mut self) -> (Self, String) {
        let end = self.boundary.dynamic_start();
        let dynamic = self.text.split_off(end);
        self.blocks.retain(|block| block.start <= end);
        self.blocks.iter_mut().for_each(|block| block.end = block.end.min(end));
        (self, dynamic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_below_the_boundary_is_no_part_of_the_stable_half() {
        let marked = |clock: &str| SystemText::from(format!("Hi.\n{BOUNDARY}\n{clock}"));
        let cached = |clock| SystemText::from_blocks([("Hi.", true), (clock, false)]);
        assert_eq!(marked("09:00").split().0, marked("Noon, or so").split().0);
        assert_eq!(cached("09:00").split().0, cached("Noon, or so").split().0);
        assert_eq!(marked("09:00").split().1, "\n09:00");
        assert_eq!(cached("09:00").split().1, "\n\n09:00");
    }
}
