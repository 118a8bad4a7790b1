//! What a merge into the caller's own prompt gives. All that is not replaced stays byte for byte.

use std::ops::Range;

use super::Half;
use crate::base::diagnostic::Diagnostic;

pub(super) const CALLER: &str = "caller";

/// The tag of the block that a merge by adding writes.
pub(super) const TAG: &str = "provider_overlay";
pub(super) const OPEN: &str = "<provider_overlay>";
pub(super) const CLOSE: &str = "</provider_overlay>";

/// One change to the caller's text after its fixed blocks. It never spans two blocks.
#[derive(Clone, Debug)]
pub(crate) struct Edit {
    pub range: Range<usize>,
    /// With the line ends that set it apart.
    pub text: String,
}

pub(crate) struct Merged {
    pub stable: Half,
    /// In the order of the text.
    pub edits: Vec<Edit>,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether the prompt has been through a host before.
    pub was_merged: bool,
}

/// The caller's `text` as the start of a half.
pub(crate) fn caller_half(text: &str) -> Half {
    let mut half = Half::default();
    half.append(CALLER, CALLER.into(), text);
    half
}

/// Escapes whatever a reader could take for our tag, so that a plugin cannot end the block.
pub(super) fn without_our_tags(text: &str) -> String {
    let mut pieces = text.split('<').peekable();
    let mut done = pieces.next().unwrap_or_default().to_owned();
    while let Some(piece) = pieces.next() {
        let name = piece.trim_start_matches(|c: char| c == '/' || c.is_whitespace());
        let is_ours = name.get(..TAG.len()).is_some_and(|name| name.eq_ignore_ascii_case(TAG));
        // The next plugin's text could start with the name.
        let is_left_open = name.is_empty() && pieces.peek().is_none();
        done.extend([if is_ours || is_left_open { "&lt;" } else { "<" }, piece]);
    }
    done
}
