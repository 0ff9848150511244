//! The adaptive policy for one stripe: two FIFOs, probation and main.

use std::{mem, sync::Arc};

use super::{
    BusyAllowance, EvictOutcome, EvictionHost, Handle, Stuck,
    ghost::{EPOCHS_PER_CAPACITY, Ghost, GhostTable},
    queue::Queue,
};
use crate::{
    key::Position,
    table::{Marks, Stamp},
};

/// One search for a victim gives at most this many entries another chance.
const MAX_REPRIEVES: usize = 128;
/// The entries and ghosts of a smaller cache stay in the processor's cache.
const ENTRIES_TO_PREFETCH: u64 = 25_000;

/// The share of the cache that probation should have.
#[derive(Clone, Copy)]
pub(super) struct Share(pub(super) f64);

impl Share {
    #[inline]
    pub(super) fn add(&mut self, change: f64) {
        self.0 = (self.0 + change).clamp(0.01, 0.99);
    }
}

impl Default for Share {
    fn default() -> Self {
        Self(0.05)
    }
}

#[derive(Default)]
pub(super) struct Stripe {
    probation: Queue,
    main: Queue,
    pub(super) share: Share,
    /// The shared value that `share` was last copied from.
    pub(super) copied_share: Share,
    /// How long, in evictions from probation, half of `main` takes to pass its head.
    reach: f64,
    has_evicted: bool,
    /// Evictions from probation since the ghosts' clock last ticked.
    since_tick: u64,
    last_stamp: u16,
    pub(super) plan: Plan,
    pub(super) since_review: Activity,
}

#[derive(Default)]
pub(super) struct Activity {
    pub(super) keys: u64,
    pub(super) bytes: u64,
    pub(super) has_evicted: bool,
}

/// What a stripe knows of the whole cache.
#[derive(Clone, Default)]
pub(super) struct Plan {
    pub(super) version: u64,
    pub(super) stripes: usize,
    /// How many entries fit the cache, and one stripe. Neither is zero.
    pub(super) entries: u64,
    pub(super) stripe_entries: u64,
    /// How many keys of a run one new key counts for.
    pub(super) pace: usize,
    /// Whether the queues are compared by weight.
    pub(super) weighs: bool,
    /// Present once the cache has been full.
    pub(super) ghosts: Option<Arc<GhostTable>>,
}

