//! The only reader and writer of provider JSON: the original bytes, an index of spans and splices.
//!
//! A string is unescaped only when it is read, and all that is not spliced is copied once, as it came.

mod draft;
mod fragment;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod index;
mod received;
mod span;
mod splices;
mod string;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::base::diagnostic::{Code, Error, Result};
pub(crate) use draft::Draft;
pub(crate) use fragment::Fragment;
use index::{Bounds, Index};
pub(crate) use received::Indexed;
use span::{Kind, Span};
pub(crate) use splices::Splices;

/// Below serde_json's own limit, with room for the levels that we put around a caller's JSON.
const MAX_DEPTH: usize = 100;
const WRAPPING_DEPTH: usize = 10;
/// A value takes about a hundred bytes in a tree, and as few as two in its text.
const MAX_TREE_VALUES: u32 = 50_000;

#[derive(Debug)]
pub(crate) struct Document<'a> {
    text: &'a str,
    index: Arc<Index>,
}

impl<'a> Document<'a> {
    /// An error never quotes the text.
    pub fn parse(text: &'a str) -> Result<Self> {
        Self::nested(text, MAX_DEPTH, None)
    }

    /// For text that we wrote around JSON which [`Self::parse`] took.
    pub fn parse_wrapped(text: &'a str) -> Result<Self> {
        Self::nested(text, MAX_DEPTH + WRAPPING_DEPTH, None)
    }

    /// The same for text that was spliced from this document. Only the items that changed are scanned.
    pub fn reread(&self, text: String) -> Result<Reread> {
        let index = Document::nested(&text, MAX_DEPTH + WRAPPING_DEPTH, Some(self))?.index;
        Ok(Reread { text, index })
    }

    fn nested(text: &'a str, depth: usize, earlier: Option<&Document<'_>>) -> Result<Self> {
        let index = Index::of(text.as_bytes(), Bounds { depth, spans: usize::MAX }, earlier)?;
        Ok(Self { text, index: index.into() })
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn root(&self) -> Json<'_> {
        Json { document: self, span: &self.index.spans[0] }
    }

    /// An empty list of changes to this document.
    pub fn splices(&self) -> Splices<'_> {
        Splices::new(self)
    }
}

/// A spliced text with its index.
pub(crate) struct Reread {
    text: String,
    index: Arc<Index>,
}

impl Reread {
    pub fn document(&self) -> Document<'_> {
        Document { text: &self.text, index: Arc::clone(&self.index) }
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// A value in a [`Document`], or the lack of one: reading past what is there gives a missing value.
#[derive(Clone, Copy)]
pub(crate) struct Json<'d> {
    document: &'d Document<'d>,
    span: &'d Span,
}

impl<'d> Json<'d> {
    /// The lack of a value, in the same document.
    pub fn missing(self) -> Self {
        Self { span: &Span::MISSING, ..self }
    }

    fn range(self) -> Range<usize> {
        self.span.range()
    }

