//! Checks a text's syntax, and finds where each value starts and ends, in one pass.
//!
//! A request mostly repeats the one before it. So an item of a top-level list that has the same bytes
//! as its counterpart in an earlier text is not scanned again, and keeps its digest.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::de::IgnoredAny;

use super::span::{Kind, Span};
use super::{Document, string};
use crate::base::diagnostic::{Code, Error, Result};

/// The depth of the items of a list that is a field of the root, such as a body's messages.
const ITEM_DEPTH: usize = 2;
/// How many earlier items an item is compared with, to find the place again after an edit.
const MAX_TRIES: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Of every value and every key, in the order that they start.
    pub(super) spans: Vec<Span>,
    /// One for each item, or 0 until it is known.
    pub(super) digests: Vec<AtomicU64>,
}

#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub depth: usize,
    pub spans: usize,
}

enum Fault {
    Syntax,
    TooDeep,
    TooMany,
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    /// The bytes before this are known to be UTF-8.
    checked: usize,
    bounds: Bounds,
    index: Index,
    earlier: (&'a [u8], &'a Index),
}

impl Index {
    /// Fails unless `text` is UTF-8 and JSON. An `earlier` document, which was held to no greater
    /// depth, changes only the time that this takes.
    pub(super) fn of(text: &[u8], bounds: Bounds, earlier: Option<&Document<'_>>) -> Result<Self> {
        let earlier = earlier.map(|it| (it.text.as_bytes(), &*it.index));
        let refusal = |message: String| Err(Error::new(Code::INVALID_BODY, message));
        if u32::try_from(text.len()).is_err() {
            return refusal("larger than the limit of 4 GiB".into());
        }
        let (mut json, nothing) = (text, Self::default());
        while let Some(rest) = json.strip_prefix("\u{feff}".as_bytes()) {
            json = rest;
        }
        let expected = earlier.map_or(text.len() / 128, |(_, index)| index.spans.len() * 9 / 8);
        let spans = Vec::with_capacity(64 + expected.min(text.len() / 2));
        let mut scanner = Scanner {
            bytes: text,
            checked: 0,
            at: text.len() - json.len(),
            bounds,
            index: Self { digests: Vec::with_capacity(spans.capacity() / 8), spans },
            earlier: earlier.unwrap_or((&[], &nothing)),
        };
        match scanner.value(0, 0..0).and_then(|()| scanner.check_encoding()) {
            Ok(()) if scanner.next_token().is_none() => Ok(scanner.index),
            _ if !is_utf8(text) => refusal("not valid UTF-8".into()),
            Err(Fault::TooDeep) => {
                refusal(format!("nested more than the limit of {} levels deep", bounds.depth))
            }
            Err(Fault::TooMany) => {
                refusal(format!("has more than the limit of {} keys and values", bounds.spans))
            }
            _ => {
                let cause =
                    serde_json::from_slice::<IgnoredAny>(json).err().map(|it| it.to_string());
                refusal(format!("not valid JSON: {}", cause.unwrap_or_default()))
            }
        }
    }

    /// The memory that it takes.
    pub fn size(&self) -> usize {
        size_of_val(&*self.spans) + size_of_val(&*self.digests)
    }

    pub(super) fn digest_of(&self, span: Span) -> Option<&AtomicU64> {
        self.digests.get(usize::from(span.digest?.get()) - 1)
    }

    /// The spans inside the one at `index`.
    pub(super) fn inside(&self, index: usize) -> Range<usize> {
        index + 1..index + self.spans[index].size as usize
    }

    /// Those that stand side by side in `range`.
    fn siblings(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let is_inside = move |index: &usize| *index < range.end;
        let next = move |index: &usize| Some(self.inside(*index).end).filter(is_inside);
        std::iter::successors(Some(range.start).filter(is_inside), next)
    }
}

