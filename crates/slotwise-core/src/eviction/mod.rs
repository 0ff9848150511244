//! Chooses which entry leaves a full store. `docs/architecture.md` explains the policy.
//!
//! The queues are striped so that threads seldom meet. Whoever holds a stripe only *tries* slot
//! locks, so a writer may wait for a stripe while it holds its slot.

mod ghost;
mod handle;
mod queue;
mod stripe;
#[cfg(test)]
mod tests;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use crossbeam_utils::CachePadded;
use ghost::Ghosts;
pub(crate) use handle::{Handle, Stamp};
use stripe::{Plan, Stripe};

use crate::{
    Slot,
    sync::{Mutex, MutexGuard},
};

const MAX_STRIPES: usize = 8;
/// A smaller stripe's probation would be overrun by one thread's turn.
const MIN_STRIPE_ENTRIES: u64 = 1024;
/// A thread moves to the next stripe after this many new keys. Staying in one would give each
/// thread a cache of its own.
const TURN: usize = 64;

/// What the policy asks of the store whose entries it queues.
pub(crate) trait Residents {
    /// How many entries there are.
    fn count(&self) -> u64;
    /// Evicts the entry, unless its hits earn it a reprieve in this trial.
    fn try_evict(&mut self, handle: Handle, trial: Trial) -> Fate;
    /// Forgets the entry's hits. False if it is gone.
    fn cool(&mut self, handle: Handle) -> bool;
    /// False if the entry is gone.
    fn may_exist(&mut self, handle: Handle) -> bool;
    /// Starts loading an entry that will be asked for soon, and a slot that will be after that.
    fn prefetch(&self, entry: Handle, slot: Slot);
}

#[derive(Clone, Copy)]
pub(crate) enum Trial {
    /// One hit earns a reprieve, which uses up all of them.
    Probation,
    /// Each hit earns a reprieve.
    Tenure,
    /// Hits do not count.
    Condemned,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Evicted,
    Reprieved,
    /// The call that needs the room wrote this entry.
    Spared,
    /// Its slot is locked.
    Busy,
    /// The handle is stale.
    Gone,
}

/// Why nothing could be evicted without waiting.
#[derive(Clone, Copy)]
pub(crate) enum Stuck {
    /// The victims are behind this slot's lock.
    Busy(Slot),
    /// Other threads hold the room, or the stripes.
    NoVictim,
}

#[derive(Default)]
pub(crate) struct Policy {
    lanes: [CachePadded<Lane>; MAX_STRIPES],
    outlook: Mutex<Outlook>,
    /// Copies of the plan's fields, to read without its lock.
    version: AtomicU64,
    stripes: AtomicUsize,
}

#[derive(Default)]
struct Lane {
    stripe: Mutex<Stripe>,
    /// The stripe's length, to read without its lock.
    len: AtomicUsize,
    /// Whether its last search met only spared entries. Such a stripe is tried last, or a large
    /// transaction would pass over all its own keys again for each victim.
    had_no_victim: AtomicBool,
}

impl Lane {
    #[inline]
    fn evict(&self, stripe: &mut Stripe, residents: &mut impl Residents) -> Result<(), Stuck> {
        let outcome = stripe.evict(residents);
        self.had_no_victim.store(matches!(outcome, Err(Stuck::NoVictim)), Relaxed);
        outcome
    }
}

#[derive(Default)]
struct Outlook {
    plan: Plan,
    /// The entries that will fit, when the bounds tell. With a bound on bytes, only filling does.
    capacity: Option<u64>,
}

impl Policy {
    /// Plans for new bounds.
    pub(crate) fn resize(&self, capacity: Option<u64>, resident: u64) {
        let mut outlook = self.outlook.lock();
        outlook.capacity = capacity;
        let entries = capacity.unwrap_or(resident);
        let ghosts = outlook.plan.ghosts.take().filter(|ghosts| is_near(ghosts.entries, entries));
        self.publish(&mut outlook, entries, ghosts);
    }

