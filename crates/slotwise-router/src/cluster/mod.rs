//! [`Cluster`]: the operator's handle.

mod builder;
mod faults;
mod folder;
mod node;
mod remotes;
mod replicas;
mod request;
mod scaling;
mod time;

use std::{fmt, sync::Arc};

pub use builder::ClusterBuilder;
pub use node::Node;
pub use request::Request;
use slotwise_core::{Bincode, Bounds, Result, Slot};

use crate::{Client, KeyUsage, NodeId, ShardId, SlotUsage, Topology, control::Handle, usage};

/// Redis Cluster inside one process: shards with their own budgets, slots that move while in use,
/// and replicas that take over from a failed master.
///
/// This handle changes and inspects the cluster; a [`Client`] uses it as a cache. Clones share the
/// cluster, which ends, with its thread if it has one, when its last handle of any kind is dropped.
///
/// Unless a fault has been injected, a call that changes the cluster returns once every node agrees.
///
/// A value's `Clone` and `Drop` also run during moves and on replicas. There they may use a
/// [`Client`], but a call of this handle **panics**.
pub struct Cluster<V, C = Bincode> {
    pub(crate) handle: Handle<V>,
    pub(crate) codec: Arc<C>,
}

impl<V: Send + Sync + 'static> Cluster<V> {
    /// Starts configuring a cluster.
    #[must_use]
    pub fn builder() -> ClusterBuilder<V> {
        ClusterBuilder::default()
    }
}

impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// A new client, with a slot map of its own. To share a map, clone a client.
    pub fn client(&self) -> Client<V, C> {
        Client::new(self.handle.clone(), Arc::clone(&self.codec))
    }

    /// The local shards, in the order in which they were added.
    pub fn shards(&self) -> Vec<ShardId> {
        self.handle.control().members.shards()
    }

    /// The nodes, dead ones included, in the order in which they were added.
    pub fn nodes(&self) -> Vec<Node<V>> {
        let nodes = self.handle.control().members.nodes();
        nodes.into_iter().map(|id| Node::new(&self.handle, id)).collect()
    }

    /// The node with this id.
    pub fn node(&self, id: NodeId) -> Result<Node<V>> {
        self.handle.control().members.shard_of(id).map(|_| Node::new(&self.handle, id))
    }

    /// A shard's master: the node elected last, even if it is dead or not all have heard of it.
    pub fn master_of(&self, shard: ShardId) -> Result<Node<V>> {
        self.handle.control().members.master_of(shard).map(|id| Node::new(&self.handle, id))
    }

    /// A shard's other nodes.
    pub fn replicas_of(&self, shard: ShardId) -> Result<Vec<Node<V>>> {
        let control = self.handle.control();
        let master = control.members.master_of(shard)?;
        let replicas = control.members.nodes_of(shard).into_iter().filter(|&node| node != master);
        Ok(replicas.map(|id| Node::new(&self.handle, id)).collect())
    }

    /// The shard that owns a slot.
    pub fn owner_of(&self, slot: Slot) -> Option<ShardId> {
        self.handle.control().owner_of(slot)
    }

    /// The cluster as its best informed node sees it, with each node's true offset.
    pub fn topology(&self) -> Topology {
        let control = self.handle.control();
        let viewer = self.handle.nodes.best_informed().expect("a cluster has a node");
        control.members.topology_of(viewer.id())
    }
}

/// # Budgets and load
impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// The most that a shard may hold.
    pub fn bounds(&self, shard: ShardId) -> Result<Bounds> {
        Ok(self.master_of(shard)?.local().store.bounds())
    }

    /// Sets or lifts one shard's bound on entries, and evicts until it holds.
    pub fn set_max_entries(&self, shard: ShardId, entries: impl Into<Option<usize>>) -> Result<()> {
        let entries = entries.into();
        self.set_bounds(shard, |bounds| bounds.entries = entries)
    }

    /// Sets or lifts one shard's bound on bytes, and evicts until it holds.
    pub fn set_max_bytes(&self, shard: ShardId, bytes: impl Into<Option<usize>>) -> Result<()> {
        let bytes = bytes.into();
        self.set_bounds(shard, |bounds| bounds.bytes = bytes)
    }

    /// The keys, bytes and traffic of every slot that has any, in order.
    pub fn slot_usage(&self) -> Vec<SlotUsage> {
        usage::slot_usage(&self.handle)
    }

    /// The slots with the most requests, the hottest first.
    pub fn hottest_slots(&self, count: usize) -> Vec<SlotUsage> {
        let mut slots = self.slot_usage();
        slots.retain(|usage| usage.requests > 0);
        slots.sort_by_key(|usage| std::cmp::Reverse(usage.requests));
        slots.truncate(count);
        slots
    }

    /// The keys with the most requests, the hottest first. It is an estimate from samples, which
    /// finds keys that take a thousandth of the traffic or more and have at most 1 KiB.
    pub fn hottest_keys(&self, count: usize) -> Vec<KeyUsage> {
        usage::hottest_keys(&self.handle, count)
    }

    /// The entries that are charged the most bytes, the biggest first. It visits every entry.
    pub fn biggest_keys(&self, count: usize) -> Vec<KeyUsage> {
        usage::biggest_keys(&self.handle, count)
    }

    /// Starts counting traffic afresh.
    pub fn reset_traffic(&self) {
        self.handle.traffic.reset();
    }

    fn set_bounds(&self, shard: ShardId, change: impl Fn(&mut Bounds)) -> Result<()> {
        // Evicting calls the listener, so the control plane is not held meanwhile.
        let mut nodes = self.replicas_of(shard)?;
        nodes.push(self.master_of(shard)?);
        nodes.iter().for_each(|node| node.local().store.set_bounds(&change));
        Ok(())
    }
}

impl<V, C> Clone for Cluster<V, C> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), codec: Arc::clone(&self.codec) }
    }
}

// A panic in a user's code leaves the cluster whole.
impl<V, C> std::panic::UnwindSafe for Cluster<V, C> {}
impl<V, C> std::panic::RefUnwindSafe for Cluster<V, C> {}

impl<V, C> fmt::Debug for Cluster<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster").field("settings", &self.handle.settings).finish_non_exhaustive()
    }
}
