//! Documents from the network: their limits, and keeping one to read the next more quickly.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;

use super::index::{Bounds, Index};
use super::span::Span;
use super::{Document, Json, MAX_DEPTH};
use crate::base::diagnostic::Result;

/// So that an index always fits the server's budget.
const BOUNDS: Bounds = Bounds { depth: MAX_DEPTH, spans: 1_000_000 };

/// A document that owns its bytes. Clones share them.
#[derive(Clone)]
pub(crate) struct Indexed {
    bytes: Bytes,
    index: Arc<Index>,
}

impl Indexed {
    /// It is the same with any `earlier` document, but quicker with one that has the same messages.
    pub fn new(bytes: Bytes, earlier: Option<&Self>) -> Result<Self> {
        let index = Index::of(&bytes, BOUNDS, earlier.map(Self::document).as_ref())?.into();
        Ok(Self { bytes, index })
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub fn index_bytes(&self) -> usize {
        self.index.size()
    }

    pub fn document(&self) -> Document<'_> {
        Document::indexed(&self.bytes, Arc::clone(&self.index))
    }
}

impl<'a> Document<'a> {
    pub fn from_bytes(bytes: &'a [u8]) -> Result<Self> {
        Self::after(bytes, None)
    }

    /// As [`Indexed::new`], for bytes that it borrows.
    pub fn after(bytes: &'a [u8], earlier: Option<&Indexed>) -> Result<Self> {
        let index = Index::of(bytes, BOUNDS, earlier.map(Indexed::document).as_ref())?;
        Ok(Self::indexed(bytes, index.into()))
    }

    /// `index` was made from these very bytes.
    fn indexed(bytes: &'a [u8], index: Arc<Index>) -> Self {
        #[expect(unsafe_code, reason = "a second check would read the whole body again")]
        // SAFETY: these bytes have an index, which only UTF-8 gets.
        let text = unsafe { str::from_utf8_unchecked(bytes) };
        Self { text, index }
    }

    /// A copy of its bytes, with the same index.
    pub fn to_indexed(&self) -> Indexed {
        Indexed {
            bytes: Bytes::copy_from_slice(self.text.as_bytes()),
            index: Arc::clone(&self.index),
        }
    }

    /// The most memory that the spans of `bytes` can take, from far less work than indexing. The
    /// index's digests add at most 512 KiB.
    pub fn max_index_bytes(bytes: &[u8]) -> usize {
        // Each value but the first follows one of these, and each key stands before a colon.
        let count = |byte| memchr::memchr_iter(byte, bytes).count();
        (1 + count(b',') + count(b'[') + 2 * count(b':')).min(BOUNDS.spans) * size_of::<Span>()
    }

    /// Whether `bytes` are the start of some JSON, and no more.
    pub fn is_cut_short(bytes: &[u8]) -> bool {
        serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_err_and(|error| error.is_eof())
    }
}

impl Json<'_> {
    /// An item of a top-level list keeps its digest, so every caller must `compute` the same of it.
    pub fn digest(self, compute: impl FnOnce() -> u64) -> u64 {
        let kept = self.document.index.digest_of(*self.span);
        kept.map(|it| it.load(Ordering::Relaxed)).filter(|it| *it != 0).unwrap_or_else(|| {
            let digest = compute();
            kept.inspect(|it| it.store(digest, Ordering::Relaxed));
            digest
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which items of `later` are read afresh, after `earlier`. Each letter stands for an item.
    fn read_afresh(earlier: &str, later: &str) -> String {
        let fresh_items = |letters: &str, earlier| {
            let items = Vec::from_iter(letters.chars().map(|it| format!(r#"{{"is":"{it}"}}"#)));
            let body = format!(r#"{{"model":"{letters}","messages":[{}]}}"#, items.join(", "));
            let (indexed, mut fresh) = (Indexed::new(body.into(), earlier).unwrap(), String::new());
            for item in indexed.document().root().get("messages").items() {
                let letter = item.get("is").text().unwrap();
                item.digest(|| {
                    fresh += &letter;
                    1
                });
            }
            (indexed, fresh)
        };
        let (earlier, _) = fresh_items(earlier, None);
        fresh_items(later, Some(&earlier)).1
    }

    #[test]
    fn items_that_repeat_keep_their_digests_across_edits() {
        assert_eq!(read_afresh("abc", "abcde"), "de");
        assert_eq!(read_afresh("abcdefg", "XbYZeg"), "XYZ");
        assert_eq!(read_afresh("abc", "aXYbc"), "XY");
    }

    #[test]
    fn bytes_that_are_not_utf8_are_refused_around_a_repeated_item() {
        let earlier = Indexed::new(r#"{"a":[{}]}"#.into(), None).unwrap();
        for later in [&b"{\"a\":[\"\xff\",{}]}"[..], b"{\"a\":[{},\"\xc3\"]}"] {
            let error = Indexed::new(later.into(), Some(&earlier)).err().unwrap();
            assert_eq!(error.to_string(), "not valid UTF-8");
        }
    }
}
