//! The backend that keeps records in this process's memory.

use std::future::ready;
use std::sync::{Arc, MutexGuard};
use std::time::Instant;

use foldhash::{HashMap, HashMapExt};

use super::ledger::{Account, Ledger};
use super::{
    Backend, Batch, Bounds, BoxFuture, Clock, Counts, MAX_LINES, MAX_LINKS, Record, StoreStatus,
    Turn,
};
use crate::apply::key::Key;
use crate::base::sync::Mutex;

/// A link and its place in its line's list, with their tables' spare room.
const LINK_BYTES: usize = 100;
/// The same for a line and its conversation.
const LINE_BYTES: usize = 800;

pub(super) struct Memory {
    max_line_bytes: usize,
    clock: Clock,
    maps: Mutex<Maps>,
}

struct Maps {
    records: HashMap<Key, Record>,
    /// Each conversation's lines, the last to be used last.
    lines: HashMap<Key, Vec<LineKeys>>,
    ledger: Ledger,
}

/// The records that go when a line does.
struct LineKeys {
    line: Key,
    /// Oldest first.
    links: Vec<Key>,
    bytes: usize,
}

impl Memory {
    pub fn new(bounds: Bounds, clock: Clock) -> Self {
        let ledger = Ledger::new(bounds);
        let maps = Mutex::new(Maps { records: HashMap::new(), lines: HashMap::new(), ledger });
        Self { max_line_bytes: bounds.bytes_per_credential, clock, maps }
    }

    /// Without what has expired.
    fn maps(&self) -> MutexGuard<'_, Maps> {
        let mut maps = self.maps.lock();
        maps.evict(None, (self.clock)());
        maps
    }
}

impl Backend for Memory {
    fn get<'a>(
        &'a self,
        keys: &'a [Key],
        _: Instant,
    ) -> BoxFuture<'a, Option<Vec<Option<Record>>>> {
        let maps = self.maps();
        Box::pin(ready(Some(keys.iter().map(|key| maps.records.get(key).cloned()).collect())))
    }

    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()> {
        let (line, mut maps) = (turn.line_key(), self.maps());
        let batch = Batch::new(turn, keys, maps.records.get(&line).cloned());
        let bytes = LINE_BYTES + batch.line.turns().map(|turn| turn.size()).sum::<usize>();
        // A line that cannot fit must not push out the others first.
        if bytes + batch.links.len() * LINK_BYTES <= self.max_line_bytes {
            maps.put(batch, bytes, (self.clock)());
        }
        Box::pin(ready(()))
    }

    fn count(&self) -> BoxFuture<'_, Counts> {
        Box::pin(ready(self.maps().ledger.count()))
    }

    fn status(&self) -> StoreStatus {
        StoreStatus { kind: "memory".into(), ..StoreStatus::default() }
    }
}

impl Maps {
    fn put(&mut self, batch: Batch, line_bytes: usize, now: u64) {
        let newest = Arc::clone(&batch.line.newest);
        let (id, line) = (newest.conversation.id, newest.line_key());
        let mut lines = self.lines.remove(&id).unwrap_or_else(|| Vec::with_capacity(1));
        let known = lines.iter().position(|it| it.line == line);
        let mut links = known.map_or_else(Vec::new, |at| lines.remove(at).links);

        self.records.insert(line, Record::Line(batch.line));
        for (key, link) in batch.links {
            links.retain(|it| *it != key);
            links.push(key);
            self.records.insert(key, Record::Link(link));
        }
        self.unlink(line, links.drain(..links.len().saturating_sub(MAX_LINKS)));
        lines.push(LineKeys { line, bytes: line_bytes + links.len() * LINK_BYTES, links });
        self.remove(lines.drain(..lines.len().saturating_sub(MAX_LINES)));

        self.ledger.enter(&newest, lines.iter().map(|it| it.bytes).sum(), now);
        self.lines.insert(id, lines);
        self.evict(Some(newest.conversation.scope), now);
    }

    fn evict(&mut self, writer: Account, now: u64) {
        for id in self.ledger.evict(writer, now) {
            let lines = self.lines.remove(&id);
            self.remove(lines.into_iter().flatten());
        }
    }

    fn remove(&mut self, lines: impl Iterator<Item = LineKeys>) {
        for LineKeys { line, links, .. } in lines {
            self.records.remove(&line);
            self.unlink(line, links.into_iter());
        }
    }

    /// A key that another line has taken since stays.
    fn unlink(&mut self, line: Key, keys: impl Iterator<Item = Key>) {
        for key in keys {
            if matches!(self.records.get(&key), Some(Record::Link(link)) if link.line == line) {
                self.records.remove(&key);
            }
        }
    }
}
