//! [`Node`]: one node, addressed directly.

use std::fmt;

use slotwise_core::{Result, Slot};

use super::Request;
use crate::{
    NodeId, Role, SetSlot, ShardId, SlotMove, SlotSet, Topology,
    control::Handle,
    node::{Life, LocalNode, Mode},
    ownership, reshard,
};

/// One node of a cluster, as a Redis client sees it: it serves a request or says why not.
///
/// It follows no redirect and never waits. Once the node is removed, it is unreachable.
pub struct Node<V> {
    pub(crate) cluster: Handle<V>,
    id: NodeId,
}

impl<V: Send + Sync + 'static> Node<V> {
    pub(crate) fn new(cluster: &Handle<V>, id: NodeId) -> Self {
        Self { cluster: cluster.clone(), id }
    }

    /// Its id.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Its shard.
    pub fn shard(&self) -> ShardId {
        self.local().shard()
    }

    /// The role that it believes it has.
    pub fn role(&self) -> Role {
        if self.local().is_master() { Role::Master } else { Role::Replica }
    }

    /// Whether it runs.
    pub fn life(&self) -> Life {
        if self.is_current() { self.local().life() } else { Life::Killed }
    }

    /// How many entries it holds.
    pub fn len(&self) -> usize {
        if self.is_current() { self.local().store.len() } else { 0 }
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The cluster as this node sees it. It fails once the node has been removed.
    pub fn topology(&self) -> Result<Topology> {
        let control = self.cluster.control();
        control.members.shard_of(self.id).map(|_| control.members.topology_of(self.id))
    }

    /// A plain request.
    pub fn request(&self) -> Request<'_, V> {
        Request { node: self, mode: Mode::default() }
    }

    /// A request that follows Redis's ASKING, so that a node that is importing its slot serves it.
    pub fn asking(&self) -> Request<'_, V> {
        Request { node: self, mode: Mode::new(true, false) }
    }

    /// A request that follows Redis's READONLY, so that a replica serves it if it only reads.
    pub fn read_only(&self) -> Request<'_, V> {
        Request { node: self, mode: Mode::new(false, true) }
    }

    #[inline(always)]
    pub(crate) fn local(&self) -> &LocalNode<V> {
        self.cluster.nodes.get(self.id)
    }

    #[inline(always)]
    pub(super) fn is_current(&self) -> bool {
        self.local().id() == self.id
    }
}

/// # Redis's CLUSTER commands
///
/// These act on one node, and refuse with Redis's own messages. The calls of
/// [`Cluster`](crate::Cluster) do the same jobs more safely.
impl<V: Send + Sync + 'static> Node<V> {
    /// `CLUSTER SETSLOT`.
    pub fn set_slot(&self, slot: Slot, change: SetSlot) -> Result<()> {
        if let SetSlot::Node(_) = change {
            reshard::reclaim_expired(&self.cluster, slot);
        }
        self.cluster.operate(|control| {
            control.ownership.set_slot(
                &mut control.members,
                &mut control.replication,
                self.id,
                slot,
                change,
            )
        })
    }

    /// `CLUSTER ADDSLOTS`: takes slots that have no owner in this node's view.
    ///
    /// Keys that another shard has in them come along. Redis leaves that to `redis-cli --cluster
    /// fix`, which must move them before their owner hears of the claim and drops them.
    pub fn add_slots(&self, slots: impl Into<SlotSet>) -> Result<()> {
        for open in self.cluster.operate(|control| {
            control.ownership.add_slots(&mut control.members, self.id, &slots.into())
        })? {
            self.cluster.operate(|control| {
                // A move may outlast the node timeout, so the node must hear its peers.
                control.release_gossip(self.id);
                Ok(ownership::open(&mut control.members, &mut control.replication, open))
            })?;
            SlotMove::resume(&self.cluster, open).finish()?;
        }
        Ok(())
    }

    /// `CLUSTER DELSLOTS`: forgets who owns these slots. Other shards are not told.
    pub fn delete_slots(&self, slots: impl Into<SlotSet>) -> Result<()> {
        self.cluster.keep_time()?.operate(|control| {
            control.ownership.delete_slots(&mut control.members, self.id, &slots.into())
        })
    }

    /// `CLUSTER MEET`: greets another node of this cluster, even one that it has forgotten.
    pub fn meet(&self, other: NodeId) -> Result<()> {
        self.cluster.operate(|control| control.members.meet(self.id, other))
    }

    /// `CLUSTER FORGET`: drops a node from this one's view, and ignores gossip of it for a minute.
    pub fn forget(&self, other: NodeId) -> Result<()> {
        self.cluster.keep_time()?.operate(|control| control.members.forget(self.id, other))
    }

    /// `CLUSTER REPLICATE`: makes a replica, or an empty master, follow another master.
    pub fn replicate(&self, master: NodeId) -> Result<()>
    where
        V: Clone,
    {
        self.cluster.allow_replicas()?.operate(|control| control.replicate(self.id, master))
    }
}

impl<V> Clone for Node<V> {
    fn clone(&self) -> Self {
        Self { cluster: self.cluster.clone(), id: self.id }
    }
}

impl<V> fmt::Debug for Node<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Node").field(&self.id).finish()
    }
}
