//! What can be asked of a node of a cluster, whatever the type of its values.

use std::task::Waker;
use std::time::Duration;

use slotwise_core::{Result, Slot};
use slotwise_router::raw::{self, Write};
use slotwise_router::{Node, NodeId, Role, ShardId, Topology};

#[cfg_attr(not(feature = "lua"), allow(dead_code, reason = "for scripts"))]
pub trait Member {
    fn id(&self) -> NodeId;
    fn role(&self) -> Role;
    fn is_removed(&self) -> bool;
    fn topology(&self) -> Result<Topology>;
    fn node_timeout(&self) -> Duration;
    /// Puts the cluster's writes and its layout on the disk.
    fn sync(&self) -> Result<()>;
    /// Stands for every write that it has taken so far.
    fn last_write(&self) -> Write;
    /// How many replicas have acknowledged a write.
    fn replicas_with(&self, write: Write) -> usize;
    /// Has a replica's next acknowledgement wake `waker`.
    fn wake_on_ack(&self, waker: &Waker);
    fn shard(&self) -> ShardId;
    /// It changes whenever the node may have stopped serving a slot.
    fn serving_version(&self) -> u64;
    fn has_slot(&self, slot: Slot) -> bool;
    /// Whether a slot is half moved, from here or to here.
    fn is_open(&self, slot: Slot) -> bool;
    fn reaches(&self, other: NodeId) -> bool;
}

impl<V: Send + Sync + 'static> Member for Node<V> {
    fn id(&self) -> NodeId {
        Node::id(self)
    }

    fn role(&self) -> Role {
        Node::role(self)
    }

    fn is_removed(&self) -> bool {
        raw::is_removed(self)
    }

    fn topology(&self) -> Result<Topology> {
        Node::topology(self)
    }

    fn node_timeout(&self) -> Duration {
        raw::node_timeout(self)
    }

    fn sync(&self) -> Result<()> {
        raw::sync(self)
    }

    fn last_write(&self) -> Write {
        raw::last_write(self)
    }

    fn replicas_with(&self, write: Write) -> usize {
        raw::replicas_with(self, write)
    }

    fn wake_on_ack(&self, waker: &Waker) {
        raw::wake_on_ack(self, waker);
    }

    fn shard(&self) -> ShardId {
        Node::shard(self)
    }

    fn serving_version(&self) -> u64 {
        raw::serving_version(self)
    }

    fn has_slot(&self, slot: Slot) -> bool {
        raw::has_slot(self, slot)
    }

    fn is_open(&self, slot: Slot) -> bool {
        raw::is_open(self, slot)
    }

    fn reaches(&self, other: NodeId) -> bool {
        raw::reaches(self, other)
    }
}
