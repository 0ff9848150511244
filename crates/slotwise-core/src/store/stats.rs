//! Counters, kept apart for each thread so that a hit writes nothing shared.

use std::{
    iter::Sum,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use crossbeam_utils::CachePadded;

use crate::sync::ThreadIndex;

/// What a cache has done since it was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Reads that found a value.
    pub hits: u64,
    /// Reads that found none.
    pub misses: u64,
    /// Values stored, whether under a new key or over an old value.
    pub inserts: u64,
    /// Entries removed to make room.
    pub evictions: u64,
    /// Entries reclaimed after their deadline.
    pub expirations: u64,
}

impl Stats {
    /// The share of reads that were hits, from 0 to 1. It is 0 before the first read.
    pub fn hit_ratio(&self) -> f64 {
        self.hits as f64 / (self.hits + self.misses).max(1) as f64
    }
}

impl Sum for Stats {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            hits: a.hits + b.hits,
            misses: a.misses + b.misses,
            inserts: a.inserts + b.inserts,
            evictions: a.evictions + b.evictions,
            expirations: a.expirations + b.expirations,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Count {
    Hit,
    Miss,
    Insert,
    Eviction,
    Expiration,
}

/// One thread's part of a store.
#[derive(Default)]
pub(super) struct Local {
    counts: [AtomicU64; 5],
    /// Where the thread is in its round of the eviction stripes.
    pub(super) turns: AtomicUsize,
    /// How many of its writes may pass before it looks for expired entries again.
    pub(super) reap_pause: AtomicUsize,
}

pub(super) struct Locals([CachePadded<Local>; ThreadIndex::COUNT]);

impl Locals {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| CachePadded::default()))
    }

    #[inline]
    pub(super) fn mine(&self) -> &Local {
        &self.0[ThreadIndex::current().get()]
    }

    #[inline(always)]
    pub(super) fn count(&self, what: Count) {
        let Some(thread) = ThreadIndex::if_owned() else { return self.count_shared(what) };
        let counter = &self.0[thread.get()].counts[what as usize];
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }

    #[cold]
    fn count_shared(&self, what: Count) {
        self.mine().counts[what as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn total(&self) -> Stats {
        let of_thread = |local: &CachePadded<Local>| {
            let [hits, misses, inserts, evictions, expirations] =
                local.counts.each_ref().map(|count| count.load(Relaxed));
            Stats { hits, misses, inserts, evictions, expirations }
        };
        self.0.iter().map(of_thread).sum()
    }
}
