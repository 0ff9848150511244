//! The policy itself, for one stripe: S3-FIFO with a window, an adaptive share and a reach.

use std::{mem, sync::Arc};

use super::{Fate, Handle, Residents, Stamp, Stuck, Trial, ghost::Ghosts, queue::Queue};
use crate::Slot;

/// One search for a victim gives at most this many entries another chance.
const MAX_REPRIEVES: usize = 128;
/// A search gives up after meeting this many locked slots.
const MAX_BUSY: usize = 16;

/// Three FIFOs. A new key passes through `window` and `small`, together its probation.
pub(super) struct Stripe {
    window: Queue,
    small: Queue,
    main: Queue,
    /// The share of the stripe that probation should have.
    probation_share: f64,
    /// How long, in evictions from probation, `main` keeps an entry that nobody reads.
    reach: f64,
    has_evicted: bool,
    last_stamp: u16,
    queued: u16,
    pub(super) plan: Plan,
}

/// What a stripe knows of the whole cache.
#[derive(Clone, Default)]
pub(super) struct Plan {
    pub(super) version: u64,
    pub(super) stripes: usize,
    /// The entries that each stripe should come to hold.
    pub(super) entries: f64,
    /// Present once the cache has been full.
    pub(super) ghosts: Option<Arc<Ghosts>>,
}

impl Default for Stripe {
    fn default() -> Self {
        let (window, small, main, plan) = Default::default();
        Self {
            window,
            small,
            main,
            plan,
            probation_share: 0.05,
            reach: 0.0,
            has_evicted: false,
            last_stamp: 0,
            queued: 0,
        }
    }
}

