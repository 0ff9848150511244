//! A partition that is locked for writing: adding and removing its entries, whatever the reason.

use std::{
    mem::{self, ManuallyDrop},
    ptr,
    sync::atomic::Ordering::SeqCst,
};

use super::{FOLLOWS, JOURNALS, LOGS, Store, scope::Deferred};
use crate::{
    Cause, Slot,
    capacity::Usage,
    change::{Batches, Change, JournalBatch, KeyChange, LogBatch, Origin},
    key::HashedKey,
    partition::{Partition, PartitionData},
    slot::Slots,
    table::{Entry, Table},
    time::Timestamp,
};

/// All that it does to one slot is one batch in the journal, and one record in the log.
pub(crate) struct PartitionWriter<'a, V> {
    pub(super) store: &'a Store<V>,
    pub(super) partition: &'a Partition<V>,
    pub(super) data: &'a mut PartitionData<V>,
    pub(crate) deferred: &'a mut Deferred<V>,
    pub(super) origin: Origin,
    /// Present if the journal or the log is being fed. `drop` takes it, and so stays small enough to be inlined.
    pub(super) batch: ManuallyDrop<Option<Batches<'a, V>>>,
}

impl<'a, V> PartitionWriter<'a, V> {
    /// Call [`take_role`](Self::take_role) next, once it is where it will stay.
    #[inline(always)]
    pub(super) fn new(
        store: &'a Store<V>,
        partition: &'a Partition<V>,
        data: &'a mut PartitionData<V>,
        deferred: &'a mut Deferred<V>,
    ) -> Self {
        let batch = ManuallyDrop::new(None);
        Self { store, partition, data, deferred, origin: Origin::App, batch }
    }

    /// Runs `f` on a writer of a locked partition.
    #[inline(always)]
    pub(super) fn with<R>(
        store: &'a Store<V>,
        (partition, data): (&'a Partition<V>, &'a mut PartitionData<V>),
        deferred: &'a mut Deferred<V>,
        f: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let mut writer = Self::new(store, partition, data, deferred);
        writer.take_role();
        f(&mut writer)
    }

    /// Makes this the writer of a follower, or one that feeds the journal or the log, if the store says so.
    #[inline(always)]
    pub(super) fn take_role(&mut self) {
        match self.store.role.load(SeqCst) {
            0 => {}
            role => self.take_special_role(role),
        }
    }

    #[inline(never)]
    fn take_special_role(&mut self, role: u64) {
        if role & FOLLOWS != 0 {
            self.origin = Origin::Master;
        }
        let journal = self.store.journal.get().filter(|_| role & JOURNALS != 0);
        let folder = self.store.config.folder().filter(|_| role & LOGS != 0);
        if journal.is_some() || folder.is_some() {
            let journal = journal.map(|journal| JournalBatch::new(&**journal));
            self.batch =
                ManuallyDrop::new(Some(Batches { journal, log: folder.map(LogBatch::new) }));
        }
    }

