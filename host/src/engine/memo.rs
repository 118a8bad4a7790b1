//! A memo that is bounded in bytes.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{Equivalent, OptionsBuilder, Weighter};

/// Roughly how many bytes a memoised value keeps alive.
pub(crate) trait Weigh {
    fn weight(&self) -> usize;
}

#[derive(Clone)]
struct ByWeight;

impl<K: Hash, V: Weigh> Weighter<K, Arc<V>> for ByWeight {
    fn weight(&self, key: &K, value: &Arc<V>) -> u64 {
        let mut key_size = SizeEstimate(0);
        key.hash(&mut key_size);
        key_size.finish() + (value.weight() + size_of::<(K, V)>()) as u64
    }
}

/// Weighs a key by what it feeds a hasher, so that no field can be forgotten.
struct SizeEstimate(usize);

impl Hasher for SizeEstimate {
    fn write(&mut self, bytes: &[u8]) {
        // A string is two writes, which together pay for its header and its allocation.
        self.0 += bytes.len() + size_of::<String>();
    }

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}

pub(crate) struct Memo<K, V>(Cache<K, Arc<V>, ByWeight, foldhash::fast::RandomState>);

impl<K: Hash + Eq, V: Weigh> Memo<K, V> {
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
        Self(Cache::with_options(options, ByWeight, hasher, DefaultLifecycle::default()))
    }

    pub fn get(&self, key: &(impl Hash + Equivalent<K> + ?Sized)) -> Option<Arc<V>> {
        self.0.get(key)
    }

    pub fn insert(&self, key: K, value: V) -> Arc<V> {
        let value = Arc::new(value);
        self.0.insert(key, Arc::clone(&value));
        value
    }

    pub fn remove(&self, key: &K) {
        self.0.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Weigh for () {
        fn weight(&self) -> usize {
            0
        }
    }

    #[test]
    fn keys_count_against_the_bound() {
        let memo = Memo::new(1 << 20);
        let key = |number: usize| format!("{number:010000}");
        (0..1000).for_each(|number| drop(memo.insert(key(number), ())));
        let kept = (0..1000).filter(|number| memo.get(&key(*number)).is_some()).count();
        assert!((1..=104).contains(&kept), "{kept}");
    }
}
