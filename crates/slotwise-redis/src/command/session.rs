//! What a node remembers about its clients.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use slotwise_router::{NodeId, raw::Write};

use super::transaction::{Transaction, Watches};
use crate::backend::Backend;

/// Which node listens on which port.
pub trait PortMap: Send + Sync {
    /// The port of a node, or 0 if it has been removed.
    fn port_of(&self, node: NodeId) -> slotwise_core::Result<u16>;
    fn node_at(&self, port: u16) -> Option<Arc<dyn Backend>>;
}

/// What a command without a locked slot works on.
pub struct Context<'a> {
    pub session: &'a mut Session,
    pub host: &'a mut Host,
}

/// One node, with its port.
pub struct Host {
    pub backend: Arc<dyn Backend>,
    pub ports: Box<dyn PortMap>,
    pub password: Option<String>,
    pub read_only: bool,
    pub address: SocketAddr,
    pub started: Instant,
    /// When a client last waited for the disk, or else when the node started.
    pub saved_at: SystemTime,
    /// By id.
    pub clients: BTreeMap<usize, Client>,
    pub connections_received: usize,
    pub commands_processed: u64,
    /// How many clients are in `WAIT`, or wait for a paused node.
    pub blocked_clients: usize,
}

/// What other clients can see of a client.
pub struct Client {
    pub address: SocketAddr,
    pub since: Instant,
    pub name: String,
    pub library: String,
    pub library_version: String,
}

/// The state of one connection.
pub struct Session {
    pub id: usize,
    /// The address at which the client reached this node.
    pub local: SocketAddr,
    pub flow: Flow,
    pub authenticated: bool,
    /// `ASKING` was the last command.
    pub asking: bool,
    /// `READONLY` is in force.
    pub reads_replicas: bool,
    pub transaction: Option<Transaction>,
    /// `EXEC` is running, so nothing may wait.
    pub executing: bool,
    pub watches: Watches,
    /// How far the node's log had come after this client's last write.
    pub written: Option<Write>,
    /// When the `WAIT` in progress began.
    pub waiting_since: Option<Instant>,
}

/// What the connection does after a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Go,
    /// The command had no effect and no reply. Run it again in a moment.
    Retry,
    /// Send what is pending, and hang up.
    Close,
}

impl Host {
    /// A host that takes writes from anyone.
    pub fn new(backend: Arc<dyn Backend>, ports: Box<dyn PortMap>, address: SocketAddr) -> Self {
        Self {
            backend,
            ports,
            address,
            password: None,
            read_only: false,
            started: Instant::now(),
            saved_at: SystemTime::now(),
            clients: BTreeMap::new(),
            connections_received: 0,
            commands_processed: 0,
            blocked_clients: 0,
        }
    }
}

impl Session {
    pub fn open(host: &mut Host, address: SocketAddr, local: Option<SocketAddr>) -> Self {
        host.connections_received += 1;
        let id = host.connections_received;
        let (name, library, library_version) = Default::default();
        let client = Client { address, since: Instant::now(), name, library, library_version };
        host.clients.insert(id, client);
        Self {
            id,
            local: local.unwrap_or(host.address),
            flow: Flow::Go,
            authenticated: host.password.is_none(),
            asking: false,
            reads_replicas: false,
            transaction: None,
            executing: false,
            watches: Watches::default(),
            written: None,
            waiting_since: None,
        }
    }
}
