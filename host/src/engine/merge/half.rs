//! One half of a prompt: its text, and which section each stretch of it belongs to.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::{PARAGRAPH, printable};
use crate::wire::system_text::{has_marker, with_inert_markers};

/// Who wrote a section: `core`, `operator`, `caller`, `skills`, `plugin:NAME` or `file:NAME`.
pub(crate) type Source = Cow<'static, str>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub id: &'static str,
    pub source: Source,
    pub range: Range<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Half {
    text: String,
    spans: Vec<Span>,
}

impl Half {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { text: String::with_capacity(bytes), spans: Vec::with_capacity(16) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// Adds a section after a blank line, unless it is empty.
    pub fn push(&mut self, id: &'static str, source: Source, text: &str) {
        self.push_with(id, source, |buffer| buffer.push_str(text));
    }

    /// As [`Self::push`], for text that `write` appends in place.
    pub fn push_with(&mut self, id: &'static str, source: Source, write: impl FnOnce(&mut String)) {
        let before = self.text.len();
        self.text.push_str(paragraph_break(&self.text));
        let start = self.text.len();
        write(&mut self.text);
        if self.text.len() == start {
            self.text.truncate(before);
        } else {
            self.spans.push(Span { id, source, range: start..self.text.len() });
        }
    }

    /// Adds text exactly as it is. Blank text belongs to no section.
    pub fn append(&mut self, id: &'static str, source: Source, text: &str) {
        let start = self.text.len() + text.len() - text.trim_start_matches(['\r', '\n']).len();
        self.text.push_str(text);
        if !text.trim().is_empty() {
            let end = self.text.trim_end_matches(['\r', '\n']).len();
            self.spans.push(Span { id, source, range: start..end });
        }
    }

    /// Adds `gap`, and then all of `other`.
    pub fn extend(&mut self, gap: &str, other: &Self) {
        let shift = self.text.len() + gap.len();
        self.text.extend([gap, &other.text]);
        self.spans.extend(other.spans.iter().map(|span| Span {
            range: span.range.start + shift..span.range.end + shift,
            ..span.clone()
        }));
    }

    /// For a half of our own prompt: keeps whoever reads it next from splitting it at a marker that
    /// a file, a skill or the request quotes.
    pub fn make_markers_inert(&mut self) -> Vec<Diagnostic> {
        if !has_marker(&self.text) {
            return Vec::new();
        }
        let Self { text, spans } = std::mem::take(self);
        let mut reports = Vec::new();
        for Span { id, source, range } in spans {
            if has_marker(&text[range.clone()]) {
                let file = source.strip_prefix("file:").map(|name| printable(name, 100));
                let place = file.unwrap_or_else(|| format!("the section `{id}`"));
                let message =
                    format!("{place} has a cache-boundary marker, which is now marked as quoted");
                reports.push(Diagnostic::info(Code::MARKER_QUOTED, message));
            }
            self.push(id, source, &with_inert_markers(&text[range]));
        }
        reports
    }
}

/// The line ends that `text` lacks for a new paragraph to follow it.
pub(super) fn paragraph_break(text: &str) -> &'static str {
    if text.is_empty() || text.ends_with("\n\n") || text.ends_with("\n\r\n") {
        ""
    } else if text.ends_with('\n') {
        "\n"
    } else {
        PARAGRAPH
    }
}
