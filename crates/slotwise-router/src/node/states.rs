//! What each slot is to a node.

use std::{
    ops::RangeInclusive,
    sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed},
};

use slotwise_core::{
    Slot,
    raw::{SlotReader, SlotWriter},
};

use super::SlotState;

/// A slot's state is read and written under the lock that the node's store has for that slot.
pub(crate) struct SlotStates {
    states: Box<[AtomicU8; Slot::COUNT]>,
    changes: AtomicU32,
}

impl SlotStates {
    pub fn new() -> Self {
        let states = Box::new([const { AtomicU8::new(SlotState::FOREIGN.0) }; Slot::COUNT]);
        Self { states, changes: AtomicU32::new(0) }
    }

    #[inline(always)]
    pub fn get<V>(&self, locked: SlotReader<'_, V>) -> SlotState {
        self.last(locked.slot())
    }

    /// Without the slot's lock, so it may be about to change.
    #[inline(always)]
    pub fn last(&self, slot: Slot) -> SlotState {
        SlotState(self.of(slot).load(Relaxed))
    }

    pub fn set<V>(&self, locked: &mut SlotWriter<'_, V>, state: SlotState) {
        let slot = locked.reader().slot();
        self.update(locked, slot..=slot, |_| state);
    }

    /// Changes the states of slots that share one lock. A change voids the slot's tickets, since their
    /// keys may be written on another node next.
    pub fn update<V>(
        &self,
        locked: &mut SlotWriter<'_, V>,
        slots: RangeInclusive<Slot>,
        next: impl Fn(SlotState) -> SlotState,
    ) {
        let mut has_changed = false;
        for slot in (slots.start().index()..=slots.end().index()).flat_map(Slot::new) {
            let (old, new) = (self.last(slot), next(self.last(slot)));
            if new != old {
                self.of(slot).store(new.0, Relaxed);
                locked.void_tickets_in(&(slot..=slot));
                has_changed = true;
            }
        }
        if has_changed {
            self.count_change();
        }
    }

    /// How often a state has changed.
    pub fn changes(&self) -> u32 {
        self.changes.load(Relaxed)
    }

    pub fn count_change(&self) {
        self.changes.fetch_add(1, Relaxed);
    }

    #[inline(always)]
    fn of(&self, slot: Slot) -> &AtomicU8 {
        &self.states[usize::from(slot.index()) % Slot::COUNT]
    }
}
