//! Keeping a store within its bounds when that means waiting: reserving room, and shedding entries.

use std::{
    collections::HashMap,
    fmt, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use super::{
    SlotWriter, Store, evictor::Evictor, partition_writer::PartitionWriter, scope::Deferred,
};
use crate::{
    Bounds, Error, ErrorKind, Result, Slot,
    capacity::{Credit, Usage, eviction::Stuck},
    partition::Sharing,
    sync::{Inside, yield_now},
    table::{Entry, Marks},
};

/// Evicting many entries, a call lets go of its lock after this many.
const VICTIMS_PER_LOCK: usize = 64;

/// Why evicting more would be of no use.
enum GaveUp {
    AllPinned,
    /// An app's clock panicked.
    Panicked,
}

impl<V> Store<V> {
    /// Changes the bounds, and evicts until they hold.
    pub fn set_bounds(&self, change: impl FnOnce(&mut Bounds)) {
        self.assert_not_reentered();
        let lock = self.bounds_lock.lock();
        let mut bounds = self.bounds();
        change(&mut bounds);
        if bounds != Bounds::default() && !self.is_queueing.swap(true, SeqCst) {
            let mut next = Some(Slot::FIRST);
            while let Some(slot) = next {
                next = self.queue_partition(slot).next();
            }
        }
        self.policy.resize(bounds, self.len() as u64);
        self.budget.set_bounds(bounds);
        drop(lock);
        crate::trace::bounds_changed(&self.config, bounds);
        self.enforce_bounds();
    }

    /// Evicts until the bounds hold.
    pub fn enforce_bounds(&self) {
        let _flush = self.config.put_off_flush();
        let (mut deferred, mut can_evict) = (Deferred::new(), true);
        loop {
            let lock = self.bounds_lock.lock();
            let is_last_step = self.budget.step_limit(!can_evict || self.is_follower());
            drop(lock);
            can_evict = can_evict && self.shed(Slot::FIRST, &mut deferred);
            if is_last_step {
                return deferred.departures.finish(&self.config);
            }
        }
    }

    /// Evicts until there is room for `need`, and sets it aside. It works under the lock of `slot`,
    /// which should be the one that the room is for.
    ///
    /// Other writers may wait for that room, so spend or drop it soon, and do not write to this
    /// store in between.
    ///
    /// # Errors
    /// `TooLarge` if it is more than the bounds, and `Full` if pinned entries have the room.
    pub fn reserve(&self, mut slot: Slot, need: Usage) -> Result<Reservation<V>> {
        self.assert_not_reentered();
        let mut room = Reservation { store: self.share(), deferred: Deferred::new(), reserved: 0 };
        if self.is_overfull_of_pins() && !self.shed(slot, &mut room.deferred) {
            return Err(all_pinned());
        }
        let _one_at_a_time = self.reserve_lock.lock();
        let is_covered = |credit: &mut _| self.budget.cover(credit, need);
        while !self.is_follower() {
            self.budget.check_fits(need)?;
            if is_covered(&mut room.deferred.credit) {
                break;
            }
            match self.evict_some(&mut slot, &mut room.deferred, is_covered) {
                Ok(()) => {}
                Err(GaveUp::AllPinned) => return Err(all_pinned()),
                Err(GaveUp::Panicked) => break,
            }
        }
        room.reserved = room.deferred.credit.entries();
        self.reserved.fetch_add(room.reserved, SeqCst);
        Ok(room)
    }

    /// Whether pinned entries may have kept the store over a bound that was lowered.
    #[inline(always)]
    pub(super) fn is_overfull_of_pins(&self) -> bool {
        self.config.options.is_pinned.is_some() && self.budget.is_exceeded()
    }

    /// Evicts until the limit holds again, sparing what the call wrote. False if it gave up.
    #[cold]
    pub(super) fn shed(&self, mut slot: Slot, deferred: &mut Deferred<V>) -> bool {
        let mut spared_within = None;
        while self.budget.is_exceeded() && !self.is_follower() {
            if spared_within.replace(self.bounds()) != Some(self.bounds()) {
                self.spare_what_fits(deferred);
            }
            let outcome = self.evict_some(&mut slot, deferred, |credit| {
                self.budget.return_credit(mem::take(credit));
                !self.budget.is_exceeded()
            });
            self.budget.return_credit(mem::take(&mut deferred.credit));
            // A listener may write, so it waits for the bounds, unless too many values would.
            if deferred.own.is_empty() {
                deferred.departures.deliver(&self.config);
            }
            match outcome {
                Ok(()) => {}
                // The bounds come before the call's own entries.
                Err(GaveUp::AllPinned) if deferred.spare_only(Vec::new()) => {}
                Err(_) => return false,
            }
        }
        true
    }

    fn spare_what_fits(&self, deferred: &mut Deferred<V>) {
        let last_weights: HashMap<_, _> = deferred.own.iter().copied().collect();
        let (mut unseen, mut total, mut spared) = (last_weights, Usage::NONE, Vec::new());
        for &(key, _) in &deferred.own {
            if let Some(with_it) = unseen.remove(&key).map(|weight| total + Usage::entry(weight))
                && self.budget.check_fits(with_it).is_ok()
            {
                total = with_it;
                spared.push(key);
            }
        }
        deferred.spare_only(spared);
    }

    /// Waits for `slot` and frees entries until there is `enough` credit, or for a while. If the
    /// victims are behind another lock, that becomes `slot`.
    fn evict_some(
        &self,
        slot: &mut Slot,
        deferred: &mut Deferred<V>,
        enough: impl Fn(&mut Credit) -> bool,
    ) -> Result<(), GaveUp> {
        let evict = || {
            let _inside = Inside::enter(self.config.id);
            let (partition, mut data) = self.lock_to_write(*slot, Sharing::Any);
            PartitionWriter::with(self, (partition, &mut data), deferred, |writer| {
                let mut evictor = Evictor(writer);
                let mut policy = evictor.lock_policy();
                for _ in 0..VICTIMS_PER_LOCK {
                    if enough(&mut evictor.0.deferred.credit) {
                        break;
                    }
                    evictor.free_one(&mut policy)?;
                }
                Ok(())
            })
        };
        match catch_unwind(AssertUnwindSafe(evict)) {
            Ok(Ok(())) => {}
            Ok(Err(Stuck::Busy(busy))) => *slot = busy,
            Ok(Err(Stuck::NoVictim | Stuck::Contended)) => yield_now(),
            Ok(Err(Stuck::AllPinned)) => return Err(GaveUp::AllPinned),
            Err(panic) => {
                deferred.departures.keep_panic(panic);
                return Err(GaveUp::Panicked);
            }
        }
        Ok(())
    }

    /// Gives the policy all the entries of a slot's partition, a segment at a time. Returns the
    /// partition's last slot.
    pub(super) fn queue_partition(&self, slot: Slot) -> Slot {
        let mut from = 0;
        loop {
            let (partition, mut data) = self.lock_to_write(slot, Sharing::Any);
            if data.table.len() == 0 || !self.is_queueing.load(SeqCst) {
                return *partition.slots().end();
            }
            let mut policy = self.policy.lock(&self.counters.mine().rotation);
            let restamp = |entry: &Entry<V>| {
                let (position, weight) = (self.config.key(entry.key()).position(), entry.weight());
                let (handle, hotness) = (policy.new_handle(position, weight), entry.hotness());
                entry.set_marks(Marks::new(handle.stamp(), hotness));
                (handle, weight, hotness)
            };
            // A shared partition may split between two steps, so it is done in one.
            let (handles, next): (Vec<_>, _) = if partition.is_shared() {
                (data.table.iter().map(restamp).collect(), None)
            } else {
                let segment = data.table.segment(from);
                (segment.entries.into_iter().map(restamp).collect(), segment.next)
            };
            PartitionWriter::with(self, (partition, &mut data), &mut Deferred::new(), |writer| {
                for (handle, weight, hotness) in handles {
                    policy.push(handle, weight, Some(hotness), &mut Evictor(writer));
                }
            });
            drop(policy);
            data.unlock_fairly();
            let Some(next) = next else { return *partition.slots().end() };
            from = next;
            // A waiter on this core spins by yielding, and would always find the lock retaken.
            yield_now();
        }
    }
}

#[cold]
pub(super) fn all_pinned() -> Error {
    let message = "the cache is full, and every entry that could make room is pinned: \
                   release some, or raise the bound";
    Error::new(ErrorKind::Full, message)
}

/// Room that a write needs and could not make without waiting.
#[derive(Debug)]
pub struct NeedsSpace<V> {
    store: Arc<Store<V>>,
    slot: Slot,
    need: Usage,
}

impl<V> NeedsSpace<V> {
    #[cold]
    pub(super) fn new(store: &Store<V>, slot: Slot, need: Usage) -> Self {
        Self { store: store.share(), slot, need }
    }

    /// Waits for the room. No lock, and no other [`Reservation`], may be held.
    pub fn wait(self) -> Result<Reservation<V>> {
        self.store.reserve(self.slot, self.need)
    }
}

/// Room that is set aside. Drop it with no lock held: that gives back what was not spent, and
/// only then does the listener, which may need room itself, hear of the evictions.
pub struct Reservation<V> {
    store: Arc<Store<V>>,
    deferred: Deferred<V>,
    reserved: u64,
}

impl<V> Reservation<V> {
    /// Lets a writer's next puts use all of the room, if it is in that writer's store.
    pub fn spend(&mut self, writer: &mut SlotWriter<'_, V>) {
        if std::ptr::eq(&*self.store, writer.store()) {
            self.store.reserved.fetch_sub(mem::take(&mut self.reserved), SeqCst);
            writer.partition.deferred.credit.absorb(mem::take(&mut self.deferred.credit));
            // The bounds may have shrunk since.
            writer.partition.deferred.may_exceed_bounds = true;
        }
    }

    /// Gives `need` to a writer of its store and keeps the rest, topping it up from what is free.
    /// False, with nothing spent, if both together are too little.
    pub fn spend_part(&mut self, writer: &mut SlotWriter<'_, V>, need: Usage) -> bool {
        let is_covered = self.store.budget.cover(&mut self.deferred.credit, need);
        if is_covered {
            let reserved = self.reserved.min(need.entries);
            self.reserved -= reserved;
            self.store.reserved.fetch_sub(reserved, SeqCst);
            self.deferred.credit.exchange(Usage::NONE, need);
            writer.partition.deferred.credit.exchange(need, Usage::NONE);
        }
        is_covered
    }
}

impl<V> Drop for Reservation<V> {
    fn drop(&mut self) {
        self.store.budget.return_credit(mem::take(&mut self.deferred.credit));
        self.store.reserved.fetch_sub(self.reserved, SeqCst);
        self.deferred.departures.finish(&self.store.config);
    }
}

impl<V> fmt::Debug for Reservation<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").field("entries", &self.reserved).finish_non_exhaustive()
    }
}
