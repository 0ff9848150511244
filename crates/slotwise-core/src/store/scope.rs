//! The course of one write: the part under the lock, and the part after it.

use std::mem::{self, ManuallyDrop};

use smallvec::SmallVec;

use super::{SlotWriter, Store, partition_writer::PartitionWriter, reaper};
use crate::{
    Slot,
    capacity::Credit,
    change::Departures,
    key::Fingerprint,
    partition::{Partition, PartitionData},
};

/// What a call has left to do once it has released its lock.
pub(crate) struct Deferred<V> {
    pub(crate) credit: Credit,
    /// How many changes it has made, each of which pays for some reclaiming.
    pub(crate) changes: u32,
    /// Whether the store may now be over a bound on this call's account.
    pub(crate) may_exceed_bounds: bool,
    pub(crate) departures: Departures<V>,
    /// The fingerprint and weight of each entry that making room afterwards should spare.
    pub(super) own: SmallVec<[(Fingerprint, u64); 2]>,
    rare: Option<Box<Rare>>,
}

#[derive(Default)]
struct Rare {
    /// Entries that no eviction may take, sorted.
    spared: Vec<Fingerprint>,
    /// Whether the slot took entries that the eviction policy does not know yet.
    must_queue_slot: bool,
}

impl<V> Deferred<V> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            credit: Credit::default(),
            changes: 0,
            may_exceed_bounds: false,
            departures: Departures::new(),
            own: SmallVec::new(),
            rare: None,
        }
    }

    /// Keeps evictions from taking these entries, and no longer any others. False if that changes
    /// nothing because there were none and are none.
    pub(super) fn spare_only(&mut self, mut keys: Vec<Fingerprint>) -> bool {
        keys.sort_unstable();
        let spared = &mut self.rare.get_or_insert_default().spared;
        !(mem::replace(spared, keys).is_empty() && spared.is_empty())
    }

    #[inline(always)]
    pub(super) fn spares(&self, key: Fingerprint) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.spared.binary_search(&key).is_ok())
    }

    pub(super) fn queue_slot_later(&mut self) {
        self.rare.get_or_insert_default().must_queue_slot = true;
    }

    /// Whether it holds no work and no memory.
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.departures.is_empty() && self.rare.is_none() && !self.own.spilled()
    }
}

/// Dropping it, with the lock released and even during a panic, does the deferred work.
pub(crate) struct WriteScope<'a, V> {
    store: &'a Store<V>,
    slot: Slot,
    /// `drop` takes it unless it is empty, and so stays small enough to be inlined.
    deferred: ManuallyDrop<Deferred<V>>,
}

impl<'a, V> WriteScope<'a, V> {
    #[inline(always)]
    pub(crate) fn new(store: &'a Store<V>, slot: Slot) -> Self {
        Self { store, slot, deferred: ManuallyDrop::new(Deferred::new()) }
    }

    /// The part under the lock.
    #[inline(always)]
    pub(crate) fn run<R>(
        &mut self,
        partition: &Partition<V>,
        data: &mut PartitionData<V>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        let partition = PartitionWriter::new(self.store, partition, data, &mut self.deferred);
        let mut writer = SlotWriter { partition, slot: self.slot, now: None };
        writer.partition.take_role();
        let result = f(&mut writer);
        reaper::reap_after_write(&mut writer.partition);
        result
    }

    pub(super) fn skip_wait(&mut self) {
        self.deferred.departures.skip_wait();
    }

    #[inline(always)]
    fn must_make_room(&self) -> bool {
        self.deferred.may_exceed_bounds && self.store.budget.is_exceeded()
    }

    #[inline(never)]
    fn finish(&mut self) {
        let must_make_room = self.must_make_room();
        let mut deferred = mem::replace(&mut *self.deferred, Deferred::new());
        if deferred.rare.as_ref().is_some_and(|rare| rare.must_queue_slot) {
            self.store.queue_partition(self.slot);
        }
        if must_make_room {
            self.store.shed(self.slot, &mut deferred);
        }
        deferred.departures.finish(&self.store.config);
    }
}

impl<V> Drop for WriteScope<'_, V> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.deferred.is_empty() || self.must_make_room() {
            self.finish();
        }
    }
}
