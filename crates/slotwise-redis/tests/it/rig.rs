//! A served cluster, and ways to reach its nodes.

use std::net::SocketAddr;
use std::time::Duration;

use slotwise_core::Slot;
use slotwise_redis::{Endpoint, Value};
use slotwise_router::{Cluster, ClusterBuilder, NodeId};

use crate::wire::Wire;

pub struct Rig {
    pub endpoint: Endpoint,
    pub cluster: Cluster<Value>,
}

impl Rig {
    pub fn new(shards: usize, replicas: usize) -> Self {
        let builder = Cluster::builder().node_timeout(Duration::from_secs(1));
        Self::of(builder.shards(shards).replicas(replicas))
    }

    pub fn of(builder: ClusterBuilder<Value>) -> Self {
        let cluster = builder.build().unwrap();
        Self { endpoint: Endpoint::start(&cluster).unwrap(), cluster }
    }

    pub fn master_of(&self, key: &str) -> NodeId {
        self.cluster.topology().owner(Slot::of(key)).unwrap().master.unwrap()
    }

    pub fn replica_of(&self, key: &str) -> NodeId {
        self.cluster.topology().owner(Slot::of(key)).unwrap().replicas[0]
    }

    pub fn address(&self, node: NodeId) -> SocketAddr {
        self.endpoint.address_of(node).unwrap()
    }

    pub fn connect(&self, node: NodeId) -> Wire {
        Wire::to(self.address(node))
    }

    /// A connection to the master that serves `key`.
    pub fn at(&self, key: &str) -> Wire {
        self.connect(self.master_of(key))
    }
}
