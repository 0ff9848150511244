//! The calls that every contender answers, and the loops that are timed.

use std::hint::black_box;

/// How many keys one batched lookup asks for.
pub const BATCH: usize = 64;

/// One step of a workload.
#[derive(Clone, Debug)]
pub struct Request<K> {
    /// The request's own copy of the key, as an app would have parsed it.
    pub key: K,
    /// Whether to overwrite the value rather than read it.
    pub write: bool,
}

/// A cache or map under measurement.
///
/// The loops are provided methods, so each is compiled for each contender with its calls
/// dispatched statically: the only virtual call is the one that starts a loop.
pub trait Contender<K, V: Clone>: Send + Sync {
    /// A clone of the key's value.
    fn get(&self, key: &K) -> Option<V>;

    /// Stores a key that is expected to be absent.
    fn insert(&self, key: &K, value: V);

    /// Stores a key that is expected to be present.
    fn overwrite(&self, key: &K, value: V) {
        self.insert(key, value);
    }

    /// Removes a key.
    fn remove(&self, key: &K);

    /// Finishes any deferred work, and counts the entries.
    fn settle(&self) -> usize;

    /// Looks all the keys up, in the fastest way that this contender offers.
    fn get_many(&self, keys: &[K]) -> Vec<Option<V>> {
        keys.iter().map(|key| self.get(key)).collect()
    }

    /// Reads or overwrites each key. Returns how many reads missed.
    fn serve(&self, requests: &[Request<K>], value: &V) -> usize {
        let mut misses = 0;
        for Request { key, write } in requests {
            if *write {
                self.overwrite(key, value.clone());
            } else {
                misses += usize::from(black_box(self.get(key)).is_none());
            }
        }
        misses
    }

    /// Reads each key, and inserts it on a miss. Returns how many missed.
    fn get_or_insert_each(&self, keys: &[K], value: &V) -> usize {
        let mut misses = 0;
        for key in keys {
            if black_box(self.get(key)).is_none() {
                self.insert(key, value.clone());
                misses += 1;
            }
        }
        misses
    }
}
