//! The RESP endpoint: a port and a thread for each node.

mod builder;
mod connection;
mod event_loop;
mod ports;
mod socket;
#[cfg(feature = "tls")]
mod tls;

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

pub use builder::EndpointBuilder;
use ports::Ports;
use slotwise_core::{Codec, Result};
use slotwise_router::NodeId;

use crate::Value;
use crate::backend::Servable;

/// Serves a `Cluster` or a `Cache` to Redis clients, on one port for each node, until dropped.
///
/// The app goes on using the same data from Rust.
#[must_use = "dropping an endpoint stops it"]
pub struct Endpoint {
    ports: Arc<Ports>,
}

impl Endpoint {
    /// Serves [`Value`]s for reading and writing, on free ports of the loopback address.
    pub fn start(data: &impl Servable<Value = Value>) -> Result<Self> {
        Self::builder().start(data)
    }

    /// Shows values of any type, on free ports of the loopback address. See
    /// [`EndpointBuilder::start_read_only`].
    pub fn start_read_only<S: Servable<Codec: Codec<S::Value>>>(data: &S) -> Result<Self> {
        Self::builder().start_read_only(data)
    }

    /// Chooses the address, the ports, the users and the limits.
    pub fn builder() -> EndpointBuilder {
        EndpointBuilder::new()
    }

    /// The address of every node, in the order in which the nodes were added.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.ports.addresses().into_iter().map(|(_, address)| address).collect()
    }

    /// The address of one node of the cluster.
    pub fn address_of(&self, node: NodeId) -> Option<SocketAddr> {
        let mut addresses = self.ports.addresses().into_iter();
        addresses.find_map(|(id, address)| (id == Some(node)).then_some(address))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.ports.stop();
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("addresses", &self.addresses()).finish_non_exhaustive()
    }
}
