//! A store's bookkeeping: where each key leads, and what is forgotten when.
//!
//! It knows turns and their parts only as entries of some size. The memory and SQLite stores run it on
//! their own tables. `external/valkey/index.lua` has the same rules, because there they must run in the
//! server to be atomic.

use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use super::Bounds;
use super::failure::{Failure, Result};
use super::rows::{Account, Counter, Filing, Kept, KeptTurn, Line, Link, Location, Tables, Target};
use crate::apply::key::Key;

/// Sub-agents and forks of one conversation. The one that has been idle longest goes first.
pub(super) const MAX_LINES: usize = 64;
/// The newest, and the one that a regenerated reply goes back to.
pub(super) const TURNS_PER_LINE: usize = 2;
/// About those of its last 32 turns.
pub(super) const KEYS_PER_LINE: usize = 256;
/// How many conversations expire in one step, so that no request waits for a long one.
pub(super) const EXPIRED_AT_ONCE: usize = 32;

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

    /// `write` adds the entries of the turn and of its parts.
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

        self.hold_parts(scope, filing.turn, 1)?;
        let same = line.turns.iter().position(|turn| turn.entry == filing.turn.entry);
        if let Some(replaced) = same.and_then(|at| line.turns.remove(at)) {
            self.hold_parts(scope, replaced, -1)?;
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
        self.hold_parts(scope, turn, -1)?;
        self.tables.remove_entry(turn.entry)
    }

    fn unlink(&mut self, key: Key) -> Result<()> {
        let held = self.tables.link(key)?.filter(|link| link.holders > 1);
        self.tables.set_link(key, held.map(|link| Link { holders: link.holders - 1, ..link }))
    }

    /// `change` is 1 or -1. A part counts once in each account, however many turns have it.
    fn hold_parts(&mut self, scope: Key, turn: KeptTurn, change: i64) -> Result<()> {
        let accounts = [Account::Credential(scope), Account::All];
        for (part, account) in turn.parts().flat_map(|part| accounts.map(|it| (part, it))) {
            let holders = self.tables.add(Counter::Holders(account, part.entry), change)?;
            if holders == 0 || holders == change {
                self.tables.add(Counter::Bytes(account), change * part.bytes as i64)?;
            }
            if holders == 0 && account == Account::All {
                self.tables.remove_entry(part.entry)?;
            }
        }
        Ok(())
    }

    fn count(&mut self, scope: Key, counter: fn(Account) -> Counter, amount: i64) -> Result<()> {
        self.tables.add(counter(Account::All), amount)?;
        self.tables.add(counter(Account::Credential(scope)), amount).map(drop)
    }
}
