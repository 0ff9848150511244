use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use slotwise_core::Stats;

use super::Remotes;

/// What this process has asked of its remote shards, and how they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RemoteStats {
    /// Reads that the near cache answered, with a value or with its absence.
    pub near_hits: u64,
    /// The copies in the near cache. An outdated one counts until it is replaced or evicted.
    pub near_entries: usize,
    /// Reads that went to a server and found a value.
    pub server_hits: u64,
    /// Reads that went to a server and found none.
    pub server_misses: u64,
    /// How often a server said that a key which had been read has changed.
    pub invalidations: u64,
    /// Round trips to a server that got their replies. A pipeline counts once.
    pub requests: u64,
    /// How long they took together.
    pub request_time: Duration,
    /// The masters for which calls now fail at once.
    pub open_breakers: usize,
}

impl RemoteStats {
    /// The mean time of a round trip. It is zero before the first.
    pub fn mean_latency(&self) -> Duration {
        self.request_time.div_f64(self.requests.max(1) as f64)
    }

    #[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
    pub(crate) fn record(&self, name: &str) {
        let counters = [
            ("slotwise_near_hits_total", self.near_hits),
            ("slotwise_server_hits_total", self.server_hits),
            ("slotwise_server_misses_total", self.server_misses),
            ("slotwise_invalidations_total", self.invalidations),
            ("slotwise_server_requests_total", self.requests),
            ("slotwise_server_request_microseconds_total", self.request_time.as_micros() as u64),
        ];
        let gauges = [
            ("slotwise_near_entries", self.near_entries),
            ("slotwise_open_breakers", self.open_breakers),
        ];
        slotwise_core::raw::record_figures(name, &counters, &gauges);
    }
}

impl<V> Remotes<V> {
    pub fn stats(&self) -> RemoteStats {
        let (near, mut stats) = (self.near_reads(), RemoteStats::default());
        stats.near_hits = near.hits + near.misses;
        if let Some(near) = self.near.get() {
            (stats.near_entries, stats.invalidations) =
                (near.store.len(), near.invalidations.load(Relaxed));
        }
        for backend in self.all() {
            let (reads, server) = (backend.scratch.store.stats(), backend.server.stats());
            stats.server_hits += reads.hits;
            stats.server_misses += reads.misses;
            stats.requests += server.requests;
            stats.request_time += server.request_time;
            stats.open_breakers += server.open_breakers;
        }
        stats
    }

    /// The app's hits and misses that the near cache answered.
    pub fn near_reads(&self) -> Stats {
        let (all, mut reads) =
            (self.near.get().map(|it| it.store.stats()).unwrap_or_default(), Stats::default());
        (reads.hits, reads.misses) = (all.hits, all.misses);
        reads
    }
}
