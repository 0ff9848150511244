//! [`AsyncClient`]: a [`Client`] whose calls are futures.

mod dispatch;
mod entries;
mod load;
mod transaction;

use std::{fmt, sync::Arc, time::Duration};

use slotwise_core::{Bincode, EventStream, Filter, Result, Stats, Upkeep};

use super::slots_of;
use crate::{Client, RemoteStats, WeakClient};

/// A [`Client`] for tasks, on any executor. No call blocks its task on the network.
///
/// A call runs in its task, and waits there for a server. Only one on a local slot that is half moved
/// or failing over runs on a shared pool of threads, which is why closures must be `Send + 'static`.
/// A local call blocks only if such a change begins under it. Loaders always run in the task.
///
/// Dropping the future of a remote call ends the call, but does not take back a write that has been
/// sent. Calls that are not here can go through [`run`](Self::run).
pub struct AsyncClient<V, C = Bincode>(Arc<Client<V, C>>);

impl<V: Send + Sync + 'static, C: Send + Sync + 'static> Client<V, C> {
    /// This client for async code, with the same slot map and settings.
    ///
    /// It needs the feature `remote` of `slotwise`.
    pub fn into_async(self) -> AsyncClient<V, C> {
        AsyncClient(Arc::new(self))
    }
}

impl<V: Send + Sync + 'static, C: Send + Sync + 'static> AsyncClient<V, C> {
    /// Runs any calls of the blocking client on the pool.
    pub async fn run<R: Send + 'static>(
        &self,
        calls: impl FnOnce(&Client<V, C>) -> R + Send + 'static,
    ) -> R {
        let client = Arc::clone(&self.0);
        blocking::unblock(move || calls(&client)).await
    }

    /// [`Client::subscribe`].
    pub async fn subscribe(&self, filter: Filter, capacity: usize) -> Result<EventStream> {
        let (cluster, slots) = (&self.0.cluster, slots_of(&filter));
        let subscription = cluster.config.subscribe(filter, capacity);
        cluster.remotes.announce_changes(&slots).await.map(|()| subscription.into_stream())
    }

    /// [`Client::remote_stats`].
    pub fn remote_stats(&self) -> RemoteStats {
        self.0.remote_stats()
    }

    /// [`Client::record_metrics`].
    ///
    /// It needs the feature `metrics` or `metrics-0-24`.
    #[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
    pub fn record_metrics(&self, name: &str) -> Result<()> {
        self.0.record_metrics(name)
    }

    /// [`Client::stats`].
    pub fn stats(&self) -> Result<Stats> {
        self.0.stats()
    }

    /// [`Client::start_upkeep`].
    pub fn start_upkeep(&self) -> Result<Upkeep> {
        self.0.start_upkeep()
    }

    /// [`Client::upkeep`].
    pub fn upkeep<S: Future, F: FnMut(Duration) -> S>(
        &self,
        sleep: F,
    ) -> impl Future<Output = ()> + use<V, C, S, F> {
        self.0.upkeep(sleep)
    }

    /// [`Client::downgrade`].
    pub fn downgrade(&self) -> WeakAsyncClient<V, C> {
        WeakAsyncClient(self.0.downgrade())
    }
}

/// An [`AsyncClient`] that does not keep its cluster alive.
pub struct WeakAsyncClient<V, C = Bincode>(WeakClient<V, C>);

impl<V, C> WeakAsyncClient<V, C> {
    /// A client like the one that it came from, unless the cluster has been dropped.
    pub fn upgrade(&self) -> Option<AsyncClient<V, C>> {
        self.0.upgrade().map(|client| AsyncClient(Arc::new(client)))
    }
}

impl<V, C> Clone for WeakAsyncClient<V, C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V, C> fmt::Debug for WeakAsyncClient<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakAsyncClient").finish_non_exhaustive()
    }
}

impl<V, C> Clone for AsyncClient<V, C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<V, C> fmt::Debug for AsyncClient<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncClient").field(&self.0).finish()
    }
}
