//! Finds where each value starts and ends, in the one pass in which serde_json checks the syntax.

use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::base::diagnostic::{Code, Error, Result};

/// Eight bytes, so that the index of even `[0,0,...]` is only four times its text.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub(super) fn spans(text: &str, max_depth: usize, max_spans: usize) -> Result<Vec<Span>> {
    if u32::try_from(text.len()).is_err() {
        return Err(Error::new(Code::INVALID_BODY, "larger than the limit of 4 GiB"));
    }
    let json = text.trim_start_matches('\u{feff}');
    let spans = Vec::with_capacity(16 + text.len() / 64);
    let mut indexer =
        Indexer { text, at: text.len() - json.len(), depth_left: max_depth, max_spans, spans };
    let mut parser = serde_json::Deserializer::from_str(json);
    match indexer.deserialize(&mut parser).and_then(|()| parser.end()) {
        Ok(()) => Ok(indexer.spans),
        Err(_) if indexer.spans.len() == max_spans => Err(Error::new(
            Code::INVALID_BODY,
            format!("has more than the limit of {max_spans} keys and values"),
        )),
        // Any value is taken, so ours is the only error that is not one of syntax.
        Err(error) if error.is_data() => Err(Error::new(
            Code::INVALID_BODY,
            format!("nested more than the limit of {max_depth} levels deep"),
        )),
        Err(error) => Err(Error::new(Code::INVALID_BODY, format!("not valid JSON: {error}"))),
    }
}

struct Indexer<'a> {
    text: &'a str,
    /// Just past the last token that was indexed.
    at: usize,
    depth_left: usize,
    max_spans: usize,
    spans: Vec<Span>,
}

impl Indexer<'_> {
    /// Moves to the next bracket or value, and gives its first byte.
    fn skip_separators(&mut self) -> Option<u8> {
        let rest = &self.text.as_bytes()[self.at..];
        let skipped = rest.iter().position(|byte| !b" \t\r\n,:".contains(byte))?;
        self.at += skipped;
        Some(rest[skipped])
    }
}

impl<'a> DeserializeSeed<'a> for &mut Indexer<'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<(), D::Error> {
        let first = self.skip_separators();
        let (index, start) = (self.spans.len(), self.at as u32);
        if index == self.max_spans {
            return Err(de::Error::custom(""));
        }
        self.spans.push(Span { start, end: start });
        if matches!(first, Some(b'{' | b'[')) {
            self.depth_left =
                self.depth_left.checked_sub(1).ok_or_else(|| de::Error::custom(""))?;
            self.at += 1;
            from.deserialize_any(&mut *self)?;
            self.skip_separators();
            self.at += 1;
            self.depth_left += 1;
        } else {
            // Taken raw, a string is checked but not unescaped, and a number may have any size.
            self.at += <&RawValue>::deserialize(from)?.get().len();
        }
        self.spans[index].end = self.at as u32;
        Ok(())
    }
}

impl<'a> Visitor<'a> for &mut Indexer<'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        while map.next_key_seed(&mut *self)?.is_some() {
            map.next_value_seed(&mut *self)?;
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(self, mut items: S) -> Result<(), S::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }
}