impl Stripe {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.probation.len() + self.main.len()
    }

    #[inline(always)]
    pub(super) fn new_handle(&mut self, position: Position, weight: u64) -> Handle {
        if let Some(ghosts) = self.ghosts_to_prefetch() {
            ghosts.prefetch(position);
        }
        self.last_stamp = self.last_stamp.wrapping_add(1);
        Handle::new(position, Stamp::wrapping(self.last_stamp), weight)
    }

    /// Queues a new key.
    #[inline(always)]
    pub(super) fn admit(&mut self, handle: Handle) {
        let ghost = self.plan.ghosts.as_ref().and_then(|ghosts| ghosts.take(handle.position()));
        if ghost.is_some_and(|ghost| self.learn_from(ghost)) {
            self.main.push(handle);
        } else {
            self.probation.push(handle);
        }
        if !self.has_evicted {
            self.warm_up();
        }
    }

    /// Queues an entry that has a past in another store.
    pub(super) fn adopt(&mut self, handle: Handle, is_hot: bool) {
        if is_hot { self.main.push(handle) } else { self.probation.push(handle) }
    }

    /// Gives more room to the queue that lost a returning key, the more so the sooner it returned.
    /// Returns whether `main` would have kept a key that probation lost.
    fn learn_from(&mut self, Ghost { age, from_main }: Ghost) -> bool {
        let pull = if from_main { -4.0 } else { 2.0 } / real(1 << age);
        self.share.add((pull - 1.0 / 16.0 - self.share.0 / 2.0) / real(self.plan.entries));
        let evictions_since = u64::from(age) * self.plan.stripe_entries / EPOCHS_PER_CAPACITY;
        !from_main && real(evictions_since) <= self.reach
    }

    /// Filling `main` with the first keys lets a loop hit on its second pass.
    #[inline(never)]
    fn warm_up(&mut self) {
        let room = (self.share.0 * real(self.plan.stripe_entries)).max(1.0);
        // Two, so that one insert does not move all that a snapshot or a slot has brought.
        for _ in 0..2 {
            if real(self.probation.len() as u64) > room
                && let Some(handle) = self.probation.pop()
            {
                self.main.push(handle);
            }
        }
    }

    /// Evicts one entry.
    #[inline(always)]
    pub(super) fn evict(&mut self, host: &mut impl EvictionHost) -> Result<(), Stuck> {
        self.since_review.has_evicted = true;
        if !mem::replace(&mut self.has_evicted, true) {
            // Trust every ghost until `main` has been through a lap.
            self.reach = 4.0 * real(self.plan.stripe_entries);
        }
        let (mut reprieves, mut passed) = (0, 0);
        let (mut busy, mut stuck) = (BusyAllowance::new(), Stuck::NoVictim);
        loop {
            // After each entry that cannot go now, try the other queue: it may be this one's last.
            let from_main = self.probation.len() == 0
                || (self.main.len() > 0 && self.probation_is_full() != (passed % 2 == 0));
            let handle = self.pop(from_main, host).ok_or(stuck)?;
            let (may_reprieve, mut promotes) = (reprieves < MAX_REPRIEVES, true);
            let outcome = host.try_evict(
                handle,
                #[inline(always)]
                |marks| match from_main {
                    _ if !may_reprieve => None,
                    true => reprieve_in_main(marks),
                    false => reprieve_on_probation(marks).inspect(|it| promotes = it.score() == 0),
                },
            );
            if from_main && matches!(outcome, EvictOutcome::Evicted | EvictOutcome::Reprieved) {
                self.reach -= self.reach / real(self.main.len() as u64 / 2).max(1.0);
            }
            match outcome {
                EvictOutcome::Evicted => {
                    self.leave_ghost(handle, from_main);
                    return Ok(());
                }
                EvictOutcome::Gone => continue,
                EvictOutcome::Reprieved => reprieves += 1,
                EvictOutcome::Busy => {
                    (promotes, passed) = (from_main, passed + 1);
                    busy.spend(handle.slot());
                }
                EvictOutcome::Spared | EvictOutcome::Pinned => passed += 1,
            }
            if promotes { &mut self.main } else { &mut self.probation }.push(handle);
            stuck.note(handle, outcome);
            if passed > self.len() {
                reprieves = MAX_REPRIEVES;
            }
            if busy.is_spent() || passed > 4 * self.len() {
                return Err(stuck);
            }
        }
    }

    #[inline(always)]
    fn leave_ghost(&mut self, handle: Handle, from_main: bool) {
        let Some(ghosts) = &self.plan.ghosts else { return };
        if !from_main {
            self.reach += 1.0;
            self.since_tick += EPOCHS_PER_CAPACITY;
            if self.since_tick >= self.plan.stripe_entries {
                self.since_tick %= self.plan.stripe_entries;
                ghosts.tick(self.plan.stripes);
            }
        }
        if ghosts.add(handle.position(), from_main) {
            self.share.add(0.5 / real(self.plan.entries));
        }
    }

    /// Looks at about `effort` handles and drops the stale ones.
    pub(super) fn sweep(&mut self, effort: usize, host: &mut impl EvictionHost) {
        let len = self.len().max(1);
        for queue in [&mut self.probation, &mut self.main] {
            for _ in 0..queue.len().saturating_mul(effort.min(len)).div_ceil(len) {
                prefetch_entries(queue, host);
                match queue.pop() {
                    Some(handle) if host.may_exist(handle) => queue.push(handle),
                    _ => {}
                }
            }
        }
    }

    /// Takes over the handles of a stripe that is no longer used.
    pub(super) fn absorb(&mut self, other: &mut Self) {
        self.probation.append(mem::take(&mut other.probation));
        self.main.append(mem::take(&mut other.main));
    }

    pub(super) fn handles(&self) -> impl Iterator<Item = Handle> {
        self.probation.iter().chain(self.main.iter())
    }

    #[inline(always)]
    fn probation_is_full(&self) -> bool {
        let size =
            |queue: &Queue| if self.plan.weighs { queue.weight() } else { queue.len() as u64 };
        let probation = size(&self.probation);
        real(probation) >= self.share.0 * real(probation + size(&self.main))
    }

    #[inline(always)]
    fn pop(&mut self, from_main: bool, host: &impl EvictionHost) -> Option<Handle> {
        if let Some(ghosts) = self.ghosts_to_prefetch() {
            let queue = if from_main { &self.main } else { &self.probation };
            prefetch_entries(queue, host);
            if let Some(&[_, _, next]) = queue.front() {
                ghosts.prefetch(next.position());
            }
        }
        if from_main { &mut self.main } else { &mut self.probation }.pop()
    }

    #[inline(always)]
    fn ghosts_to_prefetch(&self) -> Option<&GhostTable> {
        self.plan.ghosts.as_deref().filter(|_| self.plan.entries > ENTRIES_TO_PREFETCH)
    }
}

/// A first hit earns a second lap, so that a burst of hits counts once. A second earns `main`.
#[inline(always)]
fn reprieve_on_probation(marks: Marks) -> Option<Marks> {
    marks.is_hit().then(|| marks.with_score(u8::from(marks.score() == 0)))
}

/// Each lap with a hit raises the score, and each without one lowers it.
#[inline(always)]
fn reprieve_in_main(marks: Marks) -> Option<Marks> {
    match marks.score() {
        score if marks.is_hit() => Some(marks.with_score(score + 1)),
        score => (score > 1).then(|| marks.with_score(score - 1)),
    }
}

/// Finding an entry takes two trips to memory, so each starts a few evictions ahead.
#[inline(always)]
fn prefetch_entries(queue: &Queue, host: &impl EvictionHost) {
    if let Some(&[_, _, _, near, _, _, far]) = queue.front() {
        host.prefetch(near, far.slot());
    }
}

/// Through a signed integer, the conversion is one instruction.
#[inline(always)]
fn real(count: u64) -> f64 {
    count as i64 as f64
}
