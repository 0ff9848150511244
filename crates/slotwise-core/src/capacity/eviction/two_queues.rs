//! The adaptive policy across threads: its stripes, and the plan that they share.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use crossbeam_utils::CachePadded;

use super::{
    Bounds, EvictionHost, Handle, Stuck,
    ghost::GhostTable,
    needs_sweep,
    stripe::{Activity, Plan, Share, Stripe},
};
use crate::{
    key::Position,
    sync::{BiasedLock, Mutex, MutexGuard, OnceBox},
};

const MAX_STRIPES: usize = 8;
/// In a smaller stripe, one thread's run of keys would overflow probation.
const MIN_STRIPE_ENTRIES: u64 = 1024;
/// Once a thread has had to wait for a stripe, they may be this small, and runs shrink with them.
const MIN_CONTENDED_STRIPE_ENTRIES: u64 = 256;
/// A thread moves to the next stripe after this many new keys. Staying in one would give each
/// thread a cache of its own.
const KEYS_PER_RUN: usize = 64;

pub(crate) struct TwoQueues {
    stripes: [OnceBox<CachePadded<LockedStripe>>; MAX_STRIPES],
    planner: Mutex<Planner>,
    /// Copies of the plan's fields, to read without its lock.
    version: AtomicU64,
    stripes_in_use: AtomicUsize,
    ghosts: BiasedLock<Option<Arc<GhostTable>>>,
    has_ghosts: AtomicBool,
}

#[derive(Default)]
struct LockedStripe {
    stripe: Mutex<Stripe>,
    /// The stripe's length, to read without its lock.
    len: AtomicUsize,
    /// Whether its last search met only spared or pinned entries. Such a stripe is tried last, or a
    /// large transaction would pass over all its own keys again for each victim.
    had_no_victim: AtomicBool,
}

impl LockedStripe {
    #[inline(always)]
    fn evict(&self, stripe: &mut Stripe, host: &mut impl EvictionHost) -> Result<(), Stuck> {
        let outcome = stripe.evict(host);
        let had_no_victim = matches!(outcome, Err(Stuck::NoVictim | Stuck::AllPinned));
        self.had_no_victim.store(had_no_victim, Relaxed);
        outcome
    }
}

#[derive(Default)]
struct Planner {
    plan: Plan,
    bounds: Bounds,
    share: Share,
    /// The keys queued since their weights last added up to the bound on bytes.
    arrivals: Activity,
    is_contended: bool,
}

impl Planner {
    /// How many entries fit, as far as the bounds and the entries tell.
    fn capacity(&self, resident: u64) -> u64 {
        match self.bounds {
            Bounds { entries: Some(entries), bytes: None } => entries as u64,
            _ => resident,
        }
    }

    /// How many entries fit a cache that has been full, if a stripe's activity gives news of that.
    fn estimate(&mut self, activity: &Activity, resident: u64) -> Option<u64> {
        let entries = match self.bounds.bytes {
            None => activity.has_evicted.then_some(resident)?,
            // The residents may be of another size than the keys that come now.
            Some(bound) => {
                self.arrivals.keys += activity.keys;
                self.arrivals.bytes += activity.bytes;
                if self.arrivals.bytes < bound.max(1) as u64 {
                    return None;
                }
                let Activity { keys, bytes, .. } = mem::take(&mut self.arrivals);
                (u128::from(keys) * bound as u128 / u128::from(bytes)) as u64
            }
        };
        Some(self.bounds.entries.map_or(entries, |bound| entries.min(bound as u64)))
    }

    fn replan(&mut self, entries: u64, ghosts: Option<Arc<GhostTable>>) {
        let entries = entries.max(1);
        let least =
            if self.is_contended { MIN_CONTENDED_STRIPE_ENTRIES } else { MIN_STRIPE_ENTRIES };
        let stripes = (entries / least).clamp(1, MAX_STRIPES as u64);
        self.plan = Plan {
            version: self.plan.version + 1,
            stripes: stripes as usize,
            entries,
            stripe_entries: entries / stripes,
            pace: MIN_STRIPE_ENTRIES.div_ceil((entries / stripes).max(least)) as usize,
            weighs: self.bounds.bytes.is_some(),
            ghosts,
        };
    }
}

impl TwoQueues {
    pub(super) fn new(bounds: Bounds) -> Self {
        let mut planner = Planner { bounds, ..Planner::default() };
        planner.replan(planner.capacity(0), None);
        Self {
            stripes: [const { OnceBox::new() }; MAX_STRIPES],
            version: planner.plan.version.into(),
            stripes_in_use: planner.plan.stripes.into(),
            planner: Mutex::new(planner),
            ghosts: BiasedLock::new(None, ()),
            has_ghosts: AtomicBool::new(false),
        }
    }

