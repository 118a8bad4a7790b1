//! What this process has written lately. Its next request mostly finds that unchanged, so this
//! spares it a round trip and the parsing. The store is still asked, and has the last word.

use std::sync::Arc;

use super::encoding::Encoded;
use crate::apply::key::Key;
use crate::conversation::store::{Batch, Line, Record};
use crate::engine::memo::{Memo, Weigh};

const LINES_BYTES: usize = 16 << 20;
const LINKS_BYTES: usize = 2 << 20;

pub(super) struct Written {
    lines: Memo<Key, EncodedLine>,
    /// The line that each key was linked to.
    links: Memo<Key, Key>,
}

struct EncodedLine {
    bytes: Vec<u8>,
    line: Arc<Line>,
}

impl Weigh for EncodedLine {
    fn weight(&self) -> usize {
        self.bytes.len() + self.line.turns().map(|turn| turn.size()).sum::<usize>()
    }
}

impl Weigh for Key {
    fn weight(&self) -> usize {
        0
    }
}

impl Written {
    pub fn new() -> Self {
        Self { lines: Memo::new(LINES_BYTES), links: Memo::new(LINKS_BYTES) }
    }

    pub fn add(&self, batch: Batch, encoded: &Encoded) {
        let (key, bytes) = encoded.line.clone();
        self.lines.insert(key, EncodedLine { bytes, line: batch.line });
        for (link, _) in batch.links {
            self.links.insert(link, key);
        }
    }

    pub fn line_of(&self, link: Key) -> Option<Key> {
        self.links.get(&link).map(|line| *line)
    }

    /// The record that these very bytes were made from.
    pub fn decoded(&self, key: Key, bytes: &[u8]) -> Option<Record> {
        let known = self.lines.get(&key).filter(|it| it.bytes == bytes)?;
        Some(Record::Line(Arc::clone(&known.line)))
    }
}
