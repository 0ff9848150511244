//! Reclaiming expired entries with no thread and no timer for each entry.
//!
//! Each slot knows a time before which none of its entries expires, and the calendar orders the
//! slots by it. Visiting a slot that is due removes what has expired and finds the next such time.

use std::{
    collections::BTreeSet,
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use super::{SlotWriter, Store};
use crate::{Cause, Slot, sync::Mutex, time::Timestamp};

/// A write looks at about this many entries for each one that it reclaims, plus as many again.
const VISITS_PER_WRITE: usize = 8;
/// A write that needs room looks at this many entries for an expired one, and then evicts.
const VISITS_FOR_ROOM: usize = 32_768;

pub(super) struct Calendar {
    slots: Mutex<BTreeSet<(Timestamp, Slot)>>,
    /// The first of their times, to read without the lock.
    first: AtomicU64,
}

impl Calendar {
    pub(super) fn new() -> Self {
        Self { slots: Mutex::default(), first: AtomicU64::new(Timestamp::MAX.to_bits()) }
    }

    #[inline]
    pub(super) fn first(&self) -> Option<Timestamp> {
        Some(Timestamp::from_bits(self.first.load(Relaxed))).filter(|&time| time != Timestamp::MAX)
    }

    /// The first few slots that are due, in case some are locked.
    fn due(&self, now: Timestamp) -> [Option<Slot>; 4] {
        let slots = self.slots.lock();
        let mut due = slots.iter().take_while(|(time, _)| *time <= now).map(|&(_, slot)| slot);
        std::array::from_fn(|_| due.next())
    }

    pub(super) fn lists(&self, slot: Slot, due: Timestamp) -> bool {
        due == Timestamp::MAX || self.slots.lock().contains(&(due, slot))
    }
}

impl<V> Store<V> {
    /// Reclaims expired entries until it has looked at about this many. True if more are due.
    pub fn maintain_within(&self, entries: usize) -> bool {
        self.assert_not_reentered();
        let (now, mut visited) = (self.config.now(), 0);
        while let ([Some(slot), ..], false) = (self.calendar.due(now), self.is_follower()) {
            if visited >= entries {
                return true;
            }
            visited += 1 + self.write_slot(slot, |slot| slot.reap(now)).visited;
        }
        false
    }

    /// No entry expires before this. `None` if none has a deadline.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.calendar.first()
    }

    /// Reclaims every expired entry, and the memory that removed ones left in the eviction queues.
    pub fn maintain(&self) {
        self.assert_not_reentered();
        let now = self.config.now();
        while let ([Some(slot), ..], false) = (self.calendar.due(now), self.is_follower()) {
            self.write_slot(slot, |slot| slot.reap(now));
        }
        let mut stripes = 0..;
        while self.policy.queued() > self.len() as u64
            && self.write_slot(Slot::wrapping(0), |slot| {
                stripes.next().is_some_and(|stripe| self.policy.sweep(stripe, slot))
            })
        {}
    }
}

impl<V> SlotWriter<'_, V> {
    /// Moves this slot in the calendar.
    #[inline(never)]
    pub(super) fn set_due(&mut self, due: Timestamp) {
        let old = mem::replace(&mut self.data.due, due);
        if old != due {
            let calendar = &self.store.calendar;
            let mut slots = calendar.slots.lock();
            slots.remove(&(old, self.slot));
            if due != Timestamp::MAX {
                slots.insert((due, self.slot));
            }
            let first = slots.first().map_or(Timestamp::MAX, |&(time, _)| time);
            calendar.first.store(first.to_bits(), Relaxed);
        }
    }

    /// The share of reclaiming that every write does.
    #[inline(always)]
    pub(super) fn reap_a_little(&mut self) {
        if let (true, Some(first)) = (self.ledger.changed, self.store.calendar.first()) {
            let now = self.store.config.time.recently();
            if first <= now && !self.store.is_follower() {
                self.reap_at_a_steady_pace(now);
            }
        }
    }

    /// Visiting a slot for each entry that expires would cost a write more than the rest of it.
    /// Pausing after a poor harvest lets several expire in a slot before it is visited.
    #[inline(never)]
    fn reap_at_a_steady_pace(&mut self, now: Timestamp) {
        let pause = &self.store.locals.mine().reap_pause;
        if let Some(left) = pause.load(Relaxed).checked_sub(1) {
            return pause.store(left, Relaxed);
        }
        let (mut visited, mut reclaimed) = (0, 0);
        while visited < VISITS_PER_WRITE
            && let Some(harvest) = self.reap_next(now)
        {
            visited += harvest.visited + 1;
            reclaimed += harvest.reclaimed;
        }
        pause.store((visited / VISITS_PER_WRITE).saturating_sub(1 + reclaimed), Relaxed);
    }

    /// Reclaims some expired entry, so that no live one is evicted. False if there is none.
    #[inline(always)]
    pub(super) fn reap_for_room(&mut self) -> bool {
        self.store.calendar.first().is_some_and(|first| self.reap_until_one_goes(first))
    }

    fn reap_until_one_goes(&mut self, first: Timestamp) -> bool {
        let (now, mut visited) = (self.store.config.time.now_for(first), 0);
        while first <= now
            && visited < VISITS_FOR_ROOM
            && let Some(harvest) = self.reap_next(now)
        {
            if harvest.reclaimed > 0 {
                return true;
            }
            visited += harvest.visited + 1;
        }
        false
    }

    fn reap_next(&mut self, now: Timestamp) -> Option<Harvest> {
        let mut due = self.store.calendar.due(now).into_iter().flatten();
        due.find_map(|slot| self.try_slot(slot, |slot| slot.reap(now)))
    }

    /// Reclaims the expired entries of this slot, or of one segment if it is large.
    fn reap(&mut self, now: Timestamp) -> Harvest {
        let reaped = self.reshape(|table, hasher| table.extract_expired(now, hasher));
        let harvest = Harvest { visited: reaped.visited, reclaimed: reaped.entries.len() };
        self.set_due(reaped.due);
        for entry in reaped.entries {
            self.retire(entry, Cause::Expired);
        }
        harvest
    }
}

struct Harvest {
    visited: usize,
    reclaimed: usize,
}
