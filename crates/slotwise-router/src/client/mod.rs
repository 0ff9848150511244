//! [`Client`]: each method finds its slot in the cluster, and calls the operation in core.

#[cfg(feature = "async")]
mod async_client;
mod bulk;
mod call;
mod counter;
mod entries;
mod listing;
mod load;
mod locate;
mod lookup;
mod map;
mod persistence;
mod route;
mod runner;
mod transaction;
mod wait;
mod weak;

use std::{fmt, sync::Arc, time::Duration};

#[cfg(feature = "async")]
pub use async_client::{AsyncClient, WeakAsyncClient};
use call::Intent;
pub use listing::ClientIter;
use parking_lot::Mutex;
pub use route::RouteStats;
use route::Routes;
use slotwise_core::{
    Bincode, Filter, Result, Slot, Stats, Subscription,
    raw::{Keyspace, Store},
};
use wait::Writes;
pub use weak::WeakClient;

use crate::{NodeId, RemoteStats, SlotSet, control::Handle};

/// A [`Cluster`](crate::Cluster) used as one cache.
///
/// It has `Cache`'s methods, with the same meaning and the same rules for closures, but each
/// returns a [`Result`]. It sends a call to the node that its slot map names, and follows
/// redirects, moves and failovers by itself. If that takes longer than
/// [`max_wait`](Self::with_max_wait), the call fails, and has had no effect on that slot.
///
/// A closure that writes is `FnMut`, since on a remote slot it may run again. Bounds are set on
/// the cluster, and its moves take the place of `export_slot` and `import`.
///
/// Clones are cheap and share the slot map. A client keeps its cluster alive.
pub struct Client<V, C = Bincode> {
    pub(crate) cluster: Handle<V>,
    routes: Routes,
    pub(crate) max_wait: Duration,
    writes: Mutex<Writes>,
    codec: Arc<C>,
}

impl<V: Send + Sync + 'static, C> Client<V, C> {
    pub(crate) fn new(cluster: Handle<V>, codec: Arc<C>) -> Self {
        let (routes, max_wait) = (Routes::new(&cluster), cluster.settings.max_wait);
        Self { cluster, routes, max_wait, writes: Mutex::default(), codec }
    }

    /// Sets how long a call may wait for a move or a failover. Zero never waits.
    ///
    /// The default is that of [`ClusterBuilder::max_wait`](crate::ClusterBuilder::max_wait).
    #[must_use]
    pub fn with_max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Makes its reads of keys go to replicas, where there are any. They may be out of date.
    #[must_use]
    pub fn reading_from_replicas(self) -> Self {
        Self { routes: self.routes.reading_from_replicas(&self.cluster), ..self }
    }

    /// The node to which it would first send a write to this slot.
    pub fn route_of(&self, slot: Slot) -> NodeId {
        self.cluster.nodes.at(self.routes.node_index(slot, true)).id()
    }

    /// How often it and its clones have been turned away, by kind.
    pub fn route_stats(&self) -> RouteStats {
        self.routes.stats()
    }

    /// How many entries the masters hold. A key that is moving between them counts once.
    ///
    /// It asks remote shards too, and may have to list their keys. A key that is on its way to or
    /// from one may be missed or repeated.
    #[doc(alias = "entry_count")]
    pub fn len(&self) -> Result<usize> {
        Ok(self.cluster.total(Store::len) + self.len_remote()?)
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> Result<bool> {
        Ok(self.len()? == 0)
    }

    /// The bytes that the masters' entries are charged.
    #[doc(alias("weighted_size", "weight"))]
    pub fn bytes(&self) -> Result<usize> {
        Ok(self.cluster.total(Store::bytes))
    }

    /// The hits, misses, inserts, evictions, expirations and loads of the whole cluster so far.
    #[doc(alias("hits", "misses"))]
    pub fn stats(&self) -> Result<Stats> {
        let mut all = vec![self.cluster.config.load_stats(), self.cluster.remotes.near_reads()];
        self.for_each_store(|store| all.push(store.stats()));
        Ok(all.into_iter().sum())
    }

    /// The near cache's and the servers' part in that, their latency and their breakers. It asks no
    /// server.
    pub fn remote_stats(&self) -> RemoteStats {
        self.cluster.remotes.stats()
    }

    /// Gives [`stats`](Self::stats), and the entries and bytes of the local slots, to the `metrics`
    /// crate's recorder, under the names that `Cache::record_metrics` uses. With remote shards it
    /// also gives [`remote_stats`](Self::remote_stats). It asks no server.
    ///
    /// It needs the feature `metrics` or `metrics-0-24`.
    #[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
    pub fn record_metrics(&self, name: &str) -> Result<()> {
        let entries = self.cluster.total(Store::len);
        slotwise_core::raw::record_metrics(name, self.stats()?, entries, self.bytes()?);
        if self.cluster.remotes.are_in_use() {
            self.remote_stats().record(name);
        }
        Ok(())
    }

    /// Subscribes to the changes of the keys that `filter` names, on whichever master they are.
    /// Moves and replication make no events.
    ///
    /// A server announces the changes of all its clients, a moment after they happen. It tells only
    /// whether a key is there afterwards, and may give one event for several changes.
    ///
    /// # Errors
    /// [`Unsupported`](slotwise_core::ErrorKind::Unsupported) if the filter could name a key on a
    /// server that has no `CLIENT TRACKING`.
    pub fn subscribe(&self, filter: Filter, capacity: usize) -> Result<Subscription> {
        let (remotes, slots) = (&self.cluster.remotes, slots_of(&filter));
        let subscription = self.cluster.config.subscribe(filter, capacity);
        if remotes.are_in_use() {
            remotes.wait(remotes.announce_changes(&slots))?;
        }
        Ok(subscription)
    }
}

fn slots_of(filter: &Filter) -> SlotSet {
    filter.slot().map_or_else(SlotSet::all, SlotSet::from)
}

impl<V, C> Clone for Client<V, C> {
    fn clone(&self) -> Self {
        Self {
            cluster: self.cluster.clone(),
            routes: self.routes.clone(),
            max_wait: self.max_wait,
            writes: Mutex::default(),
            codec: Arc::clone(&self.codec),
        }
    }
}

// A panic in a user's code leaves the cluster whole.
impl<V, C> std::panic::UnwindSafe for Client<V, C> {}
impl<V, C> std::panic::RefUnwindSafe for Client<V, C> {}

impl<V, C> fmt::Debug for Client<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("max_wait", &self.max_wait)
            .field("route_stats", &self.routes.stats())
            .finish_non_exhaustive()
    }
}
