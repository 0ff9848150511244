//! Making room under a slot's lock, where other slots may be tried but never waited for.

use std::{cell::Cell, mem, sync::atomic::Ordering::SeqCst};

use super::{SlotWriter, Usage};
use crate::{
    Cause, Slot,
    eviction::{Fate, Handle, Residents, Stuck, Trial, Visit},
    key::HashedKey,
    table::Entry,
};

impl<V> SlotWriter<'_, V> {
    /// Adds a new entry to the table and the queues, first making its room if `within_bounds`.
    #[inline(never)]
    pub(super) fn add(
        &mut self,
        hash: u32,
        mut entry: Entry<V>,
        weight: u64,
        hotness: Option<u8>,
        within_bounds: bool,
    ) -> Result<(), V> {
        let store = self.store;
        if store.is_queueing.load(SeqCst) {
            let mut visit = store.policy.enter(&store.locals.mine().turns);
            let handle = visit.new_handle(self.slot, hash, store.queue_weight(weight));
            if within_bounds && !self.make_room(Usage::entry(weight), &mut visit) {
                return Err(entry.value);
            }
            entry.set_stamp(handle.stamp());
            self.insert(hash, entry);
            match hotness {
                None => visit.admit(handle, self),
                Some(hotness) => visit.adopt(handle, hotness > 0, self),
            }
        } else {
            self.insert(hash, entry);
        }
        Ok(())
    }

    #[inline]
    fn insert(&mut self, hash: u32, entry: Entry<V>) {
        self.reshape(
            #[inline(always)]
            |table, hasher| table.insert(hash, entry, hasher),
        );
    }

    /// Makes room for a key's value, if it has one, to be replaced by one of this weight.
    #[inline(never)]
    pub(super) fn make_room_to_grow(&mut self, key: HashedKey<'_>, weight: u64) -> bool {
        let bytes =
            self.reader().find(key).map_or(0, |entry| weight.saturating_sub(entry.weight()));
        let (store, need) = (self.store, Usage { entries: 0, bytes });
        if store.budget.cover(&mut self.ledger.credit, need) {
            self.ledger.grew |= store.budget.is_exceeded();
            return true;
        }
        self.ledger.rare().spared = vec![(self.slot, store.config.hasher.fingerprint(key.bytes()))];
        self.make_room(need, &mut store.policy.enter(&store.locals.mine().turns))
    }

    /// Frees entries until the credit covers `need`. False if that would mean waiting.
    #[inline(always)]
    fn make_room(&mut self, need: Usage, visit: &mut Visit<'_>) -> bool {
        let mut has_evicted = false;
        while !self.store.budget.cover(&mut self.ledger.credit, need) {
            if self.free_one(visit).is_err() {
                return false;
            }
            has_evicted = true;
        }
        // Room that was free may have been taken under a bound that has just been lowered.
        self.ledger.grew |= !has_evicted || self.store.budget.bounds_bytes();
        true
    }

    /// Reclaims expired entries, or else evicts a live one.
    #[inline]
    pub(super) fn free_one(&mut self, visit: &mut Visit<'_>) -> Result<(), Stuck> {
        if self.reap_for_room() { Ok(()) } else { visit.evict(self) }
    }

    /// Runs `f` on this slot or another, unless that one is locked.
    #[inline]
    pub(super) fn try_slot<R>(
        &mut self,
        slot: Slot,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Option<R> {
        if slot == self.slot {
            // An eviction is heard of even when the write that needs it is not.
            let was_quiet = mem::replace(&mut self.is_quiet, self.store.is_follower());
            let result = f(self);
            self.is_quiet = was_quiet;
            return Some(result);
        }
        let mut data = self.store.cell(slot).data.try_write()?;
        Some(f(&mut SlotWriter::open(self.store, slot, &mut data, self.ledger)))
    }

    /// Runs `f` on a handle's entry, and says whether there may be one: its slot may be locked.
    ///
    /// The stamp alone can match another entry, once in many thousand times. That is harmless here.
    #[inline(always)]
    fn try_entry(&mut self, handle: Handle, f: impl FnOnce(&mut Entry<V>)) -> bool {
        let mut guard;
        let data = if handle.slot() == self.slot {
            &mut *self.data
        } else {
            let Some(locked) = self.store.cell(handle.slot()).data.try_write() else { return true };
            guard = locked;
            &mut *guard
        };
        data.table.find_mut(handle.hash(), |entry| entry.stamp() == handle.stamp()).map(f).is_some()
    }

    #[inline(always)]
    fn judge(&mut self, handle: Handle, trial: Trial) -> Fate {
        let (hasher, fate) = (&self.store.config.hasher, Cell::new(Fate::Gone));
        // A spared entry does not end the search, since another may have the same hash and stamp.
        let passes_over = |key| {
            let is_spared = self.ledger.spares(self.slot, key);
            if is_spared {
                fate.set(Fate::Spared);
            }
            is_spared
        };
        let goes = |entry: &mut Entry<V>| {
            fate.set(verdict(entry, trial));
            fate.get() == Fate::Evicted
        };
        let removed = self.data.table.reshape(
            &self.cell.hint,
            #[inline(always)]
            |table| {
                table.remove_if(
                    handle.hash(),
                    #[inline(always)]
                    |entry| {
                        entry.stamp() == handle.stamp() && {
                            let key = hasher.fingerprint(entry.key());
                            key.hash() == handle.hash() && !passes_over(key)
                        }
                    },
                    goes,
                    hasher,
                )
            },
        );
        if let Some(entry) = removed {
            self.retire_hashed(handle.hash(), entry, Cause::Evicted);
        }
        fate.get()
    }
}

/// Whether an entry's hits earn it a reprieve, which uses up one of them or all.
#[inline(always)]
fn verdict<V>(entry: &mut Entry<V>, trial: Trial) -> Fate {
    match (trial, entry.hotness()) {
        (Trial::Condemned, _) | (_, 0) => return Fate::Evicted,
        (Trial::Tenure, hotness) => entry.set_hotness(hotness - 1),
        (Trial::Probation, _) => entry.set_hotness(0),
    }
    Fate::Reprieved
}

impl<V> Residents for SlotWriter<'_, V> {
    #[inline]
    fn count(&self) -> u64 {
        self.store.budget.used().entries.saturating_sub(self.ledger.credit.entries())
    }

    #[inline]
    fn try_evict(&mut self, handle: Handle, trial: Trial) -> Fate {
        self.try_slot(
            handle.slot(),
            #[inline(always)]
            |slot| slot.judge(handle, trial),
        )
        .unwrap_or(Fate::Busy)
    }

    #[inline]
    fn cool(&mut self, handle: Handle) -> bool {
        self.try_entry(handle, |entry| entry.set_hotness(0))
    }

    fn may_exist(&mut self, handle: Handle) -> bool {
        self.try_entry(handle, |_| ())
    }

    #[inline]
    fn prefetch(&self, entry: Handle, slot: Slot) {
        self.store.prefetch_slot(slot);
        self.store.cell(entry.slot()).hint.prefetch::<V>(entry.hash());
    }
}
