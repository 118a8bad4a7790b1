//! One half of a prompt: its text, and which section each stretch of it belongs to.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::text::PARAGRAPH;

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
