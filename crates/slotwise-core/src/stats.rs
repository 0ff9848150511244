//! Counters, kept apart for each thread so that a hit writes nothing shared.

use std::{
    iter::Sum,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use crate::sync::PerThread;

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
    /// Calls of a loader that have returned, with or without an error. One for many keys counts once,
    /// and so does a refresh that was completed or put off.
    pub loads: u64,
    /// Those of them that returned an error.
    pub load_failures: u64,
    /// How long they took together.
    pub load_time: Duration,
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
            loads: a.loads + b.loads,
            load_failures: a.load_failures + b.load_failures,
            load_time: a.load_time.saturating_add(b.load_time),
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Count {
    Hit,
    Miss,
    Insert,
    Eviction,
    Expiration,
}

/// One thread's counters in a store.
#[derive(Default)]
pub(crate) struct ThreadCounters {
    counts: [AtomicU64; 5],
    /// How many keys it has queued for eviction, which chooses its stripe.
    pub(crate) rotation: AtomicUsize,
    /// How many more entries it has looked at for expired ones than its writes have paid for.
    pub(crate) reap_debt: AtomicUsize,
}

impl PerThread<ThreadCounters> {
    #[inline(always)]
    pub(crate) fn count(&self, what: Count) {
        let Some(mine) = self.if_exclusive() else { return self.count_atomically(what) };
        let counter = &mine.counts[what as usize];
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }

    #[cold]
    fn count_atomically(&self, what: Count) {
        self.mine().counts[what as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn total(&self) -> Stats {
        let of_thread = |counters: &ThreadCounters| {
            let [hits, misses, inserts, evictions, expirations] =
                counters.counts.each_ref().map(|count| count.load(Relaxed));
            Stats { hits, misses, inserts, evictions, expirations, ..Stats::default() }
        };
        self.iter().map(of_thread).sum()
    }
}

/// The counters of loads, which belong to no one store.
#[derive(Default)]
pub(crate) struct LoadCounters {
    loads: AtomicU64,
    failures: AtomicU64,
    nanos: AtomicU64,
}

impl LoadCounters {
    pub(crate) fn count(&self, time: Duration, has_failed: bool) {
        self.loads.fetch_add(1, Relaxed);
        self.nanos.fetch_add(time.as_nanos() as u64, Relaxed);
        if has_failed {
            self.failures.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn total(&self) -> Stats {
        Stats {
            loads: self.loads.load(Relaxed),
            load_failures: self.failures.load(Relaxed),
            load_time: Duration::from_nanos(self.nanos.load(Relaxed)),
            ..Stats::default()
        }
    }
}
