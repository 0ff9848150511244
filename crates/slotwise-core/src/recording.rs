//! Statistics for the `metrics` crate.

use metrics::{Label, counter, gauge};

use crate::Stats;

/// Gives the recorder the figures of a cache or a cluster, labelled `cache = name`.
pub fn record_metrics(name: &str, stats: Stats, entries: usize, bytes: usize) {
    let labels = [Label::new("cache", name.to_owned())];
    for (counter, total) in [
        ("slotwise_hits_total", stats.hits),
        ("slotwise_misses_total", stats.misses),
        ("slotwise_inserts_total", stats.inserts),
        ("slotwise_evictions_total", stats.evictions),
        ("slotwise_expirations_total", stats.expirations),
    ] {
        counter!(counter, labels.iter()).absolute(total);
    }
    gauge!("slotwise_entries", labels.iter()).set(entries as f64);
    gauge!("slotwise_bytes", labels.iter()).set(bytes as f64);
}
