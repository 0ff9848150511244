//! The course of one write: the part under the lock, and the part after it.

use std::mem::{self, ManuallyDrop};

use super::{SlotData, SlotWriter, Store, ledger::Ledger};
use crate::Slot;

/// Dropping it, with the lock released and even during a panic, does what the write still owes.
pub(super) struct Call<'a, V> {
    store: &'a Store<V>,
    slot: Slot,
    /// `drop` takes it unless it owns nothing, and so stays small enough to be inlined.
    ledger: ManuallyDrop<Ledger<V>>,
}

impl<'a, V> Call<'a, V> {
    #[inline(always)]
    pub(super) fn new(store: &'a Store<V>, slot: Slot) -> Self {
        Self { store, slot, ledger: ManuallyDrop::new(Ledger::new()) }
    }

    /// The part under the lock.
    #[inline(always)]
    pub(super) fn run<R>(
        &mut self,
        data: &mut SlotData<V>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        let mut writer = SlotWriter::open(self.store, self.slot, data, &mut self.ledger);
        writer.settles_credit = true;
        let result = f(&mut writer);
        writer.reap_a_little();
        result
    }

    #[inline(always)]
    fn must_make_room(&self) -> bool {
        self.ledger.grew && self.store.budget.is_exceeded()
    }

    #[inline(never)]
    fn finish(&mut self) {
        let must_make_room = self.must_make_room();
        let mut ledger = mem::replace(&mut *self.ledger, Ledger::new());
        if ledger.must_adopt() {
            self.store.adopt(self.slot);
        }
        if must_make_room {
            self.store.shed(self.slot, &mut ledger);
        }
        ledger.close(self.store);
    }
}

impl<V> Drop for Call<'_, V> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.ledger.is_clear() || self.must_make_room() {
            self.finish();
        }
    }
}