    #[inline(always)]
    pub(super) fn journal(&self) -> Option<&JournalBatch<'a, V>> {
        self.batch.as_ref()?.journal.as_ref()
    }

    /// The log's batch, if the next changes are logged.
    #[inline(always)]
    pub(super) fn log(&self) -> Option<&LogBatch<'a, V>> {
        self.batch.as_ref()?.log.as_ref().filter(|log| log.hears(self.origin))
    }

    #[inline(always)]
    pub(super) fn log_mut(&mut self) -> Option<&mut LogBatch<'a, V>> {
        self.batch.as_mut()?.log.as_mut().filter(|log| log.hears(self.origin))
    }

    /// Sets the origin of the next changes, unless the store is a follower. Returns the old one.
    #[inline(always)]
    pub(super) fn replace_origin(&mut self, origin: Origin) -> Origin {
        let origin = if self.origin == Origin::Master { Origin::Master } else { origin };
        mem::replace(&mut self.origin, origin)
    }

    /// Runs `f` on the partition of `slot`, which may be this one, unless another thread has it.
    #[inline(always)]
    pub(super) fn try_partition<R>(
        &mut self,
        slot: Slot,
        f: impl FnOnce(&mut PartitionWriter<'_, V>) -> R,
    ) -> Option<R> {
        let partition = self.store.partitions.find(slot);
        if ptr::eq(partition, self.partition) {
            // An eviction is heard of even when the write that needs it is not.
            let origin = self.replace_origin(Origin::App);
            let result = f(self);
            self.origin = origin;
            return Some(result);
        }
        let mut data = partition.try_write_unless_split()?;
        Some(PartitionWriter::with(self.store, (partition, &mut data), self.deferred, f))
    }

    /// Runs a change that may add or remove entries, and so move the others.
    #[inline(always)]
    pub(crate) fn reshape<R>(
        &mut self,
        change: impl FnOnce(&mut Table<V>, &mut Deferred<V>) -> R,
    ) -> R {
        let (table, budget) = (&mut self.data.table, &self.store.budget);
        let placement = table.placement();
        let allocated = budget.counts_tables().then(|| table.allocated());
        let result = change(table, self.deferred);
        if table.placement() != placement {
            self.partition.update_hint(table);
        }
        if let Some(before) = allocated {
            budget.count_tables(before, table.allocated());
        }
        result
    }

    /// Puts a new entry in the table. The caller commits it.
    #[inline(always)]
    pub(super) fn insert(&mut self, hash: u32, entry: Entry<V>) {
        let hasher = &self.store.config.hasher;
        self.reshape(
            #[inline(always)]
            |table, _| table.insert(hash, entry, hasher),
        );
        self.store.partitions.note_growth(self.partition, &self.data.table);
    }

    /// Removes a key's entry, even an expired one, and leaves its value to the caller.
    #[inline]
    pub(crate) fn detach(&mut self, key: HashedKey<'_>, cause: Cause) -> Option<Entry<V>> {
        let (is_it, hasher) = (|entry: &Entry<V>| entry.has_key(key), &self.store.config.hasher);
        let mut entry = None;
        self.reshape(|table, _| table.remove_if(key.hash(), is_it, |_| true, &mut entry, hasher));
        self.commit_removal(key.bytes(), key.hash(), entry.as_ref()?.weight(), cause);
        entry
    }

    /// Commits the removal of an entry that is out of the table, and lets its value go.
    #[inline(always)]
    pub(super) fn retire(&mut self, hash: u32, entry: Entry<V>, cause: Cause) {
        self.commit_removal(entry.key(), hash, entry.weight(), cause);
        if self.is_listened_to() {
            entry.open(|key, value| self.depart(key, value, cause));
        } else {
            self.deferred.departures.drop_later(entry.value);
        }
    }

    /// Takes every entry out, in a time that does not grow with them unless someone subscribes.
    ///
    /// The partition holds entries of `slots` only. `now` decides which had expired.
    pub(crate) fn take_table(&mut self, slots: &Slots, now: Timestamp) -> (Table<V>, Timestamp) {
        let due = self.data.due;
        let table = self.reshape(|table, _| mem::take(table));
        let usage = Usage { entries: table.len() as u64, bytes: table.weight() };
        self.commit(Change::Emptied { slots, table: &table, usage, now });
        (table, due)
    }

    /// Gives an empty partition of one slot the entries of [`take_table`](Self::take_table).
    pub(crate) fn install_table(&mut self, table: Table<V>, due: Timestamp) {
        let usage = Usage { entries: table.len() as u64, bytes: table.weight() };
        self.reshape(|empty, _| *empty = table);
        self.commit(Change::Installed { usage, due });
        self.deferred.may_exceed_bounds = true;
        self.deferred.queue_slot_later();
    }

    /// Moves this partition in the expiry index.
    #[inline(never)]
    pub(super) fn set_due(&mut self, due: Timestamp) {
        let old = mem::replace(&mut self.data.due, due);
        self.store.expiry.reschedule(self.partition.first_slot(), old, due);
    }

    #[inline(always)]
    fn commit_removal(&mut self, key: &[u8], hash: u32, weight: u64, cause: Cause) {
        let (kind, before, after) = (KeyChange::Removed(cause), Usage::entry(weight), Usage::NONE);
        self.commit(Change::Key { key, hash, kind, before, after, expires_at: None });
    }

    #[inline(never)]
    fn finish_batch(&mut self) {
        let departures = &mut self.deferred.departures;
        if let Some(Batches { journal, log }) = &mut *self.batch {
            if let Some(log) = log.take() {
                let owed = log.finish(|read_back| departures.drop_later(read_back));
                departures.wait_later(owed);
            }
            journal.iter_mut().for_each(|it| it.finish(|unused| departures.drop_later(unused)));
        }
        *self.batch = None;
    }
}

impl<V> Drop for PartitionWriter<'_, V> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.batch.is_some() {
            self.finish_batch();
        }
    }
}
