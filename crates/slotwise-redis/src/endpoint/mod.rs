//! The RESP endpoint: a port and a thread for each node.

mod connection;
mod event_loop;
mod ports;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use ports::Ports;
use slotwise_core::{Codec, Error, ErrorKind, Result};
use slotwise_router::NodeId;

use crate::Value;
use crate::backend::{self, Nodes, Servable};

/// Serves a `Cluster` or a `Cache` to Redis clients, on one port for each node, until dropped.
///
/// The app goes on using the same data from Rust.
#[must_use = "dropping an endpoint stops it"]
pub struct Endpoint {
    ports: Arc<Ports>,
}

/// Where an [`Endpoint`] listens, and for whom.
#[derive(Clone)]
#[must_use]
pub struct EndpointBuilder {
    ip: IpAddr,
    port: u16,
    password: Option<String>,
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

    /// Chooses the address, the ports and the password.
    pub fn builder() -> EndpointBuilder {
        EndpointBuilder { ip: Ipv4Addr::LOCALHOST.into(), port: 0, password: None }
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

impl EndpointBuilder {
    /// The address to listen on, instead of `127.0.0.1`. Any but loopback needs a password.
    pub fn bind(mut self, ip: impl Into<IpAddr>) -> Self {
        self.ip = ip.into();
        self
    }

    /// Puts the nodes on consecutive ports from this one, instead of on free ports, which 0 also
    /// asks for. Nodes that join later get free ports.
    pub fn port(mut self, first: u16) -> Self {
        self.port = first;
        self
    }

    /// Has clients give this password with `AUTH` or `HELLO`. It crosses the network in the clear.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Serves [`Value`]s for reading and writing. Every port is bound before any answers.
    ///
    /// # Errors
    ///
    /// A port is in use, the password is empty, or the address needs a password.
    pub fn start(self, data: &impl Servable<Value = Value>) -> Result<Endpoint> {
        self.open(backend::of_values(data), false)
    }

    /// Shows values of any type as their codec encodes them: what `GET` gives here, a real server
    /// would give after restoring the key's payload. Whatever would change the data or the cluster
    /// is refused.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub fn start_read_only<S: Servable<Codec: Codec<S::Value>>>(
        self,
        data: &S,
    ) -> Result<Endpoint> {
        self.open(backend::through_codec(data), true)
    }

    fn open(self, nodes: Nodes, read_only: bool) -> Result<Endpoint> {
        let Self { ip, port, password } = self;
        let refuse = |message: String| Err(Error::new(ErrorKind::InvalidArgument, message));
        match password.as_deref() {
            Some("") => return refuse("the password is empty".into()),
            None if !ip.to_canonical().is_loopback() => {
                return refuse(format!(
                    "other machines can reach {ip}: set a password to listen on it"
                ));
            }
            _ => {}
        }
        let endpoint = Endpoint { ports: Ports::new(nodes, ip, password, read_only) };
        endpoint.ports.open(port)?;
        Ok(endpoint)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("addresses", &self.addresses()).finish_non_exhaustive()
    }
}

impl fmt::Debug for EndpointBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut builder = f.debug_struct("EndpointBuilder");
        builder.field("ip", &self.ip).field("port", &self.port).finish_non_exhaustive()
    }
}
