//! A handle that does not keep its cluster alive, and the upkeep that runs on one.

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use slotwise_core::{Bincode, Result, Upkeep, raw::ops};

use super::{Client, Routes};
use crate::control::WeakHandle;

/// A [`Client`] that does not keep its cluster alive, for a listener or a task that the cluster owns.
pub struct WeakClient<V, C = Bincode> {
    cluster: WeakHandle<V>,
    routes: Routes,
    max_wait: Duration,
    codec: Arc<C>,
}

impl<V, C> WeakClient<V, C> {
    /// A clone of the client, unless its cluster has been dropped.
    pub fn upgrade(&self) -> Option<Client<V, C>> {
        let Self { cluster, routes, max_wait, codec } = self.clone();
        Some(Client {
            cluster: cluster.upgrade()?,
            routes,
            max_wait,
            writes: Mutex::default(),
            codec,
        })
    }
}

/// # Upkeep
///
/// Upkeep makes the masters reclaim entries within about 100 ms of their deadlines, however idle they
/// are. It does not keep the cluster alive.
impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// A handle that does not keep the cluster alive.
    pub fn downgrade(&self) -> WeakClient<V, C> {
        let (routes, codec) = (self.routes.clone(), Arc::clone(&self.codec));
        WeakClient { cluster: self.cluster.downgrade(), routes, max_wait: self.max_wait, codec }
    }

    /// Starts a thread for upkeep, which runs until the result or the cluster is dropped.
    ///
    /// # Errors
    /// [`Io`](slotwise_core::ErrorKind::Io) if the system cannot start a thread.
    pub fn start_upkeep(&self) -> Result<Upkeep> {
        Upkeep::start(upkeep_step(self.cluster.downgrade()))
    }

    /// Upkeep as a future to spawn, which ends when the cluster has been dropped. `sleep` is the
    /// executor's timer, such as `tokio::time::sleep`.
    pub fn upkeep<S: Future, F: FnMut(Duration) -> S>(
        &self,
        sleep: F,
    ) -> impl Future<Output = ()> + use<V, C, S, F> {
        ops::upkeep(upkeep_step(self.cluster.downgrade()), sleep)
    }
}

fn upkeep_step<V: Send + Sync + 'static>(
    cluster: WeakHandle<V>,
) -> impl FnMut() -> Option<Duration> {
    move || {
        let cluster = cluster.upgrade()?;
        let serving = cluster.nodes.iter().filter(|node| node.is_serving());
        Some(serving.map(|node| ops::upkeep_step(&node.store)).min().unwrap_or(ops::LONGEST_PAUSE))
    }
}

impl<V, C> Clone for WeakClient<V, C> {
    fn clone(&self) -> Self {
        let (routes, codec) = (self.routes.clone(), Arc::clone(&self.codec));
        Self { cluster: self.cluster.clone(), routes, max_wait: self.max_wait, codec }
    }
}

impl<V, C> fmt::Debug for WeakClient<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakClient").finish_non_exhaustive()
    }
}
