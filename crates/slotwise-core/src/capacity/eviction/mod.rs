//! Chooses which entry leaves a full store. `docs/architecture.md` explains the two policies.
//!
//! Whoever holds a policy's lock only *tries* the locks of partitions. So a writer may wait for the
//! policy while it holds its partition.

mod ghost;
mod handle;
mod lru;
mod lru_list;
mod queue;
mod stripe;
mod two_queues;

use std::sync::atomic::AtomicUsize;

pub(crate) use handle::Handle;
use lru::{Lru, LruGuard};
use two_queues::{StripeGuard, TwoQueues};

use super::Bounds;
use crate::{Slot, key::Position, table::Marks};

/// What a search for a victim may still spend on entries that are behind a lock.
struct BusyAllowance {
    left: usize,
    last_slot: Option<Slot>,
}

impl BusyAllowance {
    /// One more than 16, so that a search passes over 4,096 entries behind one lock.
    const LOCKS: usize = 17;
    /// Entries behind the same lock count for little, since one tag may have all the oldest.
    const ENTRIES_PER_LOCK: usize = 256;

    #[inline(always)]
    fn new() -> Self {
        Self { left: Self::LOCKS * Self::ENTRIES_PER_LOCK, last_slot: None }
    }

    fn spend(&mut self, slot: Slot) {
        let is_same = self.last_slot.replace(slot) == Some(slot);
        self.left = self.left.saturating_sub(if is_same { 1 } else { Self::ENTRIES_PER_LOCK });
    }

    #[inline(always)]
    fn is_spent(&self) -> bool {
        self.left == 0
    }
}

/// How a full cache chooses the entry to evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Eviction {
    /// Keeps what is read often, and gives new entries as long as the traffic shows them to need.
    /// It has the better hit ratio on most real traces, and the faster reads.
    #[default]
    Adaptive,
    /// Evicts the entry that has gone longest without a read or a write.
    ///
    /// On one thread this is exact. On many, every use that has returned counts before an entry is
    /// evicted. But uses by different threads since the last insert, up to 256 of each thread, may
    /// count in the wrong order, and an entry that another thread has locked is passed over.
    ///
    /// Passing over a pinned entry counts as a use of it. Snapshots and moves do not keep the order.
    Lru,
}

impl Eviction {
    /// About what the policy's own structures take for each entry.
    pub(crate) fn bytes_per_entry(self) -> u64 {
        match self {
            Self::Adaptive => 16,
            Self::Lru => 36,
        }
    }
}

/// What a policy asks of the store whose entries it orders.
pub(crate) trait EvictionHost {
    /// How many entries there are.
    fn count(&self) -> u64;
    /// Evicts the entry, unless `reprieve` gives it new marks.
    fn try_evict(
        &mut self,
        handle: Handle,
        reprieve: impl FnOnce(Marks) -> Option<Marks>,
    ) -> EvictOutcome;
    /// False if the entry is gone.
    fn may_exist(&mut self, handle: Handle) -> bool;
    /// Starts loading an entry that will be asked for soon, and a slot that will be after that.
    fn prefetch(&self, entry: Handle, slot: Slot);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EvictOutcome {
    Evicted,
    Reprieved,
    /// The call that needs the room wrote this entry.
    Spared,
    Pinned,
    /// Its partition is locked.
    Busy,
    /// The handle is stale.
    Gone,
}

/// Why nothing could be evicted without waiting. Of two reasons, the greater counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stuck {
    /// There is no entry but those that are spared. Other threads may hold the room.
    NoVictim,
    /// Every entry that is not spared is pinned.
    AllPinned,
    /// Other threads hold the queues.
    Contended,
    /// The victims are behind the lock of this slot's partition.
    Busy(Slot),
}

impl Stuck {
    /// Takes in one more entry that could not be evicted.
    fn note(&mut self, handle: Handle, outcome: EvictOutcome) {
        *self = (*self).max(match outcome {
            EvictOutcome::Busy => Self::Busy(handle.slot()),
            EvictOutcome::Pinned => Self::AllPinned,
            _ => Self::NoVictim,
        });
    }
}