impl Scanner<'_> {
    /// Moves past any blanks, and gives the byte after them.
    fn next_token(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn skip(&mut self, token: u8) -> bool {
        let is_next = self.next_token() == Some(token);
        self.at += usize::from(is_next);
        is_next
    }

    /// If it is a list, `counterparts` are the earlier spans that its items may repeat.
    fn value(&mut self, depth: usize, counterparts: Range<usize>) -> Result<(), Fault> {
        let first = self.next_token().ok_or(Fault::Syntax)?;
        let (own, start) = (self.index.spans.len(), self.at as u32);
        if own == self.bounds.spans {
            return Err(Fault::TooMany);
        }
        self.index.spans.push(Span { start, end: start, size: 1, kind: Kind::Null, digest: None });
        let kind = match first {
            b'{' | b'[' if depth == self.bounds.depth => return Err(Fault::TooDeep),
            b'{' => self.members(b'}', |it| it.field(depth + 1)).map(|()| Kind::Object)?,
            b'[' if depth + 1 == ITEM_DEPTH => self.items(counterparts).map(|()| Kind::Array)?,
            b'[' => self.members(b']', |it| it.value(depth + 1, 0..0)).map(|()| Kind::Array)?,
            b'"' => {
                let (length, kind) = string::scan(&self.bytes[self.at..]).ok_or(Fault::Syntax)?;
                self.at += length;
                kind
            }
            _ => self.scalar()?,
        };
        let (end, size) = (self.at as u32, (self.index.spans.len() - own) as u32);
        self.index.spans[own] = Span { start, end, size, kind, digest: None };
        Ok(())
    }

    fn scalar(&mut self) -> Result<Kind, Fault> {
        let rest = &self.bytes[self.at..];
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let word = &rest[..rest.iter().take_while(is_part).count()];
        self.at += word.len();
        serde_json::from_slice::<IgnoredAny>(word).map_err(|_| Fault::Syntax)?;
        Ok(if word == b"null" { Kind::Null } else { Kind::Scalar })
    }

    /// From an opening bracket through its `closer`.
    fn members(
        &mut self,
        closer: u8,
        mut member: impl FnMut(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.at += 1;
        if self.skip(closer) {
            return Ok(());
        }
        loop {
            member(self)?;
            if !self.skip(b',') {
                return if self.skip(closer) { Ok(()) } else { Err(Fault::Syntax) };
            }
        }
    }

    fn field(&mut self, depth: usize) -> Result<(), Fault> {
        if self.next_token() != Some(b'"') {
            return Err(Fault::Syntax);
        }
        let start = self.at;
        self.value(depth, 0..0)?;
        let key = &self.bytes[start..self.at];
        if !self.skip(b':') {
            return Err(Fault::Syntax);
        }
        let is_list = depth + 1 == ITEM_DEPTH && self.next_token() == Some(b'[');
        self.value(depth, is_list.then(|| self.earlier_list(key)).flatten().unwrap_or(0..0))
    }

    /// The spans inside the earlier root's list of this name. No other list will do, since a tool's
    /// digest is not made as a message's is.
    fn earlier_list(&self, key: &[u8]) -> Option<Range<usize>> {
        /// More than any API has. A search of every key for every key would take their square.
        const MAX_KEYS: usize = 64;
        let (bytes, index) = self.earlier;
        index.spans.first().filter(|root| root.kind == Kind::Object)?;
        let mut keys = index.siblings(index.inside(0)).step_by(2).take(MAX_KEYS);
        let value = keys.find(|at| bytes[index.spans[*at].range()] == *key)? + 1;
        (index.spans[value].kind == Kind::Array).then(|| index.inside(value))
    }

    fn items(&mut self, mut counterparts: Range<usize>) -> Result<(), Fault> {
        let (bytes, earlier) = self.earlier;
        let mut tries = 2;
        self.members(b']', |scanner| {
            scanner.next_token();
            let (own, rest) = (scanner.index.spans.len(), &scanner.bytes[scanner.at..]);
            // Unlike a number, an object cannot be the start of a longer value.
            let is_same = |at: &usize| {
                let span = earlier.spans[*at];
                span.kind == Kind::Object && rest.starts_with(&bytes[span.range()])
            };
            let mut digest = 0;
            if let Some(same) = earlier.siblings(counterparts.clone()).take(tries).find(is_same) {
                (counterparts.start, tries) = (earlier.inside(same).end, 2);
                scanner.repeat(&earlier.spans[same..counterparts.start])?;
                let known = earlier.digest_of(earlier.spans[same]);
                digest = known.map_or(0, |it| it.load(Ordering::Relaxed));
            } else {
                tries += 1;
                if tries > MAX_TRIES {
                    // It has lost the place, so comparing would only add to the work.
                    counterparts = 0..0;
                }
                scanner.value(ITEM_DEPTH, 0..0)?;
            }
            let Index { spans, digests } = &mut scanner.index;
            spans[own].digest =
                u16::try_from(digests.len() + 1).ok().and_then(|it| it.try_into().ok());
            digests.extend(spans[own].digest.map(|_| AtomicU64::new(digest)));
            Ok(())
        })
    }

    /// Takes the next value to be that of these earlier spans.
    fn repeat(&mut self, spans: &[Span]) -> Result<(), Fault> {
        if self.index.spans.len() + spans.len() > self.bounds.spans {
            return Err(Fault::TooMany);
        }
        self.check_encoding()?;
        let shift = (self.at as u32).wrapping_sub(spans[0].start);
        self.index.spans.extend(spans.iter().map(|span| Span {
            start: span.start.wrapping_add(shift),
            end: span.end.wrapping_add(shift),
            ..*span
        }));
        self.at += spans[0].range().len();
        self.checked = self.at;
        Ok(())
    }

    /// Of all that has been scanned since the last check.
    fn check_encoding(&self) -> Result<(), Fault> {
        is_utf8(&self.bytes[self.checked..self.at]).then_some(()).ok_or(Fault::Syntax)
    }
}

fn is_utf8(bytes: &[u8]) -> bool {
    // A comma is all that stands between two items that were skipped as known.
    bytes == b"," || encoding_rs::Encoding::utf8_valid_up_to(bytes) == bytes.len()
}