    pub(super) fn resize(&self, bounds: Bounds, resident: u64) {
        let mut planner = self.planner.lock();
        planner.bounds = bounds;
        let entries = planner.capacity(resident);
        let ghosts = planner.plan.ghosts.take().filter(|ghosts| is_near(ghosts.entries, entries));
        self.publish(&mut planner, entries, ghosts);
    }

    #[inline]
    pub(super) fn note_miss(&self, position: Position) {
        if self.has_ghosts.load(Relaxed)
            && let Some(ghosts) = &*self.ghosts.read()
        {
            ghosts.mark_wanted(position);
        }
    }

    /// Locks the calling thread's stripe, or a free one after it.
    #[inline(always)]
    pub(super) fn lock<'a>(&'a self, rotation: &'a AtomicUsize) -> StripeGuard<'a> {
        let mut index = rotation.load(Relaxed) / KEYS_PER_RUN;
        if index >= self.stripes_in_use.load(Relaxed) {
            index = 0;
            rotation.store(0, Relaxed);
        }
        let lock = |locked: &'a LockedStripe| Some((locked, locked.stripe.try_lock()?));
        let (locked, stripe) = (self.stripes[index % MAX_STRIPES].get())
            .and_then(|locked| lock(locked))
            .unwrap_or_else(|| self.lock_new_or_free(index, rotation));
        let mut guard = StripeGuard { queues: self, locked, stripe, rotation };
        if guard.stripe.plan.version != self.version.load(Relaxed) {
            guard.follow_plan();
        }
        guard
    }

    #[cold]
    fn lock_new_or_free(
        &self,
        wanted: usize,
        rotation: &AtomicUsize,
    ) -> (&LockedStripe, MutexGuard<'_, Stripe>) {
        let in_use = self.stripes_in_use.load(Relaxed);
        let stripe = |index: usize| &**self.stripes[index].get_or_init(Box::default);
        for index in (0..in_use).map(|step| (wanted + step) % in_use) {
            if let Some(guard) = stripe(index).stripe.try_lock() {
                rotation.store(index * KEYS_PER_RUN, Relaxed);
                return (stripe(index), guard);
            }
        }
        let mut planner = self.planner.lock();
        if !mem::replace(&mut planner.is_contended, true) {
            let (entries, ghosts) = (planner.plan.entries, planner.plan.ghosts.clone());
            self.publish(&mut planner, entries, ghosts);
        }
        drop(planner);
        (stripe(wanted), stripe(wanted).stripe.lock())
    }

    /// Each stripe gets a part of the effort in proportion to its length.
    pub(super) fn sweep(&self, effort: usize, host: &mut impl EvictionHost) {
        let queued = self.queued().max(1) as usize;
        for locked in self.all() {
            let mut stripe = locked.stripe.lock();
            let effort = stripe.len().saturating_mul(effort).div_ceil(queued);
            stripe.sweep(effort, host);
            locked.len.store(stripe.len(), Relaxed);
        }
    }

    pub(super) fn handles(&self) -> Vec<Handle> {
        self.all().flat_map(|locked| Vec::from_iter(locked.stripe.lock().handles())).collect()
    }

    pub(super) fn queued(&self) -> u64 {
        self.all().map(|locked| locked.len.load(Relaxed) as u64).sum()
    }

    fn all(&self) -> impl Iterator<Item = &LockedStripe> {
        self.stripes.iter().filter_map(|locked| Some(&**locked.get()?))
    }

    fn publish(&self, planner: &mut Planner, entries: u64, ghosts: Option<Arc<GhostTable>>) {
        self.has_ghosts.store(ghosts.is_some(), Relaxed);
        self.ghosts.write().clone_from(&ghosts);
        planner.replan(entries, ghosts);
        self.stripes_in_use.store(planner.plan.stripes, Relaxed);
        self.version.store(planner.plan.version, Relaxed);
    }

    fn publish_with_new_ghosts(&self, planner: &mut Planner, entries: u64) {
        planner.arrivals = Activity::default();
        self.publish(planner, entries, Some(Arc::new(GhostTable::new(entries))));
    }
}

/// Whether neither is twice the other.
fn is_near(a: u64, b: u64) -> bool {
    a / 2 < b.max(1) && b / 2 < a.max(1)
}

/// One locked stripe.
pub(crate) struct StripeGuard<'a> {
    queues: &'a TwoQueues,
    locked: &'a LockedStripe,
    stripe: MutexGuard<'a, Stripe>,
    rotation: &'a AtomicUsize,
}

