//! The only reader and writer of provider JSON: the original bytes, an index of spans and splices.
//!
//! A string is unescaped only when it is read, and all that is not spliced is copied once, as it came.

mod fragment;
#[cfg(all(any(test, fuzzing), feature = "server"))]
pub(crate) mod fuzz;
mod index;
mod splices;
mod string;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use serde_json::Value;

use crate::base::diagnostic::{Code, Error, Result};
pub(crate) use fragment::Fragment;
use index::Span;
pub(crate) use splices::Splices;

/// Below serde_json's own limit, with room for the levels that we put around a caller's JSON.
const MAX_DEPTH: usize = 100;
const WRAPPING_DEPTH: usize = 10;
/// In a body from the network, so that its index always fits the server's budget.
#[cfg(feature = "server")]
const MAX_SPANS: usize = 4_000_000;
/// A value takes about a hundred bytes in a tree, and as few as two in its text.
const MAX_TREE_VALUES: usize = 50_000;

#[derive(Debug)]
pub(crate) struct Document<'a> {
    text: &'a str,
    /// Of every value and every key, in the order that they start.
    spans: Vec<Span>,
}

impl<'a> Document<'a> {
    /// An error never quotes the text.
    pub fn parse(text: &'a str) -> Result<Self> {
        Ok(Self { text, spans: index::spans(text, MAX_DEPTH, usize::MAX)? })
    }

    #[cfg(feature = "server")]
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        match encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(bytes) {
            Some(Cow::Borrowed(text)) => {
                Ok(Self { text, spans: index::spans(text, MAX_DEPTH, MAX_SPANS)? })
            }
            _ => Err(Error::new(Code::INVALID_BODY, "not valid UTF-8")),
        }
    }

    /// The most memory that the index of `bytes` can take, from far less work than indexing.
    #[cfg(feature = "server")]
    pub fn max_index_bytes(bytes: &[u8]) -> usize {
        // Each value but the first follows one of these, and each key stands before a colon.
        let count = |byte| memchr::memchr_iter(byte, bytes).count();
        (1 + count(b',') + count(b'[') + 2 * count(b':')).min(MAX_SPANS) * size_of::<Span>()
    }

    /// For text that we wrote around JSON which [`Self::parse`] took.
    pub fn parse_wrapped(text: &'a str) -> Result<Self> {
        Ok(Self { text, spans: index::spans(text, MAX_DEPTH + WRAPPING_DEPTH, usize::MAX)? })
    }

    /// Whether `bytes` are the start of some JSON, and no more.
    #[cfg(feature = "server")]
    pub fn is_cut_short(bytes: &[u8]) -> bool {
        serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_err_and(|error| error.is_eof())
    }

    pub fn root(&self) -> Json<'_> {
        Json { document: self, index: Some(0) }
    }

    /// An empty list of changes to this document.
    pub fn splices(&self) -> Splices<'_> {
        Splices::new(self)
    }

    /// The first span that is not inside the one at `index`.
    fn next_after(&self, index: usize) -> usize {
        let (end, later) = (self.spans[index].end, &self.spans[index + 1..]);
        // Most values are small, so the search widens from here.
        let mut reach = 1;
        while reach < later.len() && later[reach - 1].start < end {
            reach *= 2;
        }
        index + 1 + later[..reach.min(later.len())].partition_point(|span| span.start < end)
    }
}

/// A value in a [`Document`], or the lack of one: reading past what is there gives a missing value.
#[derive(Clone, Copy)]
pub(crate) struct Json<'d> {
    document: &'d Document<'d>,
    index: Option<u32>,
}

impl<'d> Json<'d> {
    fn with_index(self, index: Option<usize>) -> Self {
        Self { index: index.map(|index| index as u32), ..self }
    }

    fn range(self) -> Range<usize> {
        self.index.map_or(0..0, |index| self.document.spans[index as usize].range())
    }

