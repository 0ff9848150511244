//! Least recently used: one list under one lock, and a buffer of hits for each thread.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::{
    BusyAllowance, EvictOutcome, EvictionHost, Handle, Stuck,
    lru_list::{LruList, NodeId},
    needs_sweep,
};
use crate::{
    key::Position,
    sync::{Mutex, MutexGuard, OnceBox, ThreadIndex},
};

const BUFFERS: usize = 32;
/// With this many hits, a thread applies them if the list is free.
const HITS_TO_TRY: usize = 64;
/// With this many, it waits for the list.
const HITS_TO_WAIT: usize = 256;
/// How many handles an insert checks, while too many are stale.
const SWEPT_PER_INSERT: usize = 8;

#[derive(Default)]
pub(crate) struct Lru {
    order: CachePadded<Mutex<Order>>,
    hits: [OnceBox<CachePadded<Mutex<Vec<Position>>>>; BUFFERS],
    /// A bit for each buffer that holds a hit. It changes under that buffer's lock.
    pending: AtomicU32,
    /// The list's length, to read without its lock.
    len: AtomicU64,
}

#[derive(Default)]
struct Order {
    /// An entry has no stamp here, so a key that is removed and stored again reuses its node.
    list: LruList,
    next_to_sweep: NodeId,
}

impl Lru {
    #[inline(never)]
    pub(super) fn note_hit(&self, position: Position) {
        let index = ThreadIndex::current().get() % BUFFERS;
        let mut hits = self.hits[index].get_or_init(Box::default).lock();
        if hits.is_empty() {
            self.pending.fetch_or(1 << index, Relaxed);
        }
        hits.push(position);
        let count = hits.len();
        drop(hits);
        let order = match count {
            HITS_TO_WAIT.. => Some(self.order.lock()),
            _ if count.is_multiple_of(HITS_TO_TRY) => self.order.try_lock(),
            _ => None,
        };
        if let Some(mut order) = order {
            self.apply_hits(index, &mut order.list);
        }
    }

    /// Locks the list, and brings it up to date with every thread's hits.
    pub(super) fn lock(&self) -> LruGuard<'_> {
        let mut order = self.order.lock();
        let mut pending = self.pending.load(Relaxed);
        while pending != 0 {
            self.apply_hits(pending.trailing_zeros() as usize, &mut order.list);
            pending &= pending - 1;
        }
        LruGuard { lru: self, order }
    }

    pub(super) fn queued(&self) -> u64 {
        self.len.load(Relaxed)
    }

    fn apply_hits(&self, index: usize, list: &mut LruList) {
        let mut hits = self.hits[index].get_or_init(Box::default).lock();
        self.pending.fetch_and(!(1 << index), Relaxed);
        // Finding several nodes before moving any lets the trips to memory overlap.
        for batch in hits.chunks(16) {
            let mut ids = [None; 16];
            ids.iter_mut().zip(batch).for_each(|(id, &position)| *id = list.find(position));
            ids.into_iter().flatten().for_each(|id| list.make_newest(id));
        }
        hits.clear();
    }
}

/// The locked list.
pub(crate) struct LruGuard<'a> {
    lru: &'a Lru,
    order: MutexGuard<'a, Order>,
}

impl LruGuard<'_> {
    #[inline(never)]
    pub(super) fn push(&mut self, handle: Handle, host: &mut impl EvictionHost) {
        if needs_sweep(self.order.list.len() as u64, host.count()) {
            self.sweep(SWEPT_PER_INSERT, host);
        }
        self.order.list.insert(handle.position());
    }

    #[inline(never)]
    pub(super) fn evict(&mut self, host: &mut impl EvictionHost) -> Result<(), Stuck> {
        let list = &mut self.order.list;
        let (mut last_busy, mut busy, mut stuck) = (None, BusyAllowance::new(), Stuck::NoVictim);
        for _ in 0..list.len() {
            let (id, position) =
                list.newer_than(last_busy).filter(|_| !busy.is_spent()).ok_or(stuck)?;
            let handle = Handle::bare(position);
            let outcome = host.try_evict(handle, |_| None);
            stuck.note(handle, outcome);
            match outcome {
                // The node stays until it is found stale, since two keys can share a position.
                EvictOutcome::Evicted => return Ok(()),
                EvictOutcome::Gone => list.remove(id),
                EvictOutcome::Busy => {
                    last_busy = Some(id);
                    busy.spend(handle.slot());
                }
                _ => list.make_newest(id),
            }
        }
        Err(stuck)
    }

    pub(super) fn sweep(&mut self, effort: usize, host: &mut impl EvictionHost) {
        let Order { list, next_to_sweep } = &mut *self.order;
        // Unused nodes are at most three of four, and cost little.
        let (mut looked_at, effort) = (0, effort.min(list.len()));
        while looked_at < effort && list.len() > 0 {
            *next_to_sweep = ((*next_to_sweep as usize + 1) % list.id_limit()) as NodeId;
            if let Some(position) = list.get(*next_to_sweep) {
                looked_at += 1;
                if !host.may_exist(Handle::bare(position)) {
                    list.remove(*next_to_sweep);
                }
            }
        }
    }

    pub(super) fn handles(&self) -> Vec<Handle> {
        self.order.list.iter().map(Handle::bare).collect()
    }
}

impl Drop for LruGuard<'_> {
    fn drop(&mut self) {
        self.order.list.shrink_if_sparse();
        self.lru.len.store(self.order.list.len() as u64, Relaxed);
    }
}
