//! The store that keeps conversations in this process's memory.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;

use super::{Filed, Found, Store, Turn};
use crate::gateway::conversation::key::Key;
use crate::gateway::status::StoreStatus;

/// Sub-agents and forks of one conversation. The one that has been idle longest goes first.
const MAX_LINES: usize = 64;
/// The newest, and the one that a regenerated reply goes back to.
const TURNS_PER_LINE: usize = 2;
/// About those of its last 32 turns.
const KEYS_PER_LINE: usize = 256;
/// A key's entries in its line and in the index, with the index's spare room.
const KEY_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub conversations: usize,
    pub bytes: usize,
    pub bytes_per_credential: usize,
    /// How long a conversation is kept after its last turn.
    pub idle: Duration,
}

pub(crate) struct MemoryStore {
    bounds: Bounds,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    conversations: HashMap<Key, Kept>,
    index: HashMap<Key, Link>,
    all: Account,
    by_scope: HashMap<Key, Account>,
    /// Counts insertions, to order them.
    clock: u64,
}

struct Kept {
    /// The last to be used is last.
    lines: VecDeque<Line>,
    scope: Key,
    used: (u64, Instant),
    bytes: usize,
}

struct Line {
    id: Key,
    /// Oldest first, and never empty.
    turns: VecDeque<Arc<Turn>>,
    /// Each with the turn that it was filed for.
    keys: VecDeque<(Key, Key)>,
}

#[derive(Clone, Copy)]
struct Link {
    conversation: Key,
    line: Key,
    turn: Key,
    filed: Filed,
    is_shared: bool,
}

/// Some conversations, by last use, and their size.
#[derive(Default)]
struct Account {
    by_use: BTreeMap<u64, Key>,
    bytes: usize,
}

impl MemoryStore {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, state: Mutex::default() }
    }

    fn unexpired(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        while let Some(oldest) = state.all.oldest()
            && state.conversations[&oldest].used.1.elapsed() >= self.bounds.idle
        {
            state.forget(oldest);
        }
        state
    }
}

impl Store for MemoryStore {
    fn find<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Option<Vec<Option<Found>>>> {
        let state = self.unexpired();
        Box::pin(ready(Some(keys.iter().map(|key| state.find(key)).collect())))
    }

    fn status(&self) -> StoreStatus {
        StoreStatus { kind: "memory".into(), ..StoreStatus::default() }
    }

    fn insert(&self, turn: Arc<Turn>, keys: Vec<Key>) -> BoxFuture<'_, ()> {
        let (mut state, scope) = (self.unexpired(), turn.conversation.scope);
        state.insert(turn, keys);
        while let Some(excess) = state.excess(scope, &self.bounds) {
            state.forget(excess);
        }
        Box::pin(ready(()))
    }

    fn conversations(&self) -> BoxFuture<'_, Vec<Arc<Turn>>> {
        let state = self.unexpired();
        let newest = state.conversations.values().filter_map(|it| it.lines.back()?.turns.back());
        Box::pin(ready(newest.cloned().collect()))
    }
}

impl State {
    fn find(&self, key: &Key) -> Option<Found> {
        let link = self.index.get(key)?;
        let lines = &self.conversations.get(&link.conversation)?.lines;
        let turns = &lines.iter().rfind(|line| line.id == link.line)?.turns;
        let turn = turns.iter().find(|turn| turn.id == link.turn).cloned();
        Some(Found {
            filed: link.filed,
            turn,
            newest: Arc::clone(turns.back()?),
            is_shared: link.is_shared,
        })
    }