impl Stripe {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.window.len() + self.small.len() + self.main.len()
    }

    #[inline]
    pub(super) fn new_handle(&mut self, slot: Slot, hash: u32, weight: u64) -> Handle {
        self.last_stamp = self.last_stamp.wrapping_add(1);
        Handle::new(slot, hash, Stamp::wrapping(self.last_stamp), weight)
    }

    /// Counts a handle that was queued. True after every `period` of them.
    #[inline]
    pub(super) fn count_toward_review(&mut self, period: usize) -> bool {
        self.queued = self.queued.wrapping_add(1);
        usize::from(self.queued).is_multiple_of(period)
    }

    /// Queues a new key: straight in `main` if it came back soon enough for `main` to have kept it.
    #[inline]
    pub(super) fn admit(&mut self, handle: Handle, residents: &mut impl Residents) {
        match self.plan.ghosts.as_ref().and_then(|ghosts| ghosts.age(handle)) {
            None => self.window.push(handle),
            Some(age) => {
                // The newest of ghosts would have been a hit with a little more probation.
                let step = if age == 0 { 1.0 } else { -1.0 / 16.0 } / self.plan.entries;
                self.probation_share = (self.probation_share + step).clamp(0.01, 0.5);
                let soon = age as f64 <= self.reach * self.plan.stripes as f64;
                if soon { self.main.push(handle) } else { self.window.push(handle) }
            }
        }
        let probation = self.probation_share * self.plan.entries;
        // A burst of hits just after an insert says nothing about later use.
        while self.window.len() > 1 && real(self.window.len() as u64) > probation / 4.0 {
            Self::move_cooled(&mut self.window, &mut self.small, residents);
        }
        // Filling `main` with the first keys lets a loop hit on its second pass.
        while !self.has_evicted
            && self.small.len() > 0
            && real((self.window.len() + self.small.len()) as u64) > probation
        {
            Self::move_cooled(&mut self.small, &mut self.main, residents);
        }
    }

    /// Queues an entry that has a past in another store.
    pub(super) fn adopt(&mut self, handle: Handle, is_hot: bool) {
        if is_hot { self.main.push(handle) } else { self.small.push(handle) }
    }

    /// Evicts one entry.
    #[inline]
    pub(super) fn evict(&mut self, residents: &mut impl Residents) -> Result<(), Stuck> {
        if !mem::replace(&mut self.has_evicted, true) {
            // Trust every ghost until `main` has turned.
            self.reach = 4.0 * self.plan.entries;
        }
        let (mut reprieves, mut busy, mut spared) = (0, 0, 0);
        loop {
            // After each entry that cannot go now, try the other side: it may be this one's last.
            let on_probation = self.window.len() + self.small.len() > 0
                && (self.main.len() == 0 || self.probation_is_full() == ((busy + spared) % 2 == 0));
            let (queue, trial) = match (on_probation, self.small.len()) {
                (true, 0) => (&mut self.window, Trial::Condemned),
                (true, _) => (&mut self.small, Trial::Probation),
                (false, _) => (&mut self.main, Trial::Tenure),
            };
            let handle = Self::pop_prefetching(queue, residents).ok_or(Stuck::NoVictim)?;
            if let (true, Some(ghosts), Some(&[_, next])) =
                (on_probation, &self.plan.ghosts, queue.front())
            {
                ghosts.prefetch(next);
            }
            let fate = residents.try_evict(
                handle,
                if reprieves < MAX_REPRIEVES { trial } else { Trial::Condemned },
            );
            match fate {
                Fate::Gone => continue,
                Fate::Busy => {
                    queue.push(handle);
                    busy += 1;
                    if busy == MAX_BUSY {
                        return Err(Stuck::Busy(handle.slot()));
                    }
                    continue;
                }
                Fate::Spared => {
                    self.main.push(handle);
                    spared += 1;
                    if spared > 4 * self.len() {
                        return Err(Stuck::NoVictim);
                    }
                    continue;
                }
                Fate::Reprieved => {
                    self.main.push(handle);
                    reprieves += 1;
                }
                Fate::Evicted => {}
            }
            if !on_probation {
                self.reach -= self.reach / (real(self.main.len() as u64) / 2.0).max(1.0);
            }
            if fate == Fate::Evicted {
                // The victims of `main` have had their chance, and leave no ghost.
                if let (true, Some(ghosts)) = (on_probation, &self.plan.ghosts) {
                    ghosts.add(handle);
                    self.reach += 1.0;
                }
                return Ok(());
            }
        }
    }

    /// Looks at about `effort` handles and drops the stale ones.
    pub(super) fn sweep(&mut self, effort: usize, residents: &mut impl Residents) {
        let len = self.len().max(1);
        for queue in [&mut self.window, &mut self.small, &mut self.main] {
            for _ in 0..queue.len().saturating_mul(effort.min(len)).div_ceil(len) {
                match Self::pop_prefetching(queue, residents) {
                    Some(handle) if residents.may_exist(handle) => queue.push(handle),
                    _ => {}
                }
            }
        }
    }

    /// Takes over the handles of a stripe that is no longer used.
    pub(super) fn absorb(&mut self, other: &mut Self) {
        self.small.append(mem::take(&mut other.small));
        self.small.append(mem::take(&mut other.window));
        self.main.append(mem::take(&mut other.main));
    }

    pub(super) fn handles(&self) -> impl Iterator<Item = Handle> {
        self.window.iter().chain(self.small.iter()).chain(self.main.iter())
    }

    #[inline]
    fn probation_is_full(&self) -> bool {
        let probation = self.window.weight() + self.small.weight();
        real(probation) >= self.probation_share * real(probation + self.main.weight())
    }

    #[inline]
    fn move_cooled(from: &mut Queue, to: &mut Queue, residents: &mut impl Residents) {
        if let Some(handle) = Self::pop_prefetching(from, residents)
            && residents.cool(handle)
        {
            to.push(handle);
        }
    }

    /// Finding an entry takes two trips to memory, so each starts a few turns ahead.
    #[inline(always)]
    fn pop_prefetching(queue: &mut Queue, residents: &impl Residents) -> Option<Handle> {
        if let Some(&[_, _, _, near, _, _, far]) = queue.front() {
            residents.prefetch(near, far.slot());
        }
        queue.pop()
    }
}

/// Through a signed integer, the conversion is one instruction.
#[inline(always)]
fn real(count: u64) -> f64 {
    count as i64 as f64
}
