use slotwise_core::raw::ops;
use slotwise_txn::raw as txn;

use super::infallible;
use crate::{Cache, Error, Key, Result, Transaction, Watch};

/// # Transactions and tags
///
/// A transaction's closure runs [under its slot's lock](Cache#closures-and-locks). Its keys must
/// share a slot, so give them one hash tag: `{acct:7}:checking`, or [`Tag`](crate::Tag)`::key`.
/// Calls that take a tag take its text, without the braces.
impl<V, C> Cache<V, C> {
    /// Reads and changes the declared keys atomically, in isolation.
    ///
    /// If `f` returns `Err` or panics, nothing has happened. Otherwise room for its writes is made
    /// before this returns, by evicting other keys.
    ///
    /// ```
    /// let cache = slotwise::Cache::new(1000);
    /// let (from, to) = ("{acct:7}:checking", "{acct:7}:savings");
    /// cache.insert(from, 100)?;
    ///
    /// cache.transaction(&[from, to], |tx| {
    ///     let balance = tx.get(from)?.copied().unwrap_or(0);
    ///     tx.insert(from, balance - 10)?;
    ///     tx.insert(to, 10)
    /// })?;
    /// assert_eq!(cache.get_many(&[from, to]), [Some(90), Some(10)]);
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// `f`'s own; [`CrossSlot`](crate::ErrorKind::CrossSlot), before `f` runs; or
    /// [`TooLarge`](crate::ErrorKind::TooLarge) if its writes together can never fit.
    #[inline]
    pub fn transaction<R, E: From<Error>>(
        &self,
        keys: &[impl Key],
        f: impl FnOnce(&mut Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::transaction(&self.store, keys, f)
    }

    /// A [`transaction`](Self::transaction) that may list and change any key of a tag.
    pub fn tag_transaction<R, E: From<Error>>(
        &self,
        tag: impl Key,
        f: impl FnOnce(&mut Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::tag_transaction(&self.store, tag, f)
    }

    /// A [`transaction`](Self::transaction) that only reads, and shares the lock with other readers.
    pub fn read_transaction<R, E: From<Error>>(
        &self,
        keys: &[impl Key],
        f: impl FnOnce(&Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::read_transaction(&self.store, keys, f)
    }

    /// A [`read_transaction`](Self::read_transaction) over the keys of a tag.
    pub fn read_tag_transaction<R, E: From<Error>>(
        &self,
        tag: impl Key,
        f: impl FnOnce(&Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::read_tag_transaction(&self.store, tag, f)
    }

    /// Starts an optimistic transaction: watch, read, work with no lock held, and then
    /// [`commit`](Self::commit).
    ///
    /// ```
    /// # let cache = slotwise::Cache::new(1000);
    /// let watch = cache.watch(&["stock"])?;
    /// let stock = cache.get("stock").unwrap_or(0);
    /// // Slow work, or an `.await`, goes here.
    /// cache.commit(watch, |tx| tx.insert("stock", stock + 1))?;
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`CrossSlot`](crate::ErrorKind::CrossSlot) unless the keys share a slot.
    pub fn watch(&self, keys: &[impl Key]) -> Result<Watch> {
        txn::watch(&self.store, keys)
    }

    /// A [`transaction`](Self::transaction) over the watched keys.
    ///
    /// # Errors
    /// Also [`Conflict`](crate::ErrorKind::Conflict), before `f` runs, if one of them has been
    /// written, removed, expired or evicted since the watch began.
    pub fn commit<R, E: From<Error>>(
        &self,
        watch: Watch,
        f: impl FnOnce(&mut Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::commit(&self.store, &watch, f)
    }

    /// The keys of a tag, at one moment.
    pub fn keys_of_tag(&self, tag: impl Key) -> Vec<Vec<u8>> {
        infallible(ops::keys_of_tag(&self.store, tag))
    }

    /// Removes the keys of a tag atomically, and returns how many there were. It visits that tag's
    /// slot only. No load of one of its keys that is under way will be cached.
    pub fn invalidate_tag(&self, tag: impl Key) -> usize {
        infallible(ops::invalidate_tag(&self.store, tag))
    }
}
