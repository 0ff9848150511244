use std::time::{Duration, SystemTime};

use slotwise_core::{
    ErrorKind, Item, Key, KeyBuf, Result, Ttl, Update,
    raw::{Lifetime, Timestamp, ops},
};

use super::{Client, Intent};
use crate::remote::{Cloned, Lookup, Shared};

/// A server tells that a key exists by refusing the write.
pub(super) fn was_added(outcome: Result<bool>) -> Result<bool> {
    outcome
        .or_else(|error| if error.kind() == ErrorKind::KeyExists { Ok(false) } else { Err(error) })
}

/// # Reading and writing
impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// A clone of a key's value.
    #[inline]
    pub fn get(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        if self.cluster.remotes.are_in_use() {
            return self.get_anywhere(key);
        }
        ops::get(self, key)
    }

    /// [`get`](Self::get) that is no hit or miss, and does not keep the entry alive.
    pub fn peek(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        self.look_up::<Cloned>(&key, Lookup::Peek)?.map_or_else(|| ops::peek(self, key), Ok)
    }

    /// Runs `f` on a key's value, under its slot's lock.
    #[inline]
    pub fn read<R>(&self, key: impl Key, f: impl FnOnce(&V) -> R) -> Result<Option<R>> {
        match self.look_up::<Shared>(&key, Lookup::Get)? {
            Some(found) => Ok(self.read_remote(found, f)),
            None => ops::read(self, key, f),
        }
    }

    /// Whether a key has a value. This is no read: it neither counts nor keeps the entry alive.
    pub fn contains_key(&self, key: impl Key) -> Result<bool> {
        let found = self.look_up::<Shared>(&key, Lookup::Peek)?;
        found.map_or_else(|| ops::contains_key(self, key), |found| Ok(found.is_some()))
    }

    /// The values of keys, in their order, from whichever shards have them.
    pub fn get_many(&self, keys: &[impl Key]) -> Result<Vec<Option<V>>>
    where
        V: Clone,
    {
        if self.cluster.remotes.are_in_use() {
            return self.get_many_anywhere(keys);
        }
        ops::get_many(self, keys)
    }

    /// Stores a value, first evicting others from its shard if its room is needed.
    #[inline]
    pub fn insert(&self, key: impl Key, value: V) -> Result<()> {
        ops::insert(&self.with(Intent::Overwrite), key, value, Lifetime::Default)?
    }

    /// [`insert`](Self::insert), with a lifetime of its own.
    #[inline]
    pub fn insert_with_ttl(&self, key: impl Key, value: V, ttl: Duration) -> Result<()> {
        ops::insert(&self.with(Intent::Overwrite), key, value, Lifetime::For(ttl))?
    }

    /// [`insert`](Self::insert), with labels and perhaps a lifetime of its own. On a remote slot,
    /// labels are refused as [`Unsupported`](ErrorKind::Unsupported).
    pub fn insert_item(&self, key: impl Key, item: Item<V>) -> Result<()> {
        ops::insert_item(&self.with(Intent::Overwrite), key, item)?
    }

    /// [`insert`](Self::insert), unless the key has a value. Returns whether it stored this one.
    #[doc(alias = "or_insert")]
    pub fn insert_if_absent(&self, key: impl Key, value: V) -> Result<bool> {
        was_added(
            ops::insert_if_absent(&self.with(Intent::Add), key, value, Lifetime::Default)
                .and_then(|it| it),
        )
    }

    /// [`insert`](Self::insert)s each pair in turn. It stops at a slot that is not served in time,
    /// and the pairs before that one stay.
    pub fn insert_many<K: Key>(&self, entries: impl IntoIterator<Item = (K, V)>) -> Result<()> {
        if self.cluster.remotes.are_in_use() {
            return self.insert_many_anywhere(entries);
        }
        ops::insert_many(&self.with(Intent::Overwrite), entries)?
    }

    /// Decides a key's next value from its present one, atomically and under its slot's lock.
    #[doc(alias("entry", "and_compute_with", "and_upsert_with", "remove_if"))]
    #[inline]
    pub fn update(
        &self,
        key: impl Key,
        mut decide: impl FnMut(Option<&V>) -> Update<V>,
    ) -> Result<()> {
        self.compute(key, |value| (decide(value), ()))
    }

    /// [`update`](Self::update), where `decide` also gives a result for the caller.
    #[inline]
    pub fn compute<R>(
        &self,
        key: impl Key,
        mut decide: impl FnMut(Option<&V>) -> (Update<V>, R),
    ) -> Result<R> {
        self.retrying(Intent::Any, |call| ops::update(call, &key, &mut decide))?
    }

    /// Changes a key's value in place and keeps its deadline. `None` if it has no value.
    #[doc(alias = "replace")]
    pub fn modify<R>(
        &self,
        key: impl Key,
        mut change: impl FnMut(&mut V) -> R,
    ) -> Result<Option<R>> {
        self.retrying(Intent::Any, |call| ops::modify(call, &key, &mut change))?
    }

    /// Removes a key and returns its value.
    #[doc(alias = "invalidate")]
    #[inline]
    pub fn remove(&self, key: impl Key) -> Result<Option<V>> {
        self.retrying(Intent::Remove, |call| ops::remove(call, &key))
    }

    /// Removes the entries that `keep` refuses, a slot at a time. In a large slot that is half
    /// moved, it may be asked about an entry twice.
    #[doc(alias = "invalidate_entries_if")]
    pub fn retain(&self, keep: impl FnMut(&[u8], &V) -> bool) -> Result<()> {
        self.void_remote_loads(b"")?;
        self.over_all_slots(|call| ops::retain(call, keep))
    }

    /// Removes the keys that start with these bytes, and returns how many there were. It visits every
    /// entry, a slot at a time.
    pub fn invalidate_prefix(&self, prefix: impl Key) -> Result<usize> {
        let prefix = KeyBuf::of(prefix);
        self.remove_everywhere(&prefix, || {
            ops::invalidate_prefix(&self.with(Intent::LocalOnly), &prefix)
        })
    }

    /// Removes the entries that have a [label](Item), on any shard, and returns how many there were.
    pub fn invalidate_label(&self, label: impl Key) -> Result<usize> {
        ops::invalidate_label(self, label)
    }

    /// Removes every entry, a slot at a time.
    #[doc(alias = "invalidate_all")]
    pub fn clear(&self) -> Result<()> {
        self.remove_everywhere(b"", || ops::clear(&self.with(Intent::LocalOnly)).map(|()| 0))?;
        self.maintain()
    }
}

