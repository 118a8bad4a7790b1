//! Where a key or a value stands in a text, and what it is.

use std::num::NonZeroU16;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
    /// How many spans it is, with all that it holds.
    pub size: u32,
    pub kind: Kind,
    /// Its place among the index's digests, if it is one of the first items.
    pub digest: Option<NonZeroU16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Missing,
    Null,
    Object,
    Array,
    /// A number, `true` or `false`.
    Scalar,
    /// A string with no escape.
    Plain,
    /// One with only escapes that every writer of JSON uses.
    Escaped,
    /// One with `\u` or `\/`, which another writer might not use.
    Respellable,
}

impl Span {
    pub const MISSING: Self = Self { start: 0, end: 0, size: 0, kind: Kind::Missing, digest: None };

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}