    /// The spans of all that it holds, if it is of this `kind`.
    #[inline]
    fn inside(self, kind: Kind) -> &'d [Span] {
        let index = &self.document.index;
        let own = (self.span.kind == kind).then(|| index.spans.element_offset(self.span)).flatten();
        own.map_or(&[], |own| &index.spans[index.inside(own)])
    }

    pub fn document(self) -> &'d Document<'d> {
        self.document
    }

    /// An empty list of changes to the document that holds it.
    pub fn splices(self) -> Splices<'d> {
        self.document.splices()
    }

    /// How many keys and values it is, with all that it holds.
    pub fn size(self) -> usize {
        self.span.size as usize
    }

    /// Whether a tree of it would take far more memory than its text.
    pub fn is_too_large_for_tree(self) -> bool {
        self.span.size > MAX_TREE_VALUES
    }

    /// As it was written. Empty if it is missing.
    #[inline]
    pub fn raw(self) -> &'d str {
        &self.document.text[self.range()]
    }

    /// Whether it is there, even as null.
    pub fn is_present(self) -> bool {
        self.span.kind != Kind::Missing
    }

    /// Whether it is there, and not null.
    pub fn is_set(self) -> bool {
        self.span.kind > Kind::Null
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
        self.span.kind == Kind::Object
    }

    pub fn is_array(self) -> bool {
        self.span.kind == Kind::Array
    }

    pub fn is_text(self) -> bool {
        self.span.kind >= Kind::Plain
    }

    pub fn has_escapes(self) -> bool {
        self.span.kind > Kind::Plain
    }

    /// Whether it is a string with an escape that another writer of JSON might not use.
    pub fn is_respellable(self) -> bool {
        self.span.kind == Kind::Respellable
    }

    pub fn is_true(self) -> bool {
        self.raw() == "true"
    }

    pub fn as_u64(self) -> Option<u64> {
        self.raw().parse().ok()
    }

    /// Half a surrogate pair, which a client leaves when it cuts an emoji, reads as U+FFFD.
    pub fn text(self) -> Option<Cow<'d, str>> {
        self.text_start(usize::MAX)
    }

    /// Its text, or a start of that which has at least `enough` bytes.
    pub fn text_start(self, enough: usize) -> Option<Cow<'d, str>> {
        let raw = self.raw();
        self.is_text().then(|| match self.span.kind {
            Kind::Plain => raw[1..raw.len() - 1].into(),
            _ => string::unescape(raw, enough).into(),
        })
    }

    /// Whether it is a string that may start so, at the cost of looking at one character.
    #[inline]
    pub fn may_start_with(self, start: &str) -> bool {
        let is_first = || match &self.document.text.as_bytes()[self.range().start + 1..] {
            escape @ [b'\\', ..] => start.starts_with(string::escaped_char(escape).1),
            rest => rest[0] == b'"' || start.as_bytes().starts_with(&rest[..1]),
        };
        self.is_text() && (start.is_empty() || is_first())
    }

    /// Whether it is this string, however that is escaped.
    #[inline(always)]
    pub fn is(self, word: &str) -> bool {
        let Range { start, end } = self.range();
        if self.has_escapes() {
            return self.unescapes_to(word);
        }
        end - start == word.len() + 2
            && self.span.kind == Kind::Plain
            && self.document.text.as_bytes()[start + 1..][..word.len()] == *word.as_bytes()
    }

    #[cold]
    fn unescapes_to(self, word: &str) -> bool {
        self.text_start(word.len() + 1).is_some_and(|text| text == word)
    }

    #[inline(always)]
    pub fn is_any_of(self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    /// Where a key is given twice the last one counts, as it does for most servers.
    #[inline]
    pub fn get(self, key: &str) -> Self {
        let values = self.fields().filter(|(name, _)| name.is(key));
        values.fold(self.missing(), |_, (_, value)| value)
    }

    pub fn at(self, path: &[&str]) -> Self {
        path.iter().fold(self, |json, key| json.get(key))
    }

    /// Empty unless this is an array.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Self> + Clone {
        let mut rest = self.inside(Kind::Array);
        std::iter::from_fn(move || {
            let span = rest.first()?;
            rest = &rest[span.size as usize..];
            Some(Self { span, ..self })
        })
    }

    /// Each key and its value. Empty unless this is an object.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = (Self, Self)> + Clone {
        let mut rest = self.inside(Kind::Object);
        std::iter::from_fn(move || {
            let [key, value] = rest.first_chunk()?;
            rest = &rest[1 + value.size as usize..];
            Some((Self { span: key, ..self }, Self { span: value, ..self }))
        })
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
        if self.is_too_large_for_tree() {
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

/// JSON has one kind of number, so 1 is 1.0.
pub(crate) fn is_same_value(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same_value(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len()
                && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same_value(a, b)))
        }
        _ => a == b,
    }
}

/// The same place in a document, and not merely an equal value.
impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        let place = |it: &Self| (it.span.start, it.span.kind);
        std::ptr::eq(self.document, other.document) && place(self) == place(other)
    }
}
