use std::time::Duration;

use slotwise_core::raw::{Lifetime, ops};

use super::infallible;
use crate::{Cache, Item, Key, Result, Update};

/// # Reading and writing
impl<V, C> Cache<V, C> {
    /// A clone of a key's value. Wrap large values in an `Arc`, or use [`read`](Self::read).
    #[inline]
    pub fn get(&self, key: impl Key) -> Option<V>
    where
        V: Clone,
    {
        infallible(ops::get(&self.store, key))
    }

    /// [`get`](Self::get) that leaves no trace. It is no hit or miss, does not keep the entry from
    /// being evicted, and does not restart its idle time.
    pub fn peek(&self, key: impl Key) -> Option<V>
    where
        V: Clone,
    {
        infallible(ops::peek(&self.store, key))
    }

    /// Runs `f` on a key's value, [under its slot's lock](Cache#closures-and-locks).
    #[inline]
    pub fn read<R>(&self, key: impl Key, f: impl FnOnce(&V) -> R) -> Option<R> {
        infallible(ops::read(&self.store, key, f))
    }

    /// Whether a key has a value. This is no read: it neither counts nor keeps the entry alive.
    pub fn contains_key(&self, key: impl Key) -> bool {
        infallible(ops::contains_key(&self.store, key))
    }

    /// The values of keys, in their order. In a large cache this is several times faster than a
    /// loop of `get`. Each key is read atomically; the batch is not.
    pub fn get_many(&self, keys: &[impl Key]) -> Vec<Option<V>>
    where
        V: Clone,
    {
        infallible(ops::get_many(&self.store, keys))
    }

    /// Stores a value, first evicting others if its room is needed. It can be read at once.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge) if it can never fit the bounds, or its key is over
    /// 512 MiB. [`Full`](crate::ErrorKind::Full) if pinned entries have its room. The key's older
    /// value is then removed, since it is no longer current.
    #[inline]
    pub fn insert(&self, key: impl Key, value: V) -> Result<()> {
        infallible(ops::insert(&self.store, key, value, Lifetime::Default))
    }

    /// [`insert`](Self::insert), with a lifetime of its own.
    #[inline]
    pub fn insert_with_ttl(&self, key: impl Key, value: V, ttl: Duration) -> Result<()> {
        infallible(ops::insert(&self.store, key, value, Lifetime::For(ttl)))
    }

    /// [`insert`](Self::insert), with labels and perhaps a lifetime of its own.
    pub fn insert_item(&self, key: impl Key, item: Item<V>) -> Result<()> {
        infallible(ops::insert_item(&self.store, key, item))
    }

    /// [`insert`](Self::insert), unless the key has a value. Returns whether it stored this one.
    #[doc(alias = "or_insert")]
    pub fn insert_if_absent(&self, key: impl Key, value: V) -> Result<bool> {
        infallible(ops::insert_if_absent(&self.store, key, value, Lifetime::Default))
    }

    /// [`insert`](Self::insert)s each pair in turn, faster than a loop would.
    ///
    /// # Errors
    /// That of the first value that can never fit. The others are stored all the same; for all or
    /// nothing, use a [`transaction`](Self::transaction).
    pub fn insert_many<K: Key>(&self, entries: impl IntoIterator<Item = (K, V)>) -> Result<()> {
        infallible(ops::insert_many(&self.store, entries))
    }

