use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use slotwise_core::raw::{Store, ops};

use super::infallible;
use crate::{Cache, Key, Result, Ttl, Upkeep};

/// # Deadlines
///
/// Nothing is served past its deadline. A [time to idle](crate::CacheBuilder::time_to_idle) applies
/// besides, whatever these calls set.
impl<V, C> Cache<V, C> {
    /// How long a key has left, or `None` if it has no value.
    pub fn ttl(&self, key: impl Key) -> Option<Ttl> {
        infallible(ops::ttl(&self.store, key))
    }

    /// Makes a key expire after `ttl`. Returns whether it has a value.
    pub fn expire(&self, key: impl Key, ttl: Duration) -> bool {
        let deadline = self.store.config().now().saturating_add(ttl);
        infallible(ops::set_deadline(&self.store, key, Some(deadline)))
    }

    /// Makes a key expire at `deadline`. Returns whether it has a value.
    pub fn expire_at(&self, key: impl Key, deadline: SystemTime) -> bool {
        let deadline = self.store.config().wall_offset().timestamp(deadline);
        infallible(ops::set_deadline(&self.store, key, Some(deadline)))
    }

    /// Clears a key's deadline. Returns whether it has a value.
    pub fn persist(&self, key: impl Key) -> bool {
        infallible(ops::set_deadline(&self.store, key, None))
    }

    /// Reclaims every expired entry now.
    ///
    /// Each write reclaims a few, a read reclaims its own key, and they go before any live entry is
    /// evicted. So this is needed only to free memory, or call the listener, in an idle cache.
    #[doc(alias = "run_pending_tasks")]
    pub fn maintain(&self) {
        self.store.maintain();
    }
}

/// # Upkeep
///
/// Either call reclaims entries within about 100 ms of their deadlines, however idle the cache is.
/// Neither keeps the cache alive.
impl<V: Send + Sync + 'static, C> Cache<V, C> {
    /// Starts a thread for upkeep, which runs until the result or the cache is dropped.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the system cannot start a thread.
    pub fn start_upkeep(&self) -> Result<Upkeep> {
        Upkeep::start(upkeep_step(&self.store))
    }

    /// Upkeep as a future to spawn, which ends when the cache has been dropped. `sleep` is the
    /// executor's timer, as in `tokio::spawn(cache.upkeep(tokio::time::sleep))`.
    pub fn upkeep<S: Future, F: FnMut(Duration) -> S>(
        &self,
        sleep: F,
    ) -> impl Future<Output = ()> + use<V, C, S, F> {
        ops::upkeep(upkeep_step(&self.store), sleep)
    }
}

fn upkeep_step<V>(store: &Arc<Store<V>>) -> impl FnMut() -> Option<Duration> + use<V> {
    let store = Arc::downgrade(store);
    move || Some(ops::upkeep_step(&*store.upgrade()?))
}