    fn insert(&mut self, turn: Arc<Turn>, keys: Vec<Key>) {
        let link = Link {
            conversation: turn.conversation.id,
            line: turn.line,
            turn: turn.id,
            filed: turn.filed,
            is_shared: false,
        };
        let scope = turn.conversation.scope;
        let mut lines = self.take(link.conversation).map(|kept| kept.lines).unwrap_or_default();
        let known =
            lines.iter().position(|line| line.id == link.line).and_then(|at| lines.remove(at));
        let mut line =
            known.unwrap_or(Line { id: link.line, turns: VecDeque::new(), keys: VecDeque::new() });

        line.turns.retain(|known| known.id != turn.id);
        line.turns.push_back(turn);
        line.turns.drain(..line.turns.len().saturating_sub(TURNS_PER_LINE));
        line.keys.extend(keys.iter().map(|key| (*key, link.turn)));
        for key in keys {
            let is_others = |old: &Link| old.is_shared || old.line != link.line;
            let is_shared = self.index.get(&key).is_some_and(is_others);
            self.index.insert(key, Link { is_shared, ..link });
        }
        self.unlink(line.keys.drain(..line.keys.len().saturating_sub(KEYS_PER_LINE)));
        lines.push_back(line);
        self.unlink(lines.drain(..lines.len().saturating_sub(MAX_LINES)).flat_map(|it| it.keys));

        self.clock += 1;
        let bytes = lines.iter().map(Line::size).sum();
        for account in [&mut self.all, self.by_scope.entry(scope).or_default()] {
            account.by_use.insert(self.clock, link.conversation);
            account.bytes += bytes;
        }
        let used = (self.clock, Instant::now());
        self.conversations.insert(link.conversation, Kept { lines, scope, used, bytes });
    }

    /// The conversation to forget, now that `scope` has added to the store. A credential that holds
    /// over half of a full store makes room with its own, so that it cannot push out all others.
    fn excess(&self, scope: Key, bounds: &Bounds) -> Option<Key> {
        let (all, own) = (&self.all, self.by_scope.get(&scope)?);
        let is_full = all.bytes > bounds.bytes || all.by_use.len() > bounds.conversations;
        let holds_most = own.by_use.len() > all.by_use.len().div_ceil(2);
        if own.bytes > bounds.bytes_per_credential || (is_full && holds_most) {
            own.oldest()
        } else {
            all.oldest().filter(|_| is_full)
        }
    }

    /// Takes a conversation out of the accounts, and leaves its keys in the index.
    fn take(&mut self, id: Key) -> Option<Kept> {
        let kept = self.conversations.remove(&id)?;
        for account in [&mut self.all].into_iter().chain(self.by_scope.get_mut(&kept.scope)) {
            account.by_use.remove(&kept.used.0);
            account.bytes -= kept.bytes;
        }
        if self.by_scope.get(&kept.scope).is_some_and(|account| account.by_use.is_empty()) {
            self.by_scope.remove(&kept.scope);
        }
        Some(kept)
    }

    fn forget(&mut self, id: Key) {
        let lines = self.take(id).into_iter().flat_map(|kept| kept.lines);
        self.unlink(lines.flat_map(|line| line.keys));
    }

    /// A key that a later turn has been filed under stays.
    fn unlink(&mut self, keys: impl Iterator<Item = (Key, Key)>) {
        for (key, turn) in keys {
            if self.index.get(&key).is_some_and(|link| link.turn == turn) {
                self.index.remove(&key);
            }
        }
    }
}

impl Account {
    fn oldest(&self) -> Option<Key> {
        self.by_use.values().next().copied()
    }
}

