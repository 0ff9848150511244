//! What each slot is to a node.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use slotwise_core::{
    Slot,
    raw::{SlotReader, SlotWriter},
};

use super::SlotState;

/// A slot's state is read and written under the lock that the node's store has for that slot.
pub(crate) struct SlotStates(Box<[AtomicU8; Slot::COUNT]>);

impl SlotStates {
    pub fn new() -> Self {
        Self(Box::new([const { AtomicU8::new(SlotState::FOREIGN.0) }; Slot::COUNT]))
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

    /// A change voids the slot's tickets, since their keys may be written on another node next.
    pub fn set<V>(&self, locked: &mut SlotWriter<'_, V>, state: SlotState) {
        if self.of(locked.reader().slot()).swap(state.0, Relaxed) != state.0 {
            locked.void_tickets();
        }
    }

    #[inline(always)]
    fn of(&self, slot: Slot) -> &AtomicU8 {
        &self.0[usize::from(slot.index()) % Slot::COUNT]
    }
}
