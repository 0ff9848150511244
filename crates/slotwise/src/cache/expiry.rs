use std::time::{Duration, SystemTime};

use slotwise_core::raw::ops;

use super::reached;
use crate::{Cache, Key, Ttl};

/// # Deadlines
///
/// Nothing is served past its deadline. A [time to idle](crate::CacheBuilder::time_to_idle) applies
/// besides, whatever these calls set.
impl<V, C> Cache<V, C> {
    /// How long a key has left, or `None` if it has no value.
    pub fn ttl(&self, key: impl Key) -> Option<Ttl> {
        reached(ops::ttl(&self.store, key))
    }

    /// Makes a key expire after `ttl`. Returns whether it has a value.
    pub fn expire(&self, key: impl Key, ttl: Duration) -> bool {
        let deadline = self.store.config().now().saturating_add(ttl);
        reached(ops::set_deadline(&self.store, key, Some(deadline)))
    }

    /// Makes a key expire at `deadline`. Returns whether it has a value.
    pub fn expire_at(&self, key: impl Key, deadline: SystemTime) -> bool {
        let deadline = self.store.config().wall_offset().timestamp(deadline);
        reached(ops::set_deadline(&self.store, key, Some(deadline)))
    }

    /// Clears a key's deadline. Returns whether it has a value.
    pub fn persist(&self, key: impl Key) -> bool {
        reached(ops::set_deadline(&self.store, key, None))
    }

    /// Reclaims every expired entry now.
    ///
    /// Each write reclaims a few, and they go before any live entry is evicted. So this is needed
    /// only to free memory, or call the listener, in a cache that is not being written.
    #[doc(alias = "run_pending_tasks")]
    pub fn maintain(&self) {
        self.store.maintain();
    }
}
