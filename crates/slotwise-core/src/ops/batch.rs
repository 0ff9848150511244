//! Calls on many keys. Hashing a batch and prefetching its entries before taking any lock lets the
//! trips to memory overlap.

use super::{
    Keyspace,
    single::{get_hashed, insert_hashed},
};
use crate::{Key, Result, time::Lifetime};

/// Enough keys to hide the wait for memory, and few enough to stay in the first-level cache.
const BATCH: usize = 64;

/// The values of keys, in their order. Each is read atomically; the batch is not.
#[inline]
pub fn get_many<V: Clone, S: Keyspace<V>>(
    space: &S,
    keys: &[impl Key],
) -> Result<Vec<Option<V>>, S::Error> {
    let mut values = Vec::with_capacity(keys.len());
    for batch in keys.chunks(BATCH) {
        space.config().with_keys(batch, |batch| {
            space.prefetch(batch);
            for &key in batch {
                values.push(get_hashed(space, key)?);
            }
            Ok(())
        })?;
    }
    Ok(values)
}

/// Stores every value that can fit, and returns the error of the first that cannot.
pub fn insert_many<V, S: Keyspace<V>, K: Key>(
    space: &S,
    entries: impl IntoIterator<Item = (K, V)>,
) -> Result<Result<()>, S::Error> {
    let (mut entries, mut outcome) = (entries.into_iter().fuse(), Ok(()));
    let (mut batch, flush) = (<(Vec<K>, Vec<V>)>::default(), space.config().put_off_flush());
    loop {
        batch.0.clear();
        batch.extend(entries.by_ref().take(BATCH));
        if batch.0.is_empty() {
            drop(flush);
            return Ok(outcome.and_then(|()| space.config().check_log()));
        }
        space.config().with_keys(&batch.0, |keys| {
            space.prefetch(keys);
            for (&key, value) in keys.iter().zip(batch.1.drain(..)) {
                let stored = insert_hashed(space, key, value, Lifetime::Default)?;
                if outcome.is_ok() {
                    outcome = stored;
                }
            }
            Ok(())
        })?;
    }
}
