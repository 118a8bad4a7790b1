//! A bounded memo, keyed by the exact bytes of anything that can be hashed.

use std::any::Any;
use std::cell::RefCell;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};

/// A key buffer that has grown past this is freed after use.
const KEPT_KEY_BYTES: usize = 256 << 10;

/// Roughly how many bytes a memoised value keeps alive.
pub(crate) trait Weigh {
    fn weight(&self) -> usize;
}

#[derive(Clone)]
struct ByWeight;

impl<V: Weigh> Weighter<Vec<u8>, Arc<V>> for ByWeight {
    fn weight(&self, key: &Vec<u8>, value: &Arc<V>) -> u64 {
        (key.len() + value.weight() + size_of::<V>()) as u64
    }
}

pub(crate) struct Memo<V> {
    cache: Cache<Vec<u8>, Arc<V>, ByWeight, foldhash::fast::RandomState>,
    id: u64,
}

/// A thread's last hit: the memo, the key and the value. Most lookups repeat it, and finding it
/// here spares them the cache's lock, which threads would take from each other.
type LastHit = (u64, Vec<u8>, Option<Weak<dyn Any + Send + Sync>>);

impl<V: Weigh + Send + Sync + 'static> Memo<V> {
    /// A memo of zero bytes remembers nothing.
    pub fn new(bytes: usize) -> Self {
        // Few shards, because a value larger than its shard is never kept.
        let options = OptionsBuilder::new()
            .shards(4)
            .estimated_items_capacity(1024)
            .weight_capacity(bytes as u64)
            .build()
            .expect("both capacities are set");
        let hasher = foldhash::fast::RandomState::default();
        static MADE: AtomicU64 = AtomicU64::new(0);
        let cache = Cache::with_options(options, ByWeight, hasher, DefaultLifecycle::default());
        Self { cache, id: MADE.fetch_add(1, Ordering::Relaxed) }
    }

    pub fn get(&self, key: &impl Hash) -> Option<Arc<V>> {
        thread_local!(static LAST: RefCell<LastHit> = const { RefCell::new((0, Vec::new(), None)) });
        with_key_bytes(key, |bytes| {
            LAST.with_borrow_mut(|(memo, last_key, value)| {
                let repeated = value.as_ref().filter(|_| *memo == self.id && last_key == bytes);
                if let Some(found) = repeated.and_then(|value| value.upgrade()?.downcast().ok()) {
                    return Some(found);
                }
                let found = self.cache.get(bytes)?;
                if bytes.len() <= KEPT_KEY_BYTES {
                    bytes.clone_into(last_key);
                    (*memo, *value) = (self.id, Some(Arc::downgrade(&found) as _));
                }
                Some(found)
            })
        })
    }

    /// A value that this replaces may still be found for as long as someone holds it.
    pub fn insert(&self, key: &impl Hash, value: V) -> Arc<V> {
        let value = Arc::new(value);
        self.cache.insert(key_bytes(key), Arc::clone(&value));
        value
    }
}

/// Everything that `key` feeds a hasher. `Hash` writes lengths and terminators, so two keys of
/// one type have the same bytes only if they are equal: a lookup cannot collide.
pub(crate) fn key_bytes(key: &impl Hash) -> Vec<u8> {
    with_key_bytes(key, <[u8]>::to_vec)
}

fn with_key_bytes<T>(key: &impl Hash, read: impl FnOnce(&[u8]) -> T) -> T {
    thread_local!(static BUFFER: RefCell<Recorder> = const { RefCell::new(Recorder(Vec::new())) });
    BUFFER.with_borrow_mut(|buffer| {
        key.hash(buffer);
        let result = read(&buffer.0);
        buffer.0.clear();
        buffer.0.shrink_to(KEPT_KEY_BYTES);
        result
    })
}

struct Recorder(Vec<u8>);

impl Hasher for Recorder {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}
