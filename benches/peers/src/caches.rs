//! The bounded peers.

use foldhash::fast::RandomState;
use quick_cache::{
    OptionsBuilder, UnitWeighter,
    sync::{DefaultLifecycle, EntryAction, EntryResult},
};

use crate::{Contender, Datum, Setup};

type QuickCache<K, V> = quick_cache::sync::Cache<K, V, UnitWeighter, RandomState>;
type Moka<K, V> = moka::sync::Cache<K, V, RandomState>;

/// Without its `stats` feature, so it counts no hits.
pub fn quick_cache<K: Datum, V: Datum>(setup: Setup) -> QuickCache<K, V> {
    let mut options = OptionsBuilder::new();
    options.estimated_items_capacity(setup.capacity).weight_capacity(setup.capacity as u64);
    if let Some(shards) = setup.shards {
        options.shards(shards);
    }
    let options = options.build().expect("both capacities are set");
    QuickCache::with_options(
        options,
        UnitWeighter,
        RandomState::default(),
        DefaultLifecycle::default(),
    )
}

impl<K: Datum, V: Datum> Contender<K, V> for QuickCache<K, V> {
    #[inline]
    fn get(&self, key: &K) -> Option<V> {
        self.get(key)
    }

    #[inline]
    fn insert(&self, key: &K, value: V) {
        self.insert(key.clone(), value);
    }

    #[inline]
    fn overwrite(&self, key: &K, mut value: V) {
        let swap = |_: &K, old: &mut V| {
            std::mem::swap(old, &mut value);
            EntryAction::Retain(())
        };
        if let EntryResult::Vacant(vacancy) = self.entry(key, None, swap) {
            drop(vacancy.insert(value));
        }
    }

    fn remove(&self, key: &K) {
        self.remove(key);
    }

    fn settle(&self) -> usize {
        self.len()
    }
}

/// Left to schedule its own maintenance, which is faster and lets it run a little over its bound.
pub fn moka<K: Datum, V: Datum>(setup: Setup) -> Moka<K, V> {
    let mut builder = moka::sync::Cache::builder().max_capacity(setup.capacity as u64);
    if let Some(lifetime) = setup.time_to_live {
        builder = builder.time_to_live(lifetime);
    }
    if setup.is_lru {
        builder = builder.eviction_policy(moka::policy::EvictionPolicy::lru());
    }
    builder.build_with_hasher(RandomState::default())
}

impl<K: Datum, V: Datum> Contender<K, V> for Moka<K, V> {
    #[inline]
    fn get(&self, key: &K) -> Option<V> {
        self.get(key)
    }

    #[inline]
    fn insert(&self, key: &K, value: V) {
        self.insert(key.clone(), value);
    }

    fn remove(&self, key: &K) {
        self.invalidate(key);
    }

    fn settle(&self) -> usize {
        self.run_pending_tasks();
        self.entry_count() as usize
    }
}