impl StripeGuard<'_> {
    #[inline(always)]
    pub(super) fn new_handle(&mut self, position: Position, weight: u64) -> Handle {
        self.stripe.new_handle(position, weight)
    }

    #[inline(always)]
    pub(super) fn push(
        &mut self,
        handle: Handle,
        weight: u64,
        hotness: Option<u8>,
        host: &mut impl EvictionHost,
    ) {
        if self.stripe.since_review.keys == KEYS_PER_RUN as u64 {
            self.review(host);
        }
        match hotness {
            None => self.stripe.admit(handle),
            Some(hotness) => self.stripe.adopt(handle, hotness > 0),
        }
        self.rotation.store(self.rotation.load(Relaxed) + self.stripe.plan.pace, Relaxed);
        let activity = &mut self.stripe.since_review;
        activity.keys += 1;
        activity.bytes += weight;
    }

    /// Evicts one entry, from this stripe unless it has fallen well below its share.
    #[inline(always)]
    pub(super) fn evict(&mut self, host: &mut impl EvictionHost) -> Result<(), Stuck> {
        let resident = host.count();
        if self.stripe.plan.ghosts.is_none() {
            self.plan_for_full_cache(resident);
        }
        let with_slack = (self.stripe.len() + KEYS_PER_RUN) * self.stripe.plan.stripes;
        if with_slack as u64 >= resident - resident / 16
            && !self.locked.had_no_victim.load(Relaxed)
            && self.locked.evict(&mut self.stripe, host).is_ok()
        {
            return Ok(());
        }
        self.evict_from_longest(host)
    }

    #[cold]
    fn plan_for_full_cache(&mut self, resident: u64) {
        let mut planner = self.queues.planner.lock();
        if planner.plan.ghosts.is_none() {
            // An eviction may race the raising of a bound, to more than there is memory to plan for.
            let entries = planner.capacity(resident).min(resident + resident / 2);
            self.queues.publish_with_new_ghosts(&mut planner, entries);
        }
        drop(planner);
        self.follow_plan();
    }

    #[cold]
    fn evict_from_longest(&mut self, host: &mut impl EvictionHost) -> Result<(), Stuck> {
        self.locked.len.store(self.stripe.len(), Relaxed);
        let mut stripes = self.queues.stripes.each_ref().map(|locked| {
            let locked = &**locked.get()?;
            Some((locked.had_no_victim.load(Relaxed), locked.len.load(Relaxed), locked))
        });
        stripes
            .sort_unstable_by_key(|it| it.map(|(had_none, len, _)| (had_none, usize::MAX - len)));
        let mut stuck = Stuck::NoVictim;
        for (_, _, locked) in stripes.into_iter().flatten().filter(|&(_, len, _)| len > 0) {
            let mut other;
            let stripe = if std::ptr::eq(locked, self.locked) {
                &mut self.stripe
            } else if let Some(guard) = locked.stripe.try_lock() {
                other = guard;
                if other.plan.version < self.stripe.plan.version {
                    other.plan = self.stripe.plan.clone();
                }
                &mut other
            } else {
                stuck = stuck.max(Stuck::Contended);
                continue;
            };
            let outcome = locked.evict(stripe, host);
            locked.len.store(stripe.len(), Relaxed);
            match outcome {
                Ok(()) => return Ok(()),
                Err(reason) => stuck = stuck.max(reason),
            }
        }
        Err(stuck)
    }

    /// Shares what the stripe has learned, and keeps stale handles to a fraction of the live ones.
    #[inline(never)]
    fn review(&mut self, host: &mut impl EvictionHost) {
        let (resident, activity) = (host.count(), mem::take(&mut self.stripe.since_review));
        if needs_sweep(self.queues.queued(), resident) {
            self.stripe.sweep(8 * KEYS_PER_RUN, host);
        }
        self.locked.had_no_victim.store(false, Relaxed);

        let mut planner = self.queues.planner.lock();
        planner.share.add(self.stripe.share.0 - self.stripe.copied_share.0);
        (self.stripe.share, self.stripe.copied_share) = (planner.share, planner.share);
        if planner.plan.ghosts.is_none() {
            let entries = planner.capacity(resident);
            if entries > planner.plan.entries.saturating_add(planner.plan.entries / 10) {
                self.queues.publish(&mut planner, entries, None);
            }
        } else if let Some(entries) = planner.estimate(&activity, resident)
            && !is_near(entries, planner.plan.entries)
        {
            self.queues.publish_with_new_ghosts(&mut planner, entries);
        }
        drop(planner);
        self.absorb_unused_stripes();
    }

    #[cold]
    fn follow_plan(&mut self) {
        self.stripe.plan = self.queues.planner.lock().plan.clone();
        self.absorb_unused_stripes();
    }

    fn absorb_unused_stripes(&mut self) {
        let unused = self.queues.stripes.iter().skip(self.stripe.plan.stripes);
        for locked in unused.filter_map(OnceBox::get).filter(|it| it.len.load(Relaxed) > 0) {
            if let Some(mut other) = locked.stripe.try_lock() {
                self.stripe.absorb(&mut other);
                // Its plan would keep an outdated ghost table alive.
                other.plan = self.stripe.plan.clone();
                locked.len.store(0, Relaxed);
            }
        }
    }
}

impl Drop for StripeGuard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.locked.len.store(self.stripe.len(), Relaxed);
    }
}
