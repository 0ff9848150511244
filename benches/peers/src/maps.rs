//! The unbounded peers. They evict nothing and track no recency, so they have less to do.

use foldhash::fast::RandomState;

use crate::{Contender, Datum, Setup};

type DashMap<K, V> = dashmap::DashMap<K, V, RandomState>;
pub type Papaya<K, V> = papaya::HashMap<K, V, RandomState>;
pub type SccMap<K, V> = scc::HashMap<K, V, RandomState>;
pub type SccIndex<K, V> = scc::HashIndex<K, V, RandomState>;

pub fn dashmap<K: Datum, V: Datum>(setup: Setup) -> DashMap<K, V> {
    setup.shards.map_or_else(DashMap::default, |shards| {
        DashMap::with_hasher_and_shard_amount(RandomState::default(), shards)
    })
}

impl<K: Datum, V: Datum> Contender<K, V> for DashMap<K, V> {
    #[inline]
    fn get(&self, key: &K) -> Option<V> {
        self.get(key).map(|value| value.clone())
    }

    #[inline]
    fn insert(&self, key: &K, value: V) {
        self.insert(key.clone(), value);
    }

    #[inline]
    fn overwrite(&self, key: &K, value: V) {
        match self.get_mut(key) {
            Some(mut old) => *old = value,
            None => Contender::insert(self, key, value),
        }
    }

    fn remove(&self, key: &K) {
        self.remove(key);
    }

    fn settle(&self) -> usize {
        self.len()
    }
}

/// Pinned once a call, as in a request handler, and once for a whole batch.
impl<K: Datum, V: Datum> Contender<K, V> for Papaya<K, V> {
    #[inline]
    fn get(&self, key: &K) -> Option<V> {
        self.pin().get(key).cloned()
    }

    #[inline]
    fn insert(&self, key: &K, value: V) {
        self.pin().insert(key.clone(), value);
    }

    fn remove(&self, key: &K) {
        self.pin().remove(key);
    }

    fn settle(&self) -> usize {
        self.len()
    }

    fn get_many(&self, keys: &[K]) -> Vec<Option<V>> {
        let pinned = self.pin();
        keys.iter().map(|key| pinned.get(key).cloned()).collect()
    }
}

impl<K: Datum, V: Datum> Contender<K, V> for SccMap<K, V> {
    #[inline]
    fn get(&self, key: &K) -> Option<V> {
        self.read_sync(key, |_, value| value.clone())
    }

    #[inline]
    fn insert(&self, key: &K, value: V) {
        self.upsert_sync(key.clone(), value);
    }

    #[inline]
    fn overwrite(&self, key: &K, mut value: V) {
        if self.update_sync(key, |_, old| std::mem::swap(old, &mut value)).is_none() {
            Contender::insert(self, key, value);
        }
    }

    fn remove(&self, key: &K) {
        self.remove_sync(key);
    }

    fn settle(&self) -> usize {
        self.len()
    }
}

/// Read through its lock-free `peek`, with one guard for a whole batch.
impl<K: Datum, V: Datum> Contender<K, V> for SccIndex<K, V> {
    #[inline]
    fn get(&self, key: &K) -> Option<V> {
        self.peek_with(key, |_, value| value.clone())
    }

    #[inline]
    fn insert(&self, key: &K, value: V) {
        if let Err((key, value)) = self.insert_sync(key.clone(), value) {
            self.overwrite(&key, value);
        }
    }

    #[inline]
    fn overwrite(&self, key: &K, value: V) {
        match self.get_sync(key) {
            Some(mut entry) => entry.update(value),
            None => Contender::insert(self, key, value),
        }
    }

    fn remove(&self, key: &K) {
        self.remove_sync(key);
    }

    fn settle(&self) -> usize {
        self.len()
    }

    fn get_many(&self, keys: &[K]) -> Vec<Option<V>> {
        let guard = scc::Guard::new();
        keys.iter().map(|key| self.peek(key, &guard).cloned()).collect()
    }
}
