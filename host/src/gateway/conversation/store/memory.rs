//! The store that keeps conversations in this process's memory.

use std::collections::{BTreeMap, HashMap};
use std::future::ready;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::BoxFuture;

use super::failure::Result;
use super::index::Index;
use super::rows::{
    Account, Counter, Filing, Kept, KeptPart, KeptTurn, Line, Link, Location, Tables,
};
use super::{Bounds, Clock, Found, Store, Summary, Turn};
use crate::apply::key::Key;
use crate::gateway::status::StoreStatus;
use crate::wire::cache::digests::Preamble;

pub(super) struct MemoryStore {
    bounds: Bounds,
    clock: Clock,
    maps: Mutex<Maps>,
}

#[derive(Default)]
struct Maps {
    turns: HashMap<Key, Arc<Turn>>,
    preambles: HashMap<Key, Arc<Preamble>>,
    links: HashMap<Key, Link>,
    lines: HashMap<Key, Line>,
    conversations: HashMap<Key, Kept>,
    by_use: BTreeMap<(Account, i64), Key>,
    counters: HashMap<Counter, i64>,
}

impl MemoryStore {
    pub fn new(bounds: Bounds, clock: Clock) -> Self {
        Self { bounds, clock, maps: Mutex::default() }
    }

    fn with_index<T>(&self, work: impl FnOnce(&mut Index<'_, Maps>) -> Result<T>) -> Option<T> {
        let mut maps = self.maps.lock().unwrap_or_else(PoisonError::into_inner);
        let mut index = Index { tables: &mut *maps, bounds: &self.bounds, now: (self.clock)() };
        index.expire().and_then(|_| work(&mut index)).ok()
    }
}

impl Store for MemoryStore {
    fn find<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Option<Vec<Option<Found>>>> {
        Box::pin(ready(self.with_index(|index| {
            let turn = |kept: KeptTurn| index.tables.turns.get(&kept.entry).cloned();
            let found = |location: Option<Location>| {
                let Location { filed, is_shared, turn: own, newest, .. } = location?;
                Some(Found { filed, is_shared, turn: own.and_then(turn), newest: turn(newest)? })
            };
            Ok(index.locate(keys)?.into_iter().map(found).collect())
        })))
    }

    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()> {
        let preamble = KeptPart { entry: turn.preamble_key(), bytes: turn.sent.preamble.size() };
        let filing = Filing::new(&turn, keys, turn.size(), preamble, None);
        if filing.bytes() <= self.bounds.bytes_per_credential {
            self.with_index(|index| index.file(&filing, |maps| maps.add_turn(filing.turn, turn)));
        }
        Box::pin(ready(()))
    }

    fn conversations(&self) -> BoxFuture<'_, Vec<Summary>> {
        let summaries = self.with_index(|index| {
            let Maps { conversations, lines, turns, .. } = &*index.tables;
            let newest = conversations
                .values()
                .filter(|kept| !index.has_expired(kept))
                .filter_map(|kept| turns.get(&lines.get(kept.lines.last()?)?.turns.back()?.entry));
            Ok(newest.map(|turn| turn.summary()).collect())
        });
        Box::pin(ready(summaries.unwrap_or_default()))
    }

    fn status(&self) -> StoreStatus {
        StoreStatus { kind: "memory".into(), ..StoreStatus::default() }
    }
}

impl Maps {
    /// A turn that brings its own copy of a known part gets the shared one.
    fn add_turn(&mut self, kept: KeptTurn, mut turn: Arc<Turn>) -> Result<()> {
        let Turn { sent, .. } = Arc::make_mut(&mut turn);
        share(&mut self.preambles, kept.preamble, &mut Arc::make_mut(sent).preamble);
        self.turns.insert(kept.entry, turn);
        Ok(())
    }
}

impl Tables for Maps {
    fn link(&self, key: Key) -> Result<Option<Link>> {
        Ok(self.links.get(&key).cloned())
    }

    fn set_link(&mut self, key: Key, link: Option<Link>) -> Result<()> {
        replace(&mut self.links, key, link);
        Ok(())
    }

    fn line(&self, id: Key) -> Result<Option<Line>> {
        Ok(self.lines.get(&id).cloned())
    }

    fn set_line(&mut self, id: Key, line: Option<Line>) -> Result<()> {
        // A clone has no spare room.
        replace(&mut self.lines, id, line.as_ref().cloned());
        Ok(())
    }

    fn conversation(&self, id: Key) -> Result<Option<Kept>> {
        Ok(self.conversations.get(&id).cloned())
    }

    fn set_conversation(&mut self, id: Key, kept: Option<Kept>) -> Result<()> {
        let ranks = |kept: &Kept| {
            [Account::All, Account::Credential(kept.scope)].map(|it| (it, kept.order))
        };
        self.by_use.extend(kept.iter().flat_map(ranks).map(|rank| (rank, id)));
        for rank in replace(&mut self.conversations, id, kept).iter().flat_map(ranks) {
            self.by_use.remove(&rank);
        }
        Ok(())
    }

    fn idlest(&self, account: Account) -> Result<Option<Key>> {
        Ok(self.by_use.range((account, 0)..=(account, i64::MAX)).next().map(|(_, id)| *id))
    }

    fn add(&mut self, counter: Counter, amount: i64) -> Result<i64> {
        let sum = self.counters.get(&counter).unwrap_or(&0) + amount;
        replace(&mut self.counters, counter, (sum != 0).then_some(sum));
        Ok(sum)
    }

    fn remove_entry(&mut self, key: Key) -> Result<()> {
        self.turns.remove(&key);
        self.preambles.remove(&key);
        Ok(())
    }
}

fn share<T>(known: &mut HashMap<Key, Arc<T>>, part: KeptPart, own: &mut Arc<T>) {
    *own = Arc::clone(known.entry(part.entry).or_insert_with(|| Arc::clone(own)));
}

fn replace<K: Eq + std::hash::Hash, V>(
    map: &mut HashMap<K, V>,
    key: K,
    row: Option<V>,
) -> Option<V> {
    match row {
        Some(row) => map.insert(key, row),
        None => map.remove(&key),
    }
}