    /// Locks the stripe of a thread that has queued `turns` keys, or a free one after it.
    #[inline]
    pub(crate) fn enter<'a>(&'a self, turns: &'a AtomicUsize) -> Visit<'a> {
        let stripes = self.stripes.load(Relaxed).max(1);
        let mut index = turns.load(Relaxed) / TURN;
        if index >= stripes {
            index = 0;
            turns.store(0, Relaxed);
        }
        let (index, stripe) = match self.lanes[index].stripe.try_lock() {
            Some(stripe) => (index, stripe),
            None => self.enter_another(index, stripes, turns),
        };
        let mut visit = Visit { policy: self, lane: &self.lanes[index], stripe, turns };
        if visit.stripe.plan.version != self.version.load(Relaxed) {
            visit.follow_plan();
        }
        visit
    }

    #[cold]
    fn enter_another(
        &self,
        busy: usize,
        stripes: usize,
        turns: &AtomicUsize,
    ) -> (usize, MutexGuard<'_, Stripe>) {
        let mut others = (1..stripes).map(|step| (busy + step) % stripes);
        let free = others.find_map(|index| Some((index, self.lanes[index].stripe.try_lock()?)));
        free.inspect(|(index, _)| turns.store(index * TURN, Relaxed))
            .unwrap_or_else(|| (busy, self.lanes[busy].stripe.lock()))
    }

    /// Drops every stale handle of one of the stripes. False past the last of them.
    pub(crate) fn sweep(&self, index: usize, residents: &mut impl Residents) -> bool {
        let Some(lane) = self.lanes.get(index) else { return false };
        let mut stripe = lane.stripe.lock();
        stripe.sweep(usize::MAX, residents);
        lane.len.store(stripe.len(), Relaxed);
        true
    }

    /// Every handle in the queues.
    pub(crate) fn handles(&self) -> Vec<Handle> {
        let of_lane = |lane: &CachePadded<Lane>| lane.stripe.lock().handles().collect::<Vec<_>>();
        self.lanes.iter().flat_map(of_lane).collect()
    }

    /// How many handles the queues hold, stale ones included.
    pub(crate) fn queued(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.len.load(Relaxed) as u64).sum()
    }

    /// Sizes the ghost table when the store first fills, and again when the number of entries
    /// that fit has halved or doubled.
    #[cold]
    fn replan(&self, resident: u64, is_full: bool) {
        let mut outlook = self.outlook.lock();
        let entries = outlook.capacity.unwrap_or(resident);
        // An eviction may race the raising of a bound, to more than there is memory to plan for.
        let is_full = is_full && entries / 2 <= resident;
        match &outlook.plan.ghosts {
            Some(ghosts) if !is_full || is_near(ghosts.entries, entries) => {}
            _ if is_full => {
                self.publish(&mut outlook, entries, Some(Arc::new(Ghosts::new(entries))))
            }
            _ if outlook.capacity.is_none() => self.publish(&mut outlook, entries, None),
            _ => {}
        }
    }

    fn publish(&self, outlook: &mut Outlook, entries: u64, ghosts: Option<Arc<Ghosts>>) {
        let stripes = (entries / MIN_STRIPE_ENTRIES).clamp(1, MAX_STRIPES as u64) as usize;
        let version = outlook.plan.version + 1;
        outlook.plan =
            Plan { version, stripes, entries: entries.max(1) as f64 / stripes as f64, ghosts };
        self.stripes.store(stripes, Relaxed);
        self.version.store(version, Relaxed);
    }
}

#[inline]
fn is_near(a: u64, b: u64) -> bool {
    a / 2 < b.max(1) && b / 2 < a.max(1)
}

/// A thread's hold on one stripe.
pub(crate) struct Visit<'a> {
    policy: &'a Policy,
    lane: &'a Lane,
    stripe: MutexGuard<'a, Stripe>,
    turns: &'a AtomicUsize,
}