impl Line {
    fn size(&self) -> usize {
        let turns = self.turns.iter().map(|turn| {
            let head = turn.head.as_ref().map_or(0, |head| head.size());
            let record = turn.record.as_ref().map_or(0, |record| record.size());
            size_of::<Turn>() + turn.sent.size() + head + record
        });
        size_of::<Kept>() + turns.sum::<usize>() + self.keys.len() * KEY_BYTES
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use futures_util::FutureExt;

    use super::*;
    use crate::gateway::conversation::store::Conversation;
    use crate::wire::api::Api;
    use crate::wire::body::Body;
    use crate::wire::cache::digests::PrefixDigests;
    use crate::wire::document::Document;

    const ROOMY: Bounds = Bounds {
        conversations: usize::MAX,
        bytes: usize::MAX,
        bytes_per_credential: usize::MAX,
        idle: Duration::MAX,
    };

    impl MemoryStore {
        /// Adds a turn whose id and only key are `id`.
        fn add(&self, scope: u128, conversation: u128, line: u128, id: u128) {
            let document = Document::parse(r#"{"messages": []}"#).unwrap();
            let conversation = Conversation {
                id: Key(conversation),
                scope: Key(scope),
                lease: serde_json::from_str(r#"{"plugins": {}}"#).unwrap(),
                leased_at: SystemTime::now(),
            };
            let turn = Turn {
                id: Key(id),
                conversation,
                line: Key(line),
                filed: Filed { history: (0, 0), system: 0 },
                plugins: Vec::new(),
                sent: PrefixDigests::after(None, &Body::new(Api::Chat, document.root()).unwrap())
                    .0
                    .into(),
                stored_overlay: Vec::new(),
                usage: None,
                newest_call: None,
                head: None,
                record: None,
            };
            self.insert(turn.into(), vec![Key(id)]).now_or_never().unwrap();
        }

        /// The ids of the turn that `key` leads to, and of the newest of its line.
        fn leads_to(&self, key: u128) -> Option<(Option<u128>, u128)> {
            let found = self.find(&[Key(key)]).now_or_never().unwrap().unwrap().remove(0)?;
            Some((found.turn.map(|turn| turn.id.0), found.newest.id.0))
        }

        fn kept(&self, ids: std::ops::Range<u128>) -> Vec<u128> {
            ids.filter(|id| self.leads_to(*id).is_some()).collect()
        }
    }

    #[test]
    fn an_older_turns_key_leads_to_its_line_until_the_line_has_too_many() {
        let store = MemoryStore::new(ROOMY);
        let last = KEYS_PER_LINE as u128;
        (0..=last).for_each(|id| store.add(0, 0, 0, id));
        assert_eq!(store.leads_to(last - 1), Some((Some(last - 1), last)));
        assert_eq!([store.leads_to(1), store.leads_to(0)], [Some((None, last)), None]);
    }

    #[test]
    fn a_busy_line_pushes_out_no_other_and_too_many_lines_push_out_the_idlest() {
        let store = MemoryStore::new(ROOMY);
        (0..MAX_LINES as u128).for_each(|line| store.add(0, 0, line, line));
        (1000..2000).for_each(|id| store.add(0, 0, 0, id));
        assert_eq!(store.kept(1..3), [1, 2]);
        store.add(0, 0, 100, 100);
        assert_eq!(store.kept(1..3), [2]);
    }

    #[test]
    fn a_full_store_forgets_the_conversation_that_was_used_longest_ago() {
        let store = MemoryStore::new(Bounds { conversations: 3, ..ROOMY });
        [0, 1, 2, 0, 3].into_iter().for_each(|id| store.add(id, id, id, id));
        assert_eq!(store.kept(0..4), [0, 2, 3]);
    }

    #[test]
    fn one_credential_cannot_push_out_the_others() {
        let one = MemoryStore::new(ROOMY);
        one.add(0, 0, 0, 0);
        let size = one.unexpired().all.bytes;
        for bounds in [
            Bounds { conversations: 6, ..ROOMY },
            Bounds { bytes: 6 * size, ..ROOMY },
            Bounds { bytes_per_credential: 4 * size, ..ROOMY },
        ] {
            let store = MemoryStore::new(bounds);
            (0..100).for_each(|id| store.add(id.min(2), id, id, id));
            assert_eq!(store.kept(0..100), [0, 1, 96, 97, 98, 99]);
            assert_eq!(store.unexpired().index.len(), 6);
        }
    }

    #[test]
    fn an_idle_conversation_leaves_nothing_behind() {
        let store = MemoryStore::new(Bounds { idle: Duration::ZERO, ..ROOMY });
        store.add(0, 0, 0, 0);
        let state = store.unexpired();
        assert!(state.index.is_empty() && state.by_scope.is_empty() && state.all.bytes == 0);
    }
}
