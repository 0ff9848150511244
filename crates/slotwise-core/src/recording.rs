//! Statistics for the `metrics` crate, in each version whose feature is on.

use crate::Stats;

/// Gives the recorder the figures of a cache or a cluster, labelled `cache = name`.
pub fn record_metrics(name: &str, stats: Stats, entries: usize, bytes: usize) {
    let counters = [
        ("slotwise_hits_total", stats.hits),
        ("slotwise_misses_total", stats.misses),
        ("slotwise_inserts_total", stats.inserts),
        ("slotwise_evictions_total", stats.evictions),
        ("slotwise_expirations_total", stats.expirations),
        ("slotwise_loads_total", stats.loads),
        ("slotwise_load_failures_total", stats.load_failures),
        ("slotwise_load_microseconds_total", stats.load_time.as_micros() as u64),
    ];
    record_figures(name, &counters, &[("slotwise_entries", entries), ("slotwise_bytes", bytes)]);
}

/// Gives the recorder any counters and gauges, labelled `cache = name`.
pub fn record_figures(
    name: &str,
    counters: &[(&'static str, u64)],
    gauges: &[(&'static str, usize)],
) {
    // Each version has a recorder of its own, and the same macros.
    macro_rules! record_with {
        ($metrics:ident) => {
            let labels = [$metrics::Label::new("cache", name.to_owned())];
            for &(counter, total) in counters {
                $metrics::counter!(counter, labels.iter()).absolute(total);
            }
            for &(gauge, value) in gauges {
                $metrics::gauge!(gauge, labels.iter()).set(value as f64);
            }
        };
    }
    #[cfg(feature = "metrics")]
    record_with!(metrics);
    #[cfg(feature = "metrics-0-24")]
    record_with!(metrics_0_24);
}