    /// As it was written. Empty if it is missing.
    pub fn raw(self) -> &'d str {
        &self.document.text[self.range()]
    }

    /// Whether it is there, even as null.
    pub fn is_present(self) -> bool {
        self.index.is_some()
    }

    /// Whether it is there, and not null.
    pub fn is_set(self) -> bool {
        self.is_present() && self.raw() != "null"
    }

    /// `None` unless it [is set](Self::is_set).
    pub fn if_set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    /// This value if it is set, or else `other`.
    pub fn or(self, other: Self) -> Self {
        self.if_set().unwrap_or(other)
    }

    pub fn is_object(self) -> bool {
        self.raw().starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.raw().starts_with('[')
    }

    pub fn is_text(self) -> bool {
        self.raw().starts_with('"')
    }

    pub fn is_true(self) -> bool {
        self.raw() == "true"
    }

    pub fn as_u64(self) -> Option<u64> {
        self.raw().parse().ok()
    }

    /// Half a surrogate pair, which a client leaves when it cuts an emoji, reads as U+FFFD.
    pub fn text(self) -> Option<Cow<'d, str>> {
        self.is_text().then(|| string::unescape(self.raw()))
    }

    /// Whether it is this string, however that is escaped.
    pub fn is(self, word: &str) -> bool {
        // An escape is at most six bytes for each one that it stands for.
        let lengths = word.len() + 2..=6 * word.len() + 2;
        lengths.contains(&self.raw().len()) && self.text().is_some_and(|text| text == word)
    }

    pub fn is_any_of(self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// Where a key is given twice the last one counts, as it does for most servers.
    pub fn get(self, key: &str) -> Self {
        let found = self.fields().filter(|(name, _)| name.is(key)).last();
        found.map_or(self.with_index(None), |(_, value)| value)
    }

    pub fn at(self, path: &[&str]) -> Self {
        path.iter().fold(self, |json, key| json.get(key))
    }

    /// Empty unless this is an array.
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        self.children(self.is_array())
    }

    /// Each key and its value. Empty unless this is an object.
    pub fn fields(self) -> impl Iterator<Item = (Self, Self)> + Clone {
        let mut children = self.children(self.is_object());
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    fn children(self, has_any: bool) -> impl Iterator<Item = Self> + Clone {
        let (document, end) = (self.document, self.range().end);
        let is_inside = move |index: &usize| {
            document.spans.get(*index).is_some_and(|span| span.range().start < end)
        };
        let first = self.index.filter(|_| has_any).map(|index| index as usize + 1);
        let next = move |index: &usize| Some(document.next_after(*index)).filter(is_inside);
        std::iter::successors(first.filter(is_inside), next)
            .map(move |index| self.with_index(Some(index)))
    }

    /// An error unless this is an object that gives each key once.
    pub fn expect_object(self) -> Result<Self> {
        let mut keys = HashSet::new();
        let problem = if !self.is_object() {
            "not a JSON object"
        } else if self.fields().any(|(key, _)| !keys.insert(key.text())) {
            "a key is given twice"
        } else {
            return Ok(self);
        };
        Err(Error::new(Code::INVALID_BODY, problem))
    }

    /// As a tree, to compare with another. A number that a tree cannot hold becomes a string, and
    /// so does anything with too many values in it.
    pub fn to_value(self) -> Value {
        let size = |index: u32| self.document.next_after(index as usize) - index as usize;
        if self.index.map_or(0, size) > MAX_TREE_VALUES {
            self.raw().into()
        } else if self.is_object() {
            let fields = self.fields();
            fields.map(|(key, value)| (key.text().unwrap_or_default(), value.to_value())).collect()
        } else if self.is_array() {
            self.items().map(Self::to_value).collect()
        } else if let Some(text) = self.text() {
            text.into()
        } else if self.is_set() {
            serde_json::from_str(self.raw()).unwrap_or_else(|_| self.raw().into())
        } else {
            Value::Null
        }
    }
}

/// The same place in a document, and not merely an equal value.
impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.document, other.document) && self.index == other.index
    }
}
