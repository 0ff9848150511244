//! Making room under a partition's lock, where other partitions may be tried but never waited for.

use std::{cell::Cell, sync::atomic::Ordering::SeqCst};

use super::{partition_writer::PartitionWriter, reaper};
use crate::{
    Cause, Slot,
    capacity::{
        Usage,
        eviction::{EvictOutcome, EvictionHost, Handle, PolicyGuard, Stuck},
    },
    key::{Fingerprint, KeyHasher, Position},
    table::{Entry, Marks, Stamp},
};

/// Carries out the eviction policy's decisions.
pub(super) struct Evictor<'w, 'a, V>(pub(super) &'w mut PartitionWriter<'a, V>);

impl<'a, V> Evictor<'_, 'a, V> {
    /// Tells the policy of a new entry, and returns its marks. The caller must put it in the table.
    ///
    /// With `makes_room`, it evicts first. `None` if that would mean waiting.
    #[inline(never)]
    pub(super) fn admit(
        mut self,
        position: Position,
        weight: u64,
        hotness: Option<u8>,
        makes_room: bool,
    ) -> Option<Marks> {
        if !self.0.store.is_queueing.load(SeqCst) {
            return Some(Marks::new(Stamp::default(), hotness.unwrap_or(0)));
        }
        // Getting back within the bounds may take many evictions, so `reserve` does it in steps.
        if makes_room && self.0.store.is_overfull_of_pins() && self.0.deferred.credit.entries() == 0
        {
            return None;
        }
        let mut policy = self.lock_policy();
        let handle = policy.new_handle(position, weight);
        if makes_room {
            self.make_room(Usage::entry(weight), &mut policy).ok()?;
        }
        policy.push(handle, weight, hotness, &mut self);
        Some(Marks::new(handle.stamp(), hotness.unwrap_or(0)))
    }

    /// Frees entries other than `spared` until the call's credit covers `need`.
    #[inline(never)]
    pub(super) fn make_room_sparing(
        &mut self,
        need: Usage,
        spared: impl Iterator<Item = Fingerprint>,
    ) -> Result<(), Stuck> {
        self.0.deferred.may_exceed_bounds = true;
        if self.0.store.budget.cover(&mut self.0.deferred.credit, need) {
            return Ok(());
        }
        self.0.deferred.spare_only(spared.collect());
        self.make_room(need, &mut self.lock_policy())
    }

    /// Reclaims expired entries, or else evicts a live one.
    #[inline(always)]
    pub(super) fn free_one(&mut self, policy: &mut PolicyGuard<'_>) -> Result<(), Stuck> {
        if reaper::reap_for_room(self.0) { Ok(()) } else { policy.evict(self) }
    }

    #[inline(always)]
    pub(super) fn lock_policy(&self) -> PolicyGuard<'a> {
        let store = self.0.store;
        store.policy.lock(&store.counters.mine().rotation)
    }

    #[inline(always)]
    fn make_room(&mut self, need: Usage, policy: &mut PolicyGuard<'_>) -> Result<(), Stuck> {
        let (budget, mut has_evicted) = (&self.0.store.budget, false);
        while !budget.cover(&mut self.0.deferred.credit, need) {
            self.free_one(policy)?;
            has_evicted = true;
        }
        // Room that was free may have been taken under a bound that has just been lowered.
        self.0.deferred.may_exceed_bounds |= !has_evicted || budget.bounds_bytes();
        Ok(())
    }
}

impl<V> EvictionHost for Evictor<'_, '_, V> {
    #[inline(always)]
    fn count(&self) -> u64 {
        self.0.store.budget.used().entries.saturating_sub(self.0.deferred.credit.entries())
    }

    #[inline(always)]
    fn try_evict(
        &mut self,
        handle: Handle,
        reprieve: impl FnOnce(Marks) -> Option<Marks>,
    ) -> EvictOutcome {
        let outcome = self.0.try_partition(handle.slot(), |it| evict_from(it, handle, reprieve));
        outcome.unwrap_or(EvictOutcome::Busy)
    }

    fn may_exist(&mut self, handle: Handle) -> bool {
        let hasher = &self.0.store.config.hasher;
        let is_it = |entry: &Entry<V>| fingerprint_if_named(entry, handle, hasher).is_some();
        self.0
            .try_partition(handle.slot(), |it| it.data.table.find(handle.hash(), is_it).is_some())
            .unwrap_or(true)
    }

    #[inline(always)]
    fn prefetch(&self, entry: Handle, slot: Slot) {
        self.0.store.prefetch_slot(slot);
        self.0.store.partitions.find(entry.slot()).hint.prefetch::<V>(entry.hash());
    }
}

/// Finds a handle's entry, judges it and removes it, all in one lookup.
#[inline(never)]
fn evict_from<V>(
    writer: &mut PartitionWriter<'_, V>,
    handle: Handle,
    reprieve: impl FnOnce(Marks) -> Option<Marks>,
) -> EvictOutcome {
    let (config, outcome) = (&*writer.store.config, Cell::new(EvictOutcome::Gone));
    let (mut panic, mut removed) = (None, None);
    let goes = |entry: &mut Entry<V>| {
        outcome.set(if let Some(marks) = reprieve(entry.marks()) {
            entry.set_marks(marks);
            EvictOutcome::Reprieved
        } else if config.options.is_pinned.is_some() && config.is_pinned(entry, &mut panic) {
            EvictOutcome::Pinned
        } else {
            EvictOutcome::Evicted
        });
        outcome.get() == EvictOutcome::Evicted
    };
    writer.reshape(
        #[inline(always)]
        |table, deferred| {
            // A spared entry does not end the search, since another may have its hash and stamp.
            let is_it = |entry: &Entry<V>| match fingerprint_if_named(entry, handle, &config.hasher)
            {
                Some(key) if deferred.spares(key) => {
                    outcome.set(EvictOutcome::Spared);
                    false
                }
                key => key.is_some(),
            };
            table.remove_if(handle.hash(), is_it, goes, &mut removed, &config.hasher);
        },
    );
    if let Some(panic) = panic {
        writer.deferred.departures.keep_panic(panic);
    }
    if let Some(entry) = removed {
        writer.retire(handle.hash(), entry, Cause::Evicted);
    }
    outcome.get()
}

/// An entry's fingerprint, if it is the handle's entry.
#[inline(always)]
fn fingerprint_if_named<V>(
    entry: &Entry<V>,
    handle: Handle,
    hasher: &KeyHasher,
) -> Option<Fingerprint> {
    let key = (entry.marks().stamp() == handle.stamp()).then(|| entry.fingerprint(hasher))?;
    (key.hash() == handle.hash()).then_some(key)
}
