//! What the control plane does to a node's store.

use std::{
    ops::RangeInclusive,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use slotwise_core::{
    Slot,
    raw::{Effect, Journal, Reservation, SlotWriter, Store, Target, Usage, node},
};

use super::{LocalNode, SlotState};
use crate::{SlotSet, backlog::Recorder};

/// Work that runs an app's code, such as dropping values, put off until no lock is held.
#[derive(Default)]
pub(crate) struct DeferredDrops(Vec<Box<dyn FnOnce()>>);

impl DeferredDrops {
    pub fn add(&mut self, values: impl Sized + 'static) {
        self.0.push(Box::new(move || drop(values)));
    }
}

impl Drop for DeferredDrops {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|work| work());
    }
}

impl<V: Send + Sync + 'static> LocalNode<V> {
    pub fn usage_of(&self, slot: Slot) -> Usage {
        self.store.read_slot(slot, |slot| slot.usage())
    }

    /// Those of `slots` that hold a key.
    pub fn occupied(&self, slots: impl Iterator<Item = Slot>) -> impl Iterator<Item = Slot> {
        let slots = slots.take_while(|_| !self.store.is_empty());
        // `read_slot` leaves a partition shared only if it is empty, so one look serves all its slots.
        let mut last_seen: Option<(RangeInclusive<Slot>, bool)> = None;
        slots.filter(move |&slot| {
            last_seen.take_if(|(slots, _)| !slots.contains(&slot));
            let look = || self.store.read_slot(slot, |it| (it.locked_slots(), !it.is_empty()));
            last_seen.get_or_insert_with(look).1
        })
    }

    /// The commit point of a hand-over: under both locks, the entries and the right to serve them
    /// change nodes. Returns how many went, or `None` if they have outgrown `room`.
    pub fn hand_over(
        &self,
        slot: Slot,
        successor: &Self,
        room: &mut Reservation<V>,
    ) -> Option<u64> {
        self.handed_to.store(successor.id().to_bits(), SeqCst);
        node::write_both((&self.store, &successor.store), slot, |ours, theirs| {
            let usage = ours.reader().usage();
            room.spend_part(theirs, usage).then(|| {
                node::install(theirs, node::take_contents(ours));
                self.states.set(ours, SlotState::HANDED_OVER);
                successor.states.set(theirs, SlotState::OWNED);
                usage.entries
            })
        })
    }

    pub fn state_of(&self, slot: Slot) -> SlotState {
        self.store.read_target(Target::partition(slot), |slot| self.states.get(slot))
    }

    /// The same for one who may not wait for the slot's lock.
    pub fn last_state_of(&self, slot: Slot) -> SlotState {
        self.states.last(slot)
    }

    pub fn has_handed_over(&self, slot: Slot) -> bool {
        self.state_of(slot) == SlotState::HANDED_OVER
    }

    /// Turns a key-by-key move around under both locks, so that neither side is ever unreachable.
    pub fn swap_ends(&self, slot: Slot, importer: &Self) {
        self.imports.fetch_add(1, SeqCst);
        node::write_both((&self.store, &importer.store), slot, |ours, theirs| {
            self.states.set(ours, SlotState::IMPORTING);
            importer.states.set(theirs, SlotState::MIGRATING);
        });
    }

    /// Takes the stores of the shard's other nodes, and keeps a backlog only if there are any.
    pub fn set_siblings(
        &self,
        siblings: Vec<Arc<Store<V>>>,
        recorder: impl FnOnce() -> Recorder<V>,
    ) {
        if !siblings.is_empty() {
            self.recorder.get_or_init(recorder);
        }
        *self.siblings.write() = siblings;
        self.set_journaling(self.is_master());
    }

    /// Sends the replicas entries that have not changed. The caller holds the slot's lock.
    pub fn record(&self, slot: Slot, effects: impl IntoIterator<Item = Effect<V>>) {
        if let Some(recorder) = self.recorder.get().filter(|_| self.store.is_journaling()) {
            recorder.append(slot, &mut effects.into_iter().collect());
        }
    }

    /// Makes the store a master's, which evicts and expires for itself.
    pub(super) fn lead(&self, deferred: &mut DeferredDrops) {
        self.set_journaling(true);
        self.store.set_follower(false);
        let store = Arc::clone(&self.store);
        deferred.0.push(Box::new(move || store.enforce_bounds()));
    }

    pub(super) fn set_state(&self, slot: Slot, state: SlotState) {
        self.store.write_at_once(Target::partition(slot), |slot| self.states.set(slot, state));
    }

    pub(super) fn set_states(&self, slots: &SlotSet, state: SlotState) {
        self.write_partitions(slots, |locked, slots| self.states.update(locked, slots, |_| state));
    }

    /// Gives the state `to` to those of `slots` whose state is `from`.
    pub fn swap_states(&self, slots: &SlotSet, from: SlotState, to: SlotState) {
        let next = |state| if state == from { to } else { state };
        self.write_partitions(slots, |locked, slots| self.states.update(locked, slots, next));
    }

    /// Returns once every write that was admitted before the status changed is done.
    pub fn wait_for_writers(&self, slots: &SlotSet) {
        slots.in_steps(|rest| {
            self.store.read_target(Target::partition(*rest.start()), |it| *it.locked_slots().end())
        });
    }

    /// [`Self::wait_for_writers`], and voids every load and watch: another node may write next.
    pub(super) fn void_tickets(&self, slots: &SlotSet) {
        self.write_partitions(slots, |locked, slots| locked.void_tickets_in(&slots));
    }

    /// Locks each partition that has some of `slots`, and tells `f` which.
    fn write_partitions(
        &self,
        slots: &SlotSet,
        mut f: impl FnMut(&mut SlotWriter<'_, V>, RangeInclusive<Slot>),
    ) {
        slots.in_steps(|rest| {
            self.store.write_at_once(Target::partition(*rest.start()), |locked| {
                let last = *rest.end().min(locked.reader().locked_slots().end());
                f(locked, *rest.start()..=last);
                last
            })
        });
    }

    /// Drops the entries of slots, with no event.
    pub fn discard(&self, slots: impl Iterator<Item = Slot>, deferred: &mut DeferredDrops) {
        for slot in self.occupied(slots) {
            deferred.add(self.store.write_slot(slot, node::take_contents));
        }
    }

    fn set_journaling(&self, is_master: bool) {
        match self.recorder.get().filter(|_| is_master && !self.siblings.read().is_empty()) {
            Some(recorder) => self.store.start_journal(|| Box::new(recorder.clone())),
            None => self.store.stop_journal(),
        }
    }
}
