//! What the other slotwise crates need of this one. None of it is promised to apps.

use std::{sync::Arc, time::Duration};

use slotwise_core::{
    Result, Slot,
    raw::{Store, folder::LockedFolder},
};

use crate::{
    Cluster, Failover, Node, NodeId, OpenSlot, Request, ShardId, SlotSet,
    node::SlotState,
    nodes_file::NodesFile,
    reshard::{self, OnConflict, Selection},
};
pub use crate::{
    backlog::BacklogPosition,
    node::{Mode, Write},
    remote::protocol as remote,
    slots::even_ranges,
};

/// A request to one node in any mode. It is a `Keyspace`, whose error is a `Refusal`.
#[inline(always)]
pub fn request<V>(node: &Node<V>, mode: Mode) -> Request<'_, V> {
    Request { node, mode }
}

/// A node's store. Writing to it directly skips the node's checks, but not its backlog.
pub fn store<V: Send + Sync + 'static>(node: &Node<V>) -> &Arc<Store<V>> {
    &node.local().store
}

/// The number of a shard.
pub fn shard_number(shard: ShardId) -> u64 {
    shard.0.into()
}

/// A cluster's codec.
pub fn codec<V, C>(cluster: &Cluster<V, C>) -> &Arc<C> {
    &cluster.codec
}

/// The config epoch of a shard's master, as far as a node knows.
pub fn config_epoch<V: Send + Sync + 'static>(node: &Node<V>, shard: ShardId) -> u64 {
    node.local()
        .view
        .lock()
        .gossip
        .layout()
        .master_epoch(shard)
        .map_or(0, |master_epoch| master_epoch.epoch)
}

/// Whether a node is a master that is up and not handing over.
pub fn is_serving<V: Send + Sync + 'static>(node: &Node<V>) -> bool {
    node.local().is_serving()
}

/// Whether a slot is migrating from a node, or being imported by it. It takes no lock.
pub fn is_open<V: Send + Sync + 'static>(node: &Node<V>, slot: Slot) -> bool {
    matches!(node.local().last_state_of(slot), SlotState::MIGRATING | SlotState::IMPORTING)
}

/// Whether a node has left its cluster for good.
pub fn is_removed<V: Send + Sync + 'static>(node: &Node<V>) -> bool {
    node.local().view.lock().is_removed || node.local().id() != node.id()
}

/// Whether a node has had its shard's data since it last started.
pub fn has_data<V: Send + Sync + 'static>(node: &Node<V>) -> bool {
    node.local().view.lock().gossip.has_data()
}

/// Stands for every write that a node has taken so far. It takes no lock.
#[inline]
pub fn last_write<V: Send + Sync + 'static>(node: &Node<V>) -> Write {
    node.local().last_write()
}

/// How many replicas have acknowledged a write, after letting them catch up. It does not wait.
pub fn replicas_with<V: Send + Sync + 'static>(node: &Node<V>, write: Write) -> usize {
    let mut control = node.cluster.control();
    control.settle();
    control.replication.status_of(&control.members, write).replicas().unwrap_or(0)
}

/// Has the next acknowledgement that a node gets from a replica wake `waker`, which must not block.
pub fn wake_on_ack<V: Send + Sync + 'static>(node: &Node<V>, waker: &std::task::Waker) {
    let mut wakers = node.local().ack_wakers.lock();
    wakers.retain(|other| !other.will_wake(waker));
    wakers.push(waker.clone());
}

/// A number that changes whenever a node may have stopped serving a slot. It takes no lock.
pub fn serving_version<V: Send + Sync + 'static>(node: &Node<V>) -> u64 {
    node.local().serving_version()
}

/// Whether a node's shard owns a slot. It takes no lock.
pub fn has_slot<V: Send + Sync + 'static>(node: &Node<V>, slot: Slot) -> bool {
    matches!(
        node.local().last_state_of(slot),
        SlotState::OWNED | SlotState::MIGRATING | SlotState::LEAVING
    )
}

/// Whether the bus carries messages between two nodes.
pub fn reaches<V: Send + Sync + 'static>(node: &Node<V>, other: NodeId) -> bool {
    node.cluster.control().members.bus.connects(node.id(), other)
}

/// Keeps gossip from a node until the guard is dropped, as Redis does while it runs a transaction.
/// An ADDSLOTS that has keys to move ends that early.
pub fn hold_gossip<V: Send + Sync + 'static>(node: &Node<V>) -> impl Drop + use<V> {
    struct Hold<V: Send + Sync + 'static>(Node<V>);
    impl<V: Send + Sync + 'static> Drop for Hold<V> {
        fn drop(&mut self) {
            self.0.cluster.control().release_gossip(self.0.id());
        }
    }
    node.cluster.control().members.held_gossip.entry(node.id()).or_default();
    Hold(node.clone())
}

/// Redis's SHUTDOWN: [`Cluster::kill`], for one who holds only the node.
pub fn kill<V: Send + Sync + 'static>(node: &Node<V>) -> Result<()> {
    node.cluster.inject(|control| control.kill(node.id()))
}

/// [`Cluster::sync`], for one who holds only a node.
pub fn sync<V: Send + Sync + 'static>(node: &Node<V>) -> Result<()> {
    node.cluster.sync()
}

/// What a cluster's folder says of it.
#[derive(Debug)]
pub struct SavedShape {
    /// How many replicas each local shard has.
    pub replicas: Vec<usize>,
    /// The slots that are on servers. What the log has of them is out of date.
    pub remote_slots: SlotSet,
}

/// The shape of the cluster in a folder, if it holds one.
pub fn saved_shape(folder: &LockedFolder) -> Result<Option<SavedShape>> {
    Ok(NodesFile::read(folder)?.map(|file| {
        let (local, remote): (Vec<_>, _) = file.shards.iter().partition(|it| it.master.is_some());
        let nodes = |shard| file.nodes.iter().filter(|node| node.1 == shard).count();
        SavedShape {
            replicas: local.iter().map(|shard| nodes(shard.id) - 1).collect(),
            remote_slots: remote.iter().fold(SlotSet::default(), |all, it| all.union(&it.slots)),
        }
    }))
}

/// The node timeout of a node's cluster.
pub fn node_timeout<V>(node: &Node<V>) -> Duration {
    Duration::from_millis(node.cluster.settings.rules.node_timeout)
}

/// Redis's `CLUSTER FAILOVER`, which returns before the failover is known to have succeeded.
pub fn start_failover<V: Send + Sync + 'static>(node: &Node<V>, mode: Failover) -> Result<()> {
    node.cluster.operate(|control| control.members.start_failover(node.id(), mode))
}

/// Redis's MIGRATE of some keys of one slot, between two masters. Returns how many there were.
///
/// Without `replace`, a key that the target has stays, the others go, and the error is `KeyExists`.
/// The caller checks that the source and the target would serve the request.
pub fn migrate<V: Send + Sync + 'static>(
    source: &Node<V>,
    target: NodeId,
    slot: Slot,
    keys: &[&[u8]],
    replace: bool,
) -> Result<usize> {
    let to = source.cluster.control().members.shard_of(target)?;
    let on_conflict = if replace { OnConflict::Replace } else { OnConflict::Fail };
    let ends = OpenSlot { slot, from: source.shard(), to };
    reshard::move_keys(&source.cluster, ends, Selection::Named(keys), on_conflict, |_| Ok(()))
}
