//! Between a JSON string as it is written, with its quotes, and the text that it stands for.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Visitor};

const REPLACEMENT: &[u8] = "\u{fffd}".as_bytes();

pub(super) fn unescape(raw: &str) -> Cow<'_, str> {
    if memchr::memchr(b'\\', raw.as_bytes()).is_none() {
        return raw[1..raw.len() - 1].into();
    }
    // Asked for bytes, serde_json lets half a surrogate pair through.
    let text = serde_json::Deserializer::from_str(raw).deserialize_bytes(WithoutSurrogates);
    text.expect("the index holds only valid strings").into()
}

struct WithoutSurrogates;

impl Visitor<'_> for WithoutSurrogates {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        let mut text = bytes.to_vec();
        // A surrogate takes three bytes, as U+FFFD does.
        for at in memchr::memchr_iter(0xed, bytes).filter(|at| bytes[at + 1] >= 0xa0) {
            text[at..at + REPLACEMENT.len()].copy_from_slice(REPLACEMENT);
        }
        Ok(String::from_utf8(text).expect("only surrogates were not UTF-8"))
    }
}

/// Without quotes.
pub(super) fn escape(text: &str) -> String {
    let mut quoted = serde_json::to_string(text).expect("any text can be written");
    quoted.pop();
    quoted.split_off(1)
}

/// Finds where offsets of the text are in the written string. They must be asked for in order.
pub(super) struct Offsets<'a> {
    raw: &'a str,
    in_raw: usize,
    in_text: usize,
}

impl<'a> Offsets<'a> {
    pub fn new(raw: &'a str) -> Self {
        Self { raw, in_raw: 1, in_text: 0 }
    }

    /// An offset past the text's end gives the closing quote.
    pub fn find(&mut self, offset: usize) -> usize {
        let end = self.raw.len() - 1;
        if offset >= self.raw.len() {
            (self.in_raw, self.in_text) = (end, offset);
        }
        while self.in_text < offset && self.in_raw < end {
            let wanted = (offset - self.in_text).min(end - self.in_raw);
            let (written, read) = match self.raw.as_bytes()[self.in_raw..][..wanted] {
                [b'\\', ..] => self.escape_lengths(),
                ref plain => {
                    let length = memchr::memchr(b'\\', plain).unwrap_or(wanted);
                    (length, length)
                }
            };
            self.in_raw += written;
            self.in_text += read;
        }
        self.in_raw
    }

    /// Of the next escape, and of the character that it stands for.
    fn escape_lengths(&self) -> (usize, usize) {
        let unit = |at: usize| {
            let digits = self.raw.get(self.in_raw + at..)?.strip_prefix("\\u")?.get(..4)?;
            u32::from_str_radix(digits, 16).ok()
        };
        match unit(0) {
            None => (2, 1),
            Some(0xd800..0xdc00) if matches!(unit(6), Some(0xdc00..0xe000)) => (12, 4),
            Some(unit) => (6, char::from_u32(unit).map_or(REPLACEMENT.len(), char::len_utf8)),
        }
    }
}
