use metrics::{Label, counter, gauge};

use crate::Cache;

/// # Metrics
///
/// With the feature `metrics`.
impl<V, C> Cache<V, C> {
    /// Gives the present statistics to the `metrics` crate's recorder, labelled `cache = name`.
    ///
    /// Call it before each scrape, or on a timer; reads and writes themselves record nothing. It
    /// sets the counters `slotwise_{hits,misses,inserts,evictions,expirations}_total` and the
    /// gauges `slotwise_entries` and `slotwise_bytes`.
    pub fn record_metrics(&self, name: &str) {
        let (labels, stats) = ([Label::new("cache", name.to_owned())], self.stats());
        for (counter, total) in [
            ("slotwise_hits_total", stats.hits),
            ("slotwise_misses_total", stats.misses),
            ("slotwise_inserts_total", stats.inserts),
            ("slotwise_evictions_total", stats.evictions),
            ("slotwise_expirations_total", stats.expirations),
        ] {
            counter!(counter, labels.iter()).absolute(total);
        }
        gauge!("slotwise_entries", labels.iter()).set(self.len() as f64);
        gauge!("slotwise_bytes", labels.iter()).set(self.bytes() as f64);
    }
}