/// # Deadlines
impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// How long a key has left, or `None` if it has no value.
    pub fn ttl(&self, key: impl Key) -> Result<Option<Ttl>> {
        ops::ttl(self, key)
    }

    /// Makes a key expire after `ttl`. Returns whether it has a value.
    pub fn expire(&self, key: impl Key, ttl: Duration) -> Result<bool> {
        self.set_deadline(key, Some(self.cluster.config.now().saturating_add(ttl)))
    }

    /// Makes a key expire at `deadline`. Returns whether it has a value.
    pub fn expire_at(&self, key: impl Key, deadline: SystemTime) -> Result<bool> {
        self.set_deadline(key, Some(self.cluster.config.wall_offset().timestamp(deadline)))
    }

    /// Clears a key's deadline. Returns whether it has a value.
    pub fn persist(&self, key: impl Key) -> Result<bool> {
        self.set_deadline(key, None)
    }

    /// Makes every master that is serving reclaim its expired entries now.
    #[doc(alias = "run_pending_tasks")]
    pub fn maintain(&self) -> Result<()> {
        self.cluster.masters().filter(|it| it.is_serving()).for_each(|it| it.store.maintain());
        Ok(())
    }

    fn set_deadline(&self, key: impl Key, deadline: Option<Timestamp>) -> Result<bool> {
        self.retrying(Intent::Any, |call| ops::set_deadline(call, &key, deadline))
    }
}
