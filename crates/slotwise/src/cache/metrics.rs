use slotwise_core::raw;

use crate::Cache;

/// # Metrics
///
/// With the feature `metrics`, for version 0.25 of that crate, or `metrics-0-24`, for version 0.24.
impl<V, C> Cache<V, C> {
    /// Gives the present statistics to the `metrics` crate's recorder, labelled `cache = name`.
    ///
    /// Call it before each scrape, or on a timer; reads and writes themselves record nothing. It
    /// sets the counters `slotwise_{hits,misses,inserts,evictions,expirations}_total` and
    /// `slotwise_{loads,load_failures,load_microseconds}_total`, and the gauges `slotwise_entries` and `slotwise_bytes`.
    pub fn record_metrics(&self, name: &str) {
        raw::record_metrics(name, self.stats(), self.len(), self.bytes());
    }
}
