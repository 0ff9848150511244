//! Eviction policies, each replayed on a trace from an empty cache: a get, and an insert on a miss.

use std::collections::{BTreeSet, HashMap};

use foyer_memory::{CacheBuilder, EvictionConfig, LfuConfig, S3FifoConfig};

use crate::{Contender, Setup, caches};

/// Returns how many of the keys missed in a cache of this capacity.
pub type Replay = fn(&[String], usize) -> usize;

/// Other projects' caches, and exact LRU.
pub const PEERS: [(&str, Replay); 7] = [
    ("quick_cache", |keys, capacity| quick_cache(keys, capacity, None)),
    ("quick, 1 shard", |keys, capacity| quick_cache(keys, capacity, Some(1))),
    ("moka", |keys, capacity| moka(keys, capacity, false)),
    ("moka, in bound", |keys, capacity| moka(keys, capacity, true)),
    ("LRU", lru),
    ("foyer S3-FIFO", |keys, capacity| foyer(keys, capacity, S3FifoConfig::default().into())),
    ("foyer LFU", |keys, capacity| foyer(keys, capacity, LfuConfig::default().into())),
];

fn quick_cache(keys: &[String], capacity: usize, shards: Option<usize>) -> usize {
    caches::quick_cache(Setup { shards, ..Setup::bounded(capacity) }).get_or_insert_each(keys, &())
}

/// Left to its own maintenance, moka keeps up to 64 entries more than its bound.
fn moka(keys: &[String], capacity: usize, keeps_bound: bool) -> usize {
    let cache = caches::moka(Setup::bounded(capacity));
    let store = |key: &String| {
        cache.insert(key.clone(), ());
        if keeps_bound {
            cache.run_pending_tasks();
        }
    };
    keys.iter().filter(|&key| cache.get(key).is_none()).map(store).count()
}

fn foyer(keys: &[String], capacity: usize, policy: EvictionConfig) -> usize {
    let cache: foyer_memory::Cache<String, ()> =
        CacheBuilder::new(capacity).with_shards(1).with_eviction_config(policy).build();
    let store = |key: &String| drop(cache.insert(key.clone(), ()));
    keys.iter().filter(|&key| cache.get(key).is_none()).map(store).count()
}

fn lru(keys: &[String], capacity: usize) -> usize {
    evicting_lowest(keys, capacity, 0..)
}

/// Belady's rule evicts the key whose next use is furthest ahead. No cache that stores every key
/// that it misses can do better.
pub fn belady(keys: &[String], capacity: usize) -> usize {
    let mut next_use = HashMap::new();
    let rank = |(at, key)| usize::MAX - next_use.insert(key, at).unwrap_or(usize::MAX);
    let ranks = Vec::from_iter(keys.iter().enumerate().rev().map(rank));
    evicting_lowest(keys, capacity, ranks.into_iter().rev())
}

/// Each request gives its key the next of `ranks`.
fn evicting_lowest(keys: &[String], capacity: usize, ranks: impl Iterator<Item = usize>) -> usize {
    let (mut rank_of, mut cached, mut misses) = (HashMap::new(), BTreeSet::new(), 0);
    for (key, rank) in keys.iter().zip(ranks) {
        if !rank_of.insert(key, rank).is_some_and(|old| cached.remove(&(old, key))) {
            misses += 1;
            if cached.len() == capacity {
                cached.pop_first();
            }
        }
        cached.insert((rank, key));
    }
    misses
}
