//! Keeping a store within its bounds when that means waiting: reserving room, and shedding entries.

use std::{
    collections::HashMap,
    fmt, mem,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use super::{Bounds, SlotWriter, Store, Usage, ledger::Ledger};
use crate::{
    Result, Slot,
    eviction::Stuck,
    sync::{Inside, yield_now},
    table::Entry,
};

/// Evicting many entries, a call lets go of its lock after this many.
const VICTIMS_PER_LOCK: usize = 64;

impl<V> Store<V> {
    /// The bounds.
    pub fn bounds(&self) -> Bounds {
        self.budget.bounds()
    }

    /// Changes the bounds, and evicts until they hold.
    pub fn set_bounds(&self, change: impl FnOnce(&mut Bounds)) {
        self.assert_not_reentered();
        let turn = self.bounds_turn.lock();
        let mut bounds = self.bounds();
        change(&mut bounds);
        if bounds != Bounds::default() && !self.is_queueing.swap(true, SeqCst) {
            Slot::all().for_each(|slot| self.adopt(slot));
        }
        self.apply_bounds(bounds);
        drop(turn);
        self.enforce_bounds();
    }

    /// Evicts until there is room for `need`, and sets it aside.
    ///
    /// Other writers may wait for that room, so spend or drop it soon, and do not write to this
    /// store in between.
    ///
    /// # Errors
    /// `TooLarge` if it is more than the bounds.
    pub fn reserve(&self, need: Usage) -> Result<Reservation<V>> {
        self.assert_not_reentered();
        let mut room = Reservation { store: self.share(), ledger: Ledger::new(), reserved: 0 };
        let turn = self.room_turn.lock();
        let mut slot = Slot::wrapping(0);
        while !self.is_follower() && !room.ledger.has_panicked() {
            self.budget.check_fits(need)?;
            let is_covered = |credit: &mut _| self.budget.cover(credit, need);
            if is_covered(&mut room.ledger.credit) {
                break;
            }
            self.evict_some(&mut slot, &mut room.ledger, is_covered);
        }
        drop(turn);
        room.reserved = room.ledger.credit.entries();
        self.reserved.fetch_add(room.reserved, SeqCst);
        Ok(room)
    }

    pub(super) fn apply_bounds(&self, bounds: Bounds) {
        let capacity = bounds.entries.filter(|_| bounds.bytes.is_none());
        self.policy.resize(capacity.map(|entries| entries as u64), self.len() as u64);
        self.budget.set_bounds(bounds);
    }

    /// Evicts until the bounds hold.
    pub fn enforce_bounds(&self) {
        let mut ledger = Ledger::new();
        self.shed(Slot::wrapping(0), &mut ledger);
        ledger.close(self);
    }

    /// Evicts until the bounds hold again, sparing what the ledger's call wrote in `own_slot`.
    #[cold]
    pub(super) fn shed(&self, own_slot: Slot, ledger: &mut Ledger<V>) {
        let (mut slot, mut spared_within) = (own_slot, None);
        while self.budget.is_exceeded() && !self.is_follower() {
            if spared_within.replace(self.bounds()) != Some(self.bounds()) {
                self.spare_what_fits(own_slot, ledger);
            }
            let finished = self.evict_some(&mut slot, ledger, |credit| {
                self.budget.settle(mem::take(credit));
                !self.budget.is_exceeded()
            });
            self.budget.settle(mem::take(&mut ledger.credit));
            // A listener may write, so it waits for the bounds, unless too many values would.
            if ledger.own.is_empty() {
                ledger.deliver(self);
            }
            if !finished {
                return;
            }
        }
    }

    fn spare_what_fits(&self, slot: Slot, ledger: &mut Ledger<V>) {
        let last_weights: HashMap<_, _> = ledger.own.iter().copied().collect();
        let (mut unseen, mut total, mut spared) = (last_weights, Usage::NONE, Vec::new());
        for &(key, _) in &ledger.own {
            if let Some(with_it) = unseen.remove(&key).map(|weight| total + Usage::entry(weight))
                && self.budget.check_fits(with_it).is_ok()
            {
                total = with_it;
                spared.push((slot, key));
            }
        }
        spared.sort_unstable();
        ledger.rare().spared = spared;
    }

    /// Waits for `slot` and frees entries until there is `enough` credit, or for a while. If the
    /// victims are behind another lock, that becomes `slot`. False if a user's clock panicked.
    fn evict_some(
        &self,
        slot: &mut Slot,
        ledger: &mut Ledger<V>,
        enough: impl Fn(&mut super::budget::Credit) -> bool,
    ) -> bool {
        let outcome = ledger.guard(|ledger| {
            let _inside = Inside::enter(self.config.id);
            let mut data = self.cell(*slot).data.write();
            let mut writer = SlotWriter::open(self, *slot, &mut data, ledger);
            let mut visit = self.policy.enter(&self.locals.mine().turns);
            for _ in 0..VICTIMS_PER_LOCK {
                if enough(&mut writer.ledger.credit) {
                    break;
                }
                writer.free_one(&mut visit)?;
            }
            Ok(())
        });
        match outcome {
            Some(Err(Stuck::Busy(busy))) => *slot = busy,
            Some(Err(Stuck::NoVictim)) => yield_now(),
            _ => {}
        }
        outcome.is_some()
    }

    /// Queues all the entries of a slot for eviction, a segment at a time.
    pub(super) fn adopt(&self, slot: Slot) {
        let mut next = Some(0).filter(|_| self.is_queueing.load(SeqCst));
        while let Some(from) = next {
            let (mut data, mut ledger) = (self.cell(slot).data.write(), Ledger::new());
            next = data.table.end_of_segment(from);
            if data.table.len() == 0 {
                return;
            }
            let mut visit = self.policy.enter(&self.locals.mine().turns);
            let restamp = |entry: &mut Entry<V>| {
                let hash = self.config.hasher.hash(entry.key());
                let handle = visit.new_handle(slot, hash, self.queue_weight(entry.weight()));
                entry.set_stamp(handle.stamp());
                (handle, entry.hotness() > 0)
            };
            let handles: Vec<_> = data.table.segment_mut(from).into_iter().map(restamp).collect();
            let mut writer = SlotWriter::open(self, slot, &mut data, &mut ledger);
            for (handle, is_hot) in handles {
                visit.adopt(handle, is_hot, &mut writer);
            }
            drop(writer);
            drop(visit);
            self.cell(slot).data.unlock_fairly(data);
            if next.is_some() {
                // A waiter on this core spins by yielding, and would always find the lock retaken.
                yield_now();
            }
        }
    }

    /// What an entry counts for when probation is compared with the rest.
    #[inline]
    pub(super) fn queue_weight(&self, weight: u64) -> u64 {
        if self.budget.bounds_bytes() { weight } else { 1 }
    }
}

impl<V> SlotWriter<'_, V> {
    /// Spends `need` of this store's `room` and keeps the rest, topping it up from what is free.
    /// False, with nothing spent, if both together are too little.
    pub fn spend_part(&mut self, room: &mut Reservation<V>, need: Usage) -> bool {
        let is_covered = self.store.budget.cover(&mut room.ledger.credit, need);
        if is_covered {
            let reserved = room.reserved.min(need.entries);
            room.reserved -= reserved;
            self.store.reserved.fetch_sub(reserved, SeqCst);
            room.ledger.credit.exchange(Usage::NONE, need);
            self.ledger.credit.exchange(need, Usage::NONE);
        }
        is_covered
    }

    /// Lets this writer's next puts use room that was set aside, if it is this store's.
    pub fn spend(&mut self, room: &mut Reservation<V>) {
        if std::ptr::eq(&*room.store, self.store) {
            self.store.reserved.fetch_sub(mem::take(&mut room.reserved), SeqCst);
            self.ledger.credit.absorb(mem::take(&mut room.ledger.credit));
            // The bounds may have shrunk since.
            self.ledger.grew = true;
        }
    }

    #[cold]
    pub(super) fn shortfall(&self, need: Usage) -> NeedsSpace<V> {
        NeedsSpace { store: self.store.share(), need }
    }
}

/// Room that a write needs and could not make without waiting.
#[derive(Debug)]
pub struct NeedsSpace<V> {
    store: Arc<Store<V>>,
    need: Usage,
}

impl<V> NeedsSpace<V> {
    /// Waits for the room. No lock, and no other [`Reservation`], may be held.
    pub fn wait(self) -> Result<Reservation<V>> {
        self.store.reserve(self.need)
    }
}

/// Room that is set aside. Drop it with no lock held: that gives back what was not spent, and
/// only then does the listener, which may need room itself, hear of the evictions.
pub struct Reservation<V> {
    store: Arc<Store<V>>,
    ledger: Ledger<V>,
    reserved: u64,
}

impl<V> Drop for Reservation<V> {
    fn drop(&mut self) {
        self.store.budget.settle(mem::take(&mut self.ledger.credit));
        self.store.reserved.fetch_sub(self.reserved, SeqCst);
        self.ledger.close(&self.store);
    }
}

impl<V> fmt::Debug for Reservation<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").field("entries", &self.reserved).finish_non_exhaustive()
    }
}