// The default policy is inline, which saves every insert a pointer.
#[allow(clippy::large_enum_variant)]
pub(crate) enum Policy {
    Adaptive(TwoQueues),
    Lru(Box<Lru>),
}

impl Policy {
    pub(crate) fn new(eviction: Eviction, bounds: Bounds) -> Self {
        match eviction {
            Eviction::Adaptive => Self::Adaptive(TwoQueues::new(bounds)),
            Eviction::Lru => Self::Lru(Box::default()),
        }
    }

    pub(crate) fn resize(&self, bounds: Bounds, resident: u64) {
        if let Self::Adaptive(queues) = self {
            queues.resize(bounds, resident);
        }
    }

    /// Counts a use of an entry whose marks show no hit. Returns its new marks.
    #[inline(always)]
    pub(crate) fn note_hit(&self, position: Position, marks: Marks) -> Marks {
        match self {
            Self::Adaptive(_) => marks.with_hit(),
            // The hit stays clear, so that the next use comes here too. Snapshots read the score.
            Self::Lru(lru) => {
                lru.note_hit(position);
                marks.with_score(1)
            }
        }
    }

    #[inline]
    pub(crate) fn note_miss(&self, position: Position) {
        if let Self::Adaptive(queues) = self {
            queues.note_miss(position);
        }
    }

    /// `rotation` is the calling thread's count of the keys that it has queued.
    #[inline(always)]
    pub(crate) fn lock<'a>(&'a self, rotation: &'a AtomicUsize) -> PolicyGuard<'a> {
        match self {
            Self::Adaptive(queues) => PolicyGuard::Adaptive(queues.lock(rotation)),
            Self::Lru(lru) => PolicyGuard::Lru(lru.lock()),
        }
    }

    /// How many handles it holds, stale ones included.
    pub(crate) fn queued(&self) -> u64 {
        match self {
            Self::Adaptive(queues) => queues.queued(),
            Self::Lru(lru) => lru.queued(),
        }
    }

    /// Looks at about `effort` handles, and drops the stale ones. Further calls go on from there.
    pub(crate) fn sweep(&self, effort: usize, host: &mut impl EvictionHost) {
        match self {
            Self::Adaptive(queues) => queues.sweep(effort, host),
            Self::Lru(lru) => lru.lock().sweep(effort, host),
        }
    }

    pub(crate) fn handles(&self) -> Vec<Handle> {
        match self {
            Self::Adaptive(queues) => queues.handles(),
            Self::Lru(lru) => lru.lock().handles(),
        }
    }
}

/// The right to queue and evict entries.
pub(crate) enum PolicyGuard<'a> {
    Adaptive(StripeGuard<'a>),
    Lru(LruGuard<'a>),
}

impl PolicyGuard<'_> {
    /// A handle for an entry that is about to be queued. The entry must take its stamp.
    #[inline(always)]
    pub(crate) fn new_handle(&mut self, position: Position, weight: u64) -> Handle {
        match self {
            Self::Adaptive(stripe) => stripe.new_handle(position, weight),
            Self::Lru(_) => Handle::bare(position),
        }
    }

    /// Queues an entry, which may enter its table afterwards. It has a `hotness` if it comes from
    /// another store.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        handle: Handle,
        weight: u64,
        hotness: Option<u8>,
        host: &mut impl EvictionHost,
    ) {
        match self {
            Self::Adaptive(stripe) => stripe.push(handle, weight, hotness, host),
            Self::Lru(list) => list.push(handle, host),
        }
    }

    /// Evicts one entry.
    #[inline(always)]
    pub(crate) fn evict(&mut self, host: &mut impl EvictionHost) -> Result<(), Stuck> {
        match self {
            Self::Adaptive(stripe) => stripe.evict(host),
            Self::Lru(list) => list.evict(host),
        }
    }
}

/// Whether stale handles have become a quarter of the live ones.
#[inline]
fn needs_sweep(queued: u64, resident: u64) -> bool {
    queued > resident + resident / 4 + 256
}