    /// Decides a key's next value from its present one, atomically and
    /// [under its slot's lock](Cache#closures-and-locks). If `decide` panics, nothing changes.
    ///
    /// ```
    /// use std::time::Duration;
    /// use slotwise::{Cache, Update};
    ///
    /// // Count the requests of the minute that starts with the first.
    /// let requests = Cache::new(1000);
    /// requests.update("user:7", |count| match count {
    ///     None => Update::InsertWithTtl(1, Duration::from_secs(60)),
    ///     Some(count) => Update::Replace(count + 1),
    /// })?;
    /// assert_eq!(requests.get("user:7"), Some(1));
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`insert`](Self::insert). Here the room is made after the write, before this returns.
    #[doc(alias("entry", "and_compute_with", "and_upsert_with", "remove_if"))]
    #[inline]
    pub fn update(
        &self,
        key: impl Key,
        decide: impl FnOnce(Option<&V>) -> Update<V>,
    ) -> Result<()> {
        self.compute(key, |value| (decide(value), ()))
    }

    /// [`update`](Self::update), where `decide` also gives a result for the caller.
    ///
    /// ```
    /// use slotwise::{Cache, Update};
    ///
    /// let stock = Cache::new(1000);
    /// stock.insert("apples", 1)?;
    /// let take_one = |left: Option<&u32>| match left {
    ///     Some(&left @ 1..) => (Update::Replace(left - 1), true),
    ///     _ => (Update::Keep, false),
    /// };
    /// assert!(stock.compute("apples", take_one)?);
    /// assert!(!stock.compute("apples", take_one)?);
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    #[doc(alias("and_try_compute_with", "entry"))]
    #[inline]
    pub fn compute<R>(
        &self,
        key: impl Key,
        decide: impl FnOnce(Option<&V>) -> (Update<V>, R),
    ) -> Result<R> {
        infallible(ops::update(&self.store, key, decide))
    }

    /// Changes a key's value in place, [under its slot's lock](Cache#closures-and-locks), and keeps
    /// its deadline. `None` if it has no value. If `change` panics, the value stays as it was left.
    ///
    /// # Errors
    /// [`TooLarge`](crate::ErrorKind::TooLarge) if the value has outgrown the bounds. It is removed.
    #[doc(alias = "replace")]
    pub fn modify<R>(&self, key: impl Key, change: impl FnOnce(&mut V) -> R) -> Result<Option<R>> {
        infallible(ops::modify(&self.store, key, change))
    }

    /// Removes a key and returns its value. A load of it that is under way will not be cached.
    #[doc(alias = "invalidate")]
    #[inline]
    pub fn remove(&self, key: impl Key) -> Option<V> {
        infallible(ops::remove(&self.store, key))
    }

    /// Removes the entries that `keep` refuses, some slots at a time and
    /// [under their lock](Cache#closures-and-locks). No load that is under way will be cached, whatever
    /// its key, since `keep` cannot be asked about its value.
    #[doc(alias = "invalidate_entries_if")]
    pub fn retain(&self, keep: impl FnMut(&[u8], &V) -> bool) {
        infallible(ops::retain(&self.store, keep));
    }

    /// Removes the keys that start with these bytes, and returns how many there were. Loads of such
    /// keys that are under way will not be cached. It visits every entry, some slots at a time.
    pub fn invalidate_prefix(&self, prefix: impl Key) -> usize {
        infallible(ops::invalidate_prefix(&self.store, prefix))
    }

    /// Removes the entries that have a [label](Item), and returns how many there were. It visits only
    /// those, one at a time. A load that is under way will not be cached if it gives that label.
    ///
    /// ```
    /// use slotwise::{Cache, Item};
    ///
    /// let pages = Cache::new(1000);
    /// pages.insert_item("/lamp", Item::new("…").label(("product", 7)).label(("seller", 3)))?;
    /// pages.insert_item("/desk", Item::new("…").label(("product", 8)).label(("seller", 3)))?;
    /// assert_eq!(pages.invalidate_label(("seller", 3)), 2);
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    pub fn invalidate_label(&self, label: impl Key) -> usize {
        infallible(ops::invalidate_label(&self.store, label))
    }

    /// Removes every entry, some slots at a time. No load that is under way will be cached.
    #[doc(alias = "invalidate_all")]
    pub fn clear(&self) {
        infallible(ops::clear(&self.store));
        self.store.maintain();
    }
}
