//! Keeps each conversation on the plugin versions that it began with.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use crate::engine::host::Host;
use crate::engine::live::{Lease, LiveHost};

pub(crate) type Key = u64;

/// A conversation's lease, and when it was taken.
#[derive(Clone)]
pub(crate) struct Pin {
    lease: Lease,
    since: Instant,
}

pub(crate) struct Conversations {
    live: LiveHost,
    pins: Cache<Key, Pin>,
    lifetime: Duration,
}

impl Conversations {
    pub fn new(live: LiveHost, capacity: usize, lifetime: Duration) -> Self {
        Self { live, pins: Cache::new(capacity), lifetime }
    }

    pub fn count(&self) -> usize {
        self.pins.len()
    }

    /// The host for this conversation. One that is new, or past a bound, gets the current plugins.
    pub fn host_for(&self, key: Key) -> (Pin, Arc<Host>) {
        let known = self.pins.get(&key).filter(|pin| pin.since.elapsed() < self.lifetime);
        let is_new = known.is_none();
        let before =
            known.unwrap_or_else(|| Pin { lease: self.live.lease(), since: Instant::now() });
        let (host, lease) = self.live.host_for(&before.lease);
        let pin = Pin { lease, since: before.since };
        if is_new || pin.lease != before.lease {
            self.remember(key, pin.clone());
        }
        (pin, host)
    }

    pub fn remember(&self, key: Key, pin: Pin) {
        self.pins.insert(key, pin);
    }
}

/// Seeded anew in each process, so that no client can aim at another's key.
pub(crate) fn key_of(parts: &[&str]) -> Key {
    static HASHER: std::sync::LazyLock<foldhash::quality::RandomState> =
        std::sync::LazyLock::new(Default::default);
    std::hash::BuildHasher::hash_one(&*HASHER, parts)
}
