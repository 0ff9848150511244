//! What can be asked of a node of a cluster, whatever the type of its values.

use std::time::Duration;

use slotwise_core::Result;
use slotwise_router::raw::{self, Write};
use slotwise_router::{Node, NodeId, Role, Topology};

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
}