impl Visit<'_> {
    /// A handle for an entry that is about to be queued. The entry must take its stamp.
    #[inline]
    pub(crate) fn new_handle(&mut self, slot: Slot, hash: u32, weight: u64) -> Handle {
        let handle = self.stripe.new_handle(slot, hash, weight);
        if let Some(ghosts) = &self.stripe.plan.ghosts {
            ghosts.prefetch(handle);
        }
        handle
    }

    /// Queues a new key.
    #[inline]
    pub(crate) fn admit(&mut self, handle: Handle, residents: &mut impl Residents) {
        self.stripe.admit(handle, residents);
        self.count_turn(residents);
    }

    /// Queues an entry that has a past in another store.
    pub(crate) fn adopt(&mut self, handle: Handle, is_hot: bool, residents: &mut impl Residents) {
        self.stripe.adopt(handle, is_hot);
        self.count_turn(residents);
    }

    /// Evicts one entry, from this stripe unless it has fallen well below its share.
    #[inline]
    pub(crate) fn evict(&mut self, residents: &mut impl Residents) -> Result<(), Stuck> {
        let resident = residents.count();
        if self.stripe.plan.ghosts.as_ref().is_none_or(|ghosts| !is_near(ghosts.entries, resident))
        {
            self.policy.replan(resident, true);
            self.follow_plan();
        }
        let has_share = (self.stripe.len() + TURN) * self.stripe.plan.stripes;
        if has_share as u64 >= resident - resident / 16
            && !self.lane.had_no_victim.load(Relaxed)
            && self.lane.evict(&mut self.stripe, residents).is_ok()
        {
            return Ok(());
        }
        self.evict_from_longest(residents)
    }

    #[cold]
    fn evict_from_longest(&mut self, residents: &mut impl Residents) -> Result<(), Stuck> {
        self.lane.len.store(self.stripe.len(), Relaxed);
        let mut lanes = self.policy.lanes.each_ref().map(|lane| (lane.len.load(Relaxed), &**lane));
        lanes.sort_by_cached_key(|&(len, lane)| {
            (lane.had_no_victim.load(Relaxed), usize::MAX - len)
        });
        let mut stuck = Stuck::NoVictim;
        for (_, lane) in lanes.into_iter().filter(|&(len, _)| len > 0) {
            let outcome = if std::ptr::eq(lane, self.lane) {
                lane.evict(&mut self.stripe, residents)
            } else if let Some(mut other) = lane.stripe.try_lock() {
                if other.plan.version < self.stripe.plan.version {
                    other.plan = self.stripe.plan.clone();
                }
                let outcome = lane.evict(&mut other, residents);
                lane.len.store(other.len(), Relaxed);
                outcome
            } else {
                continue;
            };
            match outcome {
                Ok(()) => return Ok(()),
                Err(Stuck::NoVictim) => {}
                Err(busy) => stuck = busy,
            }
        }
        Err(stuck)
    }

    #[inline]
    fn count_turn(&mut self, residents: &mut impl Residents) {
        let turns = self.turns.load(Relaxed) + 1;
        self.turns.store(turns, Relaxed);
        if self.stripe.count_toward_review(TURN) {
            self.review(residents);
        }
    }

    /// Keeps stale handles to a fraction of the live ones, whatever is inserted and removed.
    #[inline(never)]
    fn review(&mut self, residents: &mut impl Residents) {
        let resident = residents.count();
        if self.policy.queued() > resident + resident / 4 + 4 * TURN as u64 {
            self.stripe.sweep(8 * TURN, residents);
        }
        self.lane.had_no_victim.store(false, Relaxed);
        let plan = &self.stripe.plan;
        if plan.ghosts.is_none() && resident as f64 > 1.1 * plan.entries * plan.stripes as f64 {
            self.policy.replan(resident, false);
        }
        self.absorb_unused_stripes();
    }

    #[cold]
    fn follow_plan(&mut self) {
        self.stripe.plan = self.policy.outlook.lock().plan.clone();
        self.absorb_unused_stripes();
    }

    fn absorb_unused_stripes(&mut self) {
        let unused = self.policy.lanes.iter().skip(self.stripe.plan.stripes);
        for lane in unused.filter(|lane| lane.len.load(Relaxed) > 0) {
            if let Some(mut other) = lane.stripe.try_lock() {
                self.stripe.absorb(&mut other);
                lane.len.store(0, Relaxed);
            }
        }
    }
}

impl Drop for Visit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.lane.len.store(self.stripe.len(), Relaxed);
    }
}
