//! A store's bookkeeping: where each key leads, and what is forgotten when.
//!
//! It knows turns and heads only as entries of some size. The memory and SQLite stores run it on
//! their own tables. `external/valkey/index.lua` has the same rules, because there they must run in the
//! server to be atomic.

use std::collections::hash_map::{Entry, HashMap};
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::failure::{Failure, Result};
use super::{Bounds, Filed, Turn};
use crate::gateway::conversation::key::Key;

/// Sub-agents and forks of one conversation. The one that has been idle longest goes first.
pub(super) const MAX_LINES: usize = 64;
/// The newest, and the one that a regenerated reply goes back to.
pub(super) const TURNS_PER_LINE: usize = 2;
/// About those of its last 32 turns.
pub(super) const KEYS_PER_LINE: usize = 256;
/// A key's link and its place in its line, with their tables' spare room.
pub(super) const KEY_BYTES: usize = 200;
/// The same for a line and its conversation.
pub(super) const LINE_BYTES: usize = 800;
/// How many conversations expire in one step, so that no request waits for a long one.
pub(super) const EXPIRED_AT_ONCE: usize = 32;

/// What the bookkeeping is kept in. To set `None` is to remove.
pub(super) trait Tables {
    fn link(&self, key: Key) -> Result<Option<Link>>;
    fn set_link(&mut self, key: Key, link: Option<Link>) -> Result<()>;
    fn line(&self, id: Key) -> Result<Option<Line>>;
    fn set_line(&mut self, id: Key, line: Option<Line>) -> Result<()>;
    fn conversation(&self, id: Key) -> Result<Option<Kept>>;
    fn set_conversation(&mut self, id: Key, kept: Option<Kept>) -> Result<()>;
    /// The conversation with the lowest `order`.
    fn idlest(&self, account: Account) -> Result<Option<Key>>;
    /// Gives the sum. A counter at 0 takes no room.
    fn add(&mut self, counter: Counter, amount: i64) -> Result<i64>;
    fn remove_entry(&mut self, key: Key) -> Result<()>;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Account {
    All,
    Credential(Key),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Counter {
    Filings,
    Conversations(Account),
    Bytes(Account),
    /// The turns that have this head.
    Holders(Account, Key),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Kept {
    pub scope: Key,
    /// The last to be used is last.
    pub lines: Vec<Key>,
    /// The number of its last filing.
    pub order: i64,
    /// The time of that, in milliseconds since 1970.
    pub used_at: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Line {
    /// Oldest first.
    pub turns: VecDeque<KeptTurn>,
    keys: VecDeque<Key>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct KeptTurn {
    pub entry: Key,
    bytes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head: Option<KeptHead>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct KeptHead {
    pub entry: Key,
    pub bytes: usize,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Link {
    /// All keys of one filing share it.
    to: Arc<Target>,
    /// How many lines have the key. It stays while any does, so that it is still known as shared.
    holders: u32,
    is_shared: bool,
}

#[derive(Serialize, Deserialize)]
struct Target {
    conversation: Key,
    line: Key,
    turn: Key,
    filed: Filed,
}

/// A turn to file, and under which keys.
#[derive(Serialize)]
pub(super) struct Filing {
    pub conversation: Key,
    scope: Key,
    line: Key,
    pub turn: KeptTurn,
    #[serde(with = "as_text")]
    filed: Filed,
    keys: Vec<Key>,
}

/// The entries that a key leads to.
#[derive(Deserialize)]
pub(super) struct Location {
    pub conversation: Key,
    #[serde(with = "as_text")]
    pub filed: Filed,
    pub is_shared: bool,
    pub turn: Option<KeptTurn>,
    pub newest: KeptTurn,
}

impl Filing {
    /// `bytes` is the size of the turn without its head.
    pub fn new(turn: &Turn, mut keys: Vec<Key>, bytes: usize, head: Option<KeptHead>) -> Self {
        let mut seen = HashSet::new();
        keys.retain(|key| seen.insert(*key));
        let (conversation, scope) = (turn.conversation.id, turn.conversation.scope);
        let kept = KeptTurn { entry: Self::entry_of(turn), bytes, head };
        Self { conversation, scope, line: Self::line_of(turn), turn: kept, filed: turn.filed, keys }
    }

    pub fn entry_of(turn: &Turn) -> Key {
        Self::line_of(turn).with_key("turn", turn.id)
    }

    fn line_of(turn: &Turn) -> Key {
        turn.conversation.id.with_key("line", turn.line)
    }

    /// What it would take of an empty store. One that cannot fit must not push out the others first.
    pub fn bytes(&self) -> usize {
        let head = self.turn.head.map_or(0, |head| head.bytes);
        LINE_BYTES + self.turn.bytes + head + self.keys.len() * KEY_BYTES
    }
}

impl Line {
    /// Without its heads.
    fn bytes(&self) -> i64 {
        let turns = self.turns.iter().map(|turn| turn.bytes).sum::<usize>();
        (LINE_BYTES + turns + self.keys.len() * KEY_BYTES) as i64
    }
}

/// The tables at one moment.
pub(super) struct Index<'a, T> {
    pub tables: &'a mut T,
    pub bounds: &'a Bounds,
    /// Milliseconds since 1970.
    pub now: u64,
}

impl<T: Tables> Index<'_, T> {
    /// One answer for each key. It changes nothing.
    pub fn locate(&self, keys: &[Key]) -> Result<Vec<Option<Location>>> {
        // Most of a request's keys lead to the same line.
        let mut lines = HashMap::new();
        let locate = |key: &Key| {
            let Some(Link { to, is_shared, .. }) = self.tables.link(*key)? else { return Ok(None) };
            let turns: &VecDeque<_> = match lines.entry(to.line) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(self.unexpired_turns(&to)?),
            };
            Ok(turns.back().map(|newest| Location {
                conversation: to.conversation,
                filed: to.filed,
                is_shared,
                turn: turns.iter().find(|turn| turn.entry == to.turn).copied(),
                newest: *newest,
            }))
        };
        keys.iter().map(locate).collect()
    }

    fn unexpired_turns(&self, target: &Target) -> Result<VecDeque<KeptTurn>> {
        match self.tables.conversation(target.conversation)? {
            Some(kept) if !self.has_expired(&kept) => {
                Ok(self.tables.line(target.line)?.unwrap_or_default().turns)
            }
            _ => Ok(VecDeque::new()),
        }
    }

    pub fn has_expired(&self, kept: &Kept) -> bool {
        self.now.saturating_sub(kept.used_at) >= self.bounds.idle_millis()
    }

    /// Forgets some of what has expired, and says whether there may be more.
    pub fn expire(&mut self) -> Result<bool> {
        for _ in 0..EXPIRED_AT_ONCE {
            match self.tables.idlest(Account::All)? {
                Some(id) if self.forget_if_expired(id)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn forget_if_expired(&mut self, id: Key) -> Result<bool> {
        let has_expired = self.tables.conversation(id)?.is_some_and(|kept| self.has_expired(&kept));
        if has_expired {
            self.forget(id)?;
        }
        Ok(has_expired)
    }

    /// `write` adds the entries of the turn and of its head.
    pub fn file(
        &mut self,
        filing: &Filing,
        write: impl FnOnce(&mut T) -> Result<()>,
    ) -> Result<()> {
        self.expire()?;
        self.forget_if_expired(filing.conversation)?;
        write(self.tables)?;

        let (scope, mut lines) = match self.tables.conversation(filing.conversation)? {
            Some(kept) => (kept.scope, kept.lines),
            None => {
                self.count(filing.scope, Counter::Conversations, 1)?;
                (filing.scope, Vec::new())
            }
        };
        self.extend_line(scope, filing)?;
        lines.retain(|line| *line != filing.line);
        lines.push(filing.line);
        for line in lines.drain(..lines.len().saturating_sub(MAX_LINES)) {
            self.forget_line(scope, line)?;
        }
        let order = self.tables.add(Counter::Filings, 1)?;
        let kept = Kept { scope, lines, order, used_at: self.now };
        self.tables.set_conversation(filing.conversation, Some(kept))?;

        while let Some(account) = self.in_excess(scope)? {
            let idlest = self.tables.idlest(account)?.ok_or_else(Failure::damaged_index)?;
            self.forget(idlest)?;
        }
        Ok(())
    }

    fn extend_line(&mut self, scope: Key, filing: &Filing) -> Result<()> {
        let known = self.tables.line(filing.line)?;
        let bytes_before = known.as_ref().map_or(0, Line::bytes);
        let mut line = known.unwrap_or_default();

        self.hold_head(scope, filing.turn, 1)?;
        let same = line.turns.iter().position(|turn| turn.entry == filing.turn.entry);
        if let Some(replaced) = same.and_then(|at| line.turns.remove(at)) {
            self.hold_head(scope, replaced, -1)?;
        }
        line.turns.push_back(filing.turn);
        for turn in line.turns.drain(..line.turns.len().saturating_sub(TURNS_PER_LINE)) {
            self.forget_turn(scope, turn)?;
        }

        let &Filing { conversation, filed, .. } = filing;
        let to =
            Arc::new(Target { conversation, line: filing.line, turn: filing.turn.entry, filed });
        for key in &filing.keys {
            let own = line.keys.iter().position(|it| it == key).and_then(|at| line.keys.remove(at));
            line.keys.push_back(*key);
            let earlier = self.tables.link(*key)?;
            let link = Link {
                to: Arc::clone(&to),
                holders: earlier.as_ref().map_or(0, |it| it.holders) + u32::from(own.is_none()),
                is_shared: earlier.is_some_and(|it| it.is_shared || it.to.line != filing.line),
            };
            self.tables.set_link(*key, Some(link))?;
        }
        for key in line.keys.drain(..line.keys.len().saturating_sub(KEYS_PER_LINE)) {
            self.unlink(key)?;
        }
        self.count(scope, Counter::Bytes, line.bytes() - bytes_before)?;
        self.tables.set_line(filing.line, Some(line))
    }

    /// Who must give up a conversation, now that `scope` has added to the store. A credential that
    /// holds over half of a full store makes room with its own, so that it cannot push out all others.
    fn in_excess(&mut self, scope: Key) -> Result<Option<Account>> {
        let (all, own) = (Account::All, Account::Credential(scope));
        let mut read = |counter| self.tables.add(counter, 0).map(|sum| sum as usize);
        let kept = read(Counter::Conversations(all))?;
        let is_full =
            kept > self.bounds.conversations || read(Counter::Bytes(all))? > self.bounds.bytes;
        let holds_most = is_full && read(Counter::Conversations(own))? > kept.div_ceil(2);
        if holds_most || read(Counter::Bytes(own))? > self.bounds.bytes_per_credential {
            return Ok(Some(own));
        }
        Ok(is_full.then_some(all))
    }

    pub fn forget(&mut self, id: Key) -> Result<()> {
        let Some(kept) = self.tables.conversation(id)? else { return Ok(()) };
        for line in kept.lines {
            self.forget_line(kept.scope, line)?;
        }
        self.count(kept.scope, Counter::Conversations, -1)?;
        self.tables.set_conversation(id, None)
    }

    fn forget_line(&mut self, scope: Key, id: Key) -> Result<()> {
        let line = self.tables.line(id)?.ok_or_else(Failure::damaged_index)?;
        self.count(scope, Counter::Bytes, -line.bytes())?;
        line.turns.into_iter().try_for_each(|turn| self.forget_turn(scope, turn))?;
        line.keys.into_iter().try_for_each(|key| self.unlink(key))?;
        self.tables.set_line(id, None)
    }

    fn forget_turn(&mut self, scope: Key, turn: KeptTurn) -> Result<()> {
        self.hold_head(scope, turn, -1)?;
        self.tables.remove_entry(turn.entry)
    }

    fn unlink(&mut self, key: Key) -> Result<()> {
        let held = self.tables.link(key)?.filter(|link| link.holders > 1);
        self.tables.set_link(key, held.map(|link| Link { holders: link.holders - 1, ..link }))
    }

    /// `change` is 1 or -1. A head counts once in each account, however many turns have it.
    fn hold_head(&mut self, scope: Key, turn: KeptTurn, change: i64) -> Result<()> {
        let Some(head) = turn.head else { return Ok(()) };
        for account in [Account::Credential(scope), Account::All] {
            let holders = self.tables.add(Counter::Holders(account, head.entry), change)?;
            if holders == 0 || holders == change {
                self.tables.add(Counter::Bytes(account), change * head.bytes as i64)?;
            }
            if holders == 0 && account == Account::All {
                self.tables.remove_entry(head.entry)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, scope: Key, counter: fn(Account) -> Counter, amount: i64) -> Result<()> {
        self.tables.add(counter(Account::All), amount)?;
        self.tables.add(counter(Account::Credential(scope)), amount).map(drop)
    }
}

/// As JSON inside a string, since Lua would round a digest.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    use super::Filed;

    pub fn serialize<S: Serializer>(filed: &Filed, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&serde_json::to_string(filed).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Filed, D::Error> {
        serde_json::from_str(&String::deserialize(from)?).map_err(de::Error::custom)
    }
}
