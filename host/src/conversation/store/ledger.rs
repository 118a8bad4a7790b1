//! Counts conversations as they come and go, and says which must go to keep the bounds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::{Bounds, Counts, LeaseUse, Turn, millis, timestamp};
use crate::apply::key::Key;

/// One credential's scope, or `None` for the whole store.
pub(crate) type Account = Option<Key>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Total {
    pub conversations: usize,
    pub bytes: usize,
}

impl Bounds {
    /// Which account must give up a conversation, now that `writer`, whose total is `own`, has
    /// added to the store. A credential that holds over half of a full store makes room with its
    /// own, so that it cannot push out all others.
    pub(crate) fn in_excess(&self, writer: Account, own: Total, all: Total) -> Option<Account> {
        let is_full = all.conversations > self.conversations || all.bytes > self.bytes;
        let holds_most = is_full && own.conversations > all.conversations.div_ceil(2);
        if writer.is_some() && (holds_most || own.bytes > self.bytes_per_credential) {
            return Some(writer);
        }
        is_full.then_some(None)
    }
}

pub(crate) struct Ledger {
    bounds: Bounds,
    writes: u64,
    entries: HashMap<Key, Entry>,
    totals: HashMap<Account, Total>,
    /// Each account's conversations, by the number of their last write.
    by_use: BTreeMap<(Account, u64), Key>,
    leases: HashMap<Arc<LeaseUse>, usize>,
    /// The conversations that are counted in `leases`, by the time of their lease.
    by_lease: BTreeSet<(u64, Key)>,
}

struct Entry {
    scope: Key,
    bytes: usize,
    write: u64,
    used_at: u64,
    lease: Arc<LeaseUse>,
    leased_at: u64,
}

impl Ledger {
    pub fn new(bounds: Bounds) -> Self {
        Self {
            bounds,
            writes: 0,
            entries: HashMap::new(),
            totals: HashMap::new(),
            by_use: BTreeMap::new(),
            leases: HashMap::new(),
            by_lease: BTreeSet::new(),
        }
    }

    /// Notes that `newest` was just stored, and that its conversation now takes `bytes`.
    pub fn enter(&mut self, newest: &Turn, bytes: usize, now: u64) {
        let (id, scope) = (newest.conversation.id, newest.conversation.scope);
        self.remove(id);
        self.writes += 1;
        for account in [None, Some(scope)] {
            let total = self.totals.entry(account).or_default();
            total.conversations += 1;
            total.bytes += bytes;
            self.by_use.insert((account, self.writes), id);
        }
        let holders = self.leases.entry(Arc::new(newest.lease_use()));
        let (lease, leased_at) =
            (Arc::clone(holders.key()), timestamp(newest.conversation.leased_at));
        *holders.or_default() += 1;
        self.by_lease.insert((leased_at, id));
        let entry = Entry { scope, bytes, write: self.writes, used_at: now, lease, leased_at };
        self.entries.insert(id, entry);
    }

    /// Removes the conversations that have expired or are in excess, and gives their ids.
    pub fn evict(&mut self, writer: Account, now: u64) -> Vec<Key> {
        while let Some(&(leased_at, id)) = self.by_lease.first()
            && now.saturating_sub(leased_at) >= millis(self.bounds.lease)
        {
            self.end_lease(id);
        }
        let mut evicted = Vec::new();
        while let Some(id) = self.expired(now).or_else(|| self.in_excess(writer)) {
            self.remove(id);
            evicted.push(id);
        }
        evicted
    }

    pub fn count(&self) -> Counts {
        let leases = self.leases.iter().map(|(lease, count)| (LeaseUse::clone(lease), *count));
        Counts { conversations: self.entries.len(), leases: leases.collect() }
    }

    fn expired(&self, now: u64) -> Option<Key> {
        let idle = |id: &Key| now.saturating_sub(self.entries[id].used_at);
        self.idlest(None).filter(|id| idle(id) >= millis(self.bounds.idle))
    }

    fn in_excess(&self, writer: Account) -> Option<Key> {
        let total = |account| self.totals.get(&account).copied().unwrap_or_default();
        self.idlest(self.bounds.in_excess(writer, total(writer), total(None))?)
    }

    fn idlest(&self, account: Account) -> Option<Key> {
        self.by_use.range((account, 0)..=(account, u64::MAX)).next().map(|(_, id)| *id)
    }

    fn remove(&mut self, id: Key) {
        self.end_lease(id);
        let Some(entry) = self.entries.remove(&id) else { return };
        for account in [None, Some(entry.scope)] {
            self.by_use.remove(&(account, entry.write));
            let total = self.totals.entry(account).or_default();
            total.conversations -= 1;
            total.bytes -= entry.bytes;
            if total.conversations == 0 {
                self.totals.remove(&account);
            }
        }
    }

    fn end_lease(&mut self, id: Key) {
        if let Some(entry) = self.entries.get(&id)
            && self.by_lease.remove(&(entry.leased_at, id))
            && let Some(holders) = self.leases.get_mut(&entry.lease)
        {
            *holders -= 1;
            if *holders == 0 {
                self.leases.remove(&entry.lease);
            }
        }
    }
}
