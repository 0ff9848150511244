use std::cell::Cell;

use slotwise_core::{
    Error, Key, Result,
    raw::{HashedTag, ops},
};
use slotwise_txn::{Transaction, Watch, raw as txn};

use super::{Client, Intent};

/// # Transactions and tags
///
/// While a slot moves key by key, a transaction runs only if all its keys are on one side.
/// Otherwise it waits for the move, and may fail with [`TryAgain`](slotwise_core::ErrorKind).
impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// Reads and changes the declared keys, which must share a slot, atomically.
    #[inline]
    pub fn transaction<R, E: From<Error>>(
        &self,
        keys: &[impl Key],
        mut f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.retrying(Intent::Any, |call| txn::transaction(call, keys, &mut f))
    }

    /// A [`transaction`](Self::transaction) that may list and change any key of a tag.
    pub fn tag_transaction<R, E: From<Error>>(
        &self,
        tag: impl Key,
        mut f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        let hashed = HashedTag::new(&tag);
        self.retrying(Intent::Tag(&hashed), |call| txn::tag_transaction(call, &tag, &mut f))
    }

    /// A [`transaction`](Self::transaction) that only reads, and shares the lock with other readers.
    pub fn read_transaction<R, E: From<Error>>(
        &self,
        keys: &[impl Key],
        f: impl FnMut(&Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::read_transaction(self, keys, f)
    }

    /// A [`read_transaction`](Self::read_transaction) over the keys of a tag.
    pub fn read_tag_transaction<R, E: From<Error>>(
        &self,
        tag: impl Key,
        f: impl FnMut(&Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::read_tag_transaction(&self.with(Intent::Tag(&HashedTag::new(&tag))), &tag, f)
    }

    /// Starts an optimistic transaction, to be ended by [`commit`](Self::commit).
    pub fn watch(&self, keys: &[impl Key]) -> Result<Watch> {
        txn::watch(self, keys)
    }

    /// A [`transaction`](Self::transaction) over the watched keys, unless one has changed. A move
    /// or a failover of their slot counts as a change.
    pub fn commit<R, E: From<Error>>(
        &self,
        watch: Watch,
        f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E>,
    ) -> Result<R, E> {
        txn::commit(self, &watch, f)
    }

    /// The keys of a tag, at one moment.
    pub fn keys_of_tag(&self, tag: impl Key) -> Result<Vec<Vec<u8>>> {
        ops::keys_of_tag(&self.with(Intent::Tag(&HashedTag::new(&tag))), &tag)
    }

    /// Removes the keys of a tag atomically, and returns how many there were.
    pub fn invalidate_tag(&self, tag: impl Key) -> Result<usize> {
        let (tag, removed) = (HashedTag::new(tag), Cell::new(0));
        self.write_parts_or(
            tag.slot(),
            |slot| removed.set(removed.get() + slot.remove_tag(&tag)),
            |remote_call, _| {
                remote_call.wait(remote_call.remove_tag(&tag)).map(|count| removed.set(count))
            },
        )?;
        Ok(removed.get())
    }
}
