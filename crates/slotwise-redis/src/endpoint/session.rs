//! What a node remembers about its clients.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use slotwise_router::raw::Write;

use super::{Backend, Site};
use crate::command::{Transaction, Watches};

/// What a command without a locked slot works on.
pub struct Context<'a> {
    pub session: &'a mut Session,
    pub host: &'a mut Host,
}

/// One node, with its port.
pub struct Host {
    pub backend: Arc<dyn Backend>,
    pub site: Arc<Site>,
    pub address: SocketAddr,
    pub started: Instant,
    /// By id.
    pub clients: BTreeMap<usize, Client>,
    pub connections_received: usize,
    pub commands_processed: u64,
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
    pub fn new(backend: Arc<dyn Backend>, site: Arc<Site>, address: SocketAddr) -> Self {
        let (clients, connections_received, commands_processed) = Default::default();
        let started = Instant::now();
        Self { backend, site, address, started, clients, connections_received, commands_processed }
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
            authenticated: host.site.password.is_none(),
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
