//! What a node's thread remembers besides keys: its clients, what they wait for, and its settings.

mod channels;
mod clients;
mod session;
mod settings;
mod stats;
mod tracking;
mod waiting;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

pub use channels::{Channels, Kind};
pub use clients::{Client, Clients};
pub use session::{Flow, Replies, Session, Transaction, Watches};
pub use settings::{NUMBERS, Number, Settings};
use slotwise_router::NodeId;
pub use stats::{SlowCommand, Stats};
pub use tracking::{Mode as TrackingMode, Options as TrackingOptions, Tracking};
pub use waiting::{Blocked, Waiting};

use crate::acl::{self, Users};
use crate::backend::Backend;
use crate::db::Refusal;
use crate::mailbox::{Mailbox, Outbox};

/// Which node listens on which port.
pub trait PortMap: Send + Sync {
    /// The port of a node, or 0 if it has been removed.
    fn port_of(&self, node: NodeId) -> slotwise_core::Result<u16>;
    fn node_at(&self, port: u16) -> Option<Arc<dyn Backend>>;
    /// The nodes that have a subscriber.
    fn audience(&self) -> Vec<(Arc<dyn Backend>, Arc<Mailbox>)>;
}

/// What all the nodes of an endpoint start from.
pub struct Setup {
    pub users: Users,
    pub acl_file: Option<PathBuf>,
    pub read_only: bool,
    /// Whether `DEL` works although it is read-only.
    pub allows_del: bool,
    /// The host that clients are sent to, and what is added to each port for them.
    pub announced: (Option<String>, i32),
    #[cfg(feature = "tls")]
    pub tls: Option<Arc<rustls::ServerConfig>>,
    #[cfg(feature = "lua")]
    pub script_limits: crate::lua::Limits,
    #[cfg(feature = "lua")]
    pub libraries: crate::lua::Libraries,
}

/// The script that a node is running.
#[cfg_attr(not(feature = "lua"), allow(dead_code))]
pub struct RunningScript {
    pub started: Instant,
    /// For a function, its name and its whole command, once it has made the node busy.
    pub function: Option<Vec<crate::value::Bytes>>,
    pub is_function: bool,
    pub has_written: bool,
    pub is_killed: bool,
}

impl RunningScript {
    /// What other clients are told meanwhile.
    pub fn refusal(&self) -> Refusal {
        let kind = if self.is_function { "FUNCTION" } else { "SCRIPT" };
        Refusal(format!("BUSY Valkey is busy running a script. You can only call {kind} KILL or SHUTDOWN NOSAVE.").into())
    }
}

/// One node, with its port.
pub struct Host {
    pub backend: Arc<dyn Backend>,
    pub mailbox: Arc<Mailbox>,
    pub ports: Box<dyn PortMap>,
    pub setup: Arc<Setup>,
    pub address: SocketAddr,
    /// It changes when the node restarts, and so may have lost keys.
    pub run_id: u128,
    pub started: Instant,
    /// When the last command ended, or the last wait for clients.
    pub now: Instant,
    /// When a client last waited for the disk, or else when the node started.
    pub saved_at: SystemTime,
    pub settings: Settings,
    pub stats: Stats,
    pub users: Users,
    pub acl_log: acl::Log,
    pub clients: Clients,
    pub channels: Channels,
    /// What has been published here, and has yet to go to the other nodes.
    pub published: Outbox,
    pub waiting: Waiting,
    pub tracking: Tracking,
    pub monitors: Vec<usize>,
    /// Until when `CLIENT PAUSE` holds, and whether it holds reads too.
    pub pause: Option<(Instant, bool)>,
    /// Set for all other clients, while a script has run for too long.
    pub busy: Option<RunningScript>,
    #[cfg(feature = "lua")]
    pub engine: Option<Box<crate::lua::Engine>>,
    is_observing: bool,
}

impl Host {
    pub fn new(
        backend: Arc<dyn Backend>,
        mailbox: Arc<Mailbox>,
        ports: Box<dyn PortMap>,
        setup: Arc<Setup>,
        address: SocketAddr,
    ) -> Self {
        let (stats, acl_log, clients, channels, published, waiting, tracking, monitors) =
            Default::default();
        Self {
            settings: Settings::new(backend.usage().max_bytes),
            users: setup.users.clone(),
            run_id: fastrand::u128(..),
            started: Instant::now(),
            now: Instant::now(),
            saved_at: SystemTime::now(),
            pause: None,
            busy: None,
            #[cfg(feature = "lua")]
            engine: None,
            is_observing: false,
            backend,
            mailbox,
            ports,
            setup,
            address,
            stats,
            acl_log,
            clients,
            channels,
            published,
            waiting,
            tracking,
            monitors,
        }
    }

    /// Lists a new client, and returns its id.
    pub fn admit(&mut self, address: SocketAddr, local: Option<SocketAddr>) -> usize {
        let session = Session::new(
            self.clients.next_id(),
            address,
            local.unwrap_or(self.address),
            &self.users,
        );
        self.stats.connections += 1;
        self.clients.add(session)
    }

    /// Ends all that a client has begun, as `RESET` does and as its leaving does.
    pub fn release(&mut self, session: &mut Session) {
        self.channels.unsubscribe_all(session);
        self.waiting.remove(session);
        self.tracking.stop(session);
        if std::mem::take(&mut session.is_monitor) {
            self.monitors.retain(|&id| id != session.id);
        }
        (session.transaction, session.watches) = Default::default();
    }

    pub fn forget(&mut self, id: usize) {
        if let Some(mut client) = self.clients.take(id) {
            self.release(&mut client.session);
        }
    }

    /// Has the store report its changes from now on: all of them, or those of the mailbox's slots.
    pub fn observe(&mut self, wants_all: bool) {
        if wants_all {
            self.mailbox.want_all(true);
        }
        if !std::mem::replace(&mut self.is_observing, true) {
            self.backend.set_observing(self.mailbox.clone(), true);
        }
    }

    /// Stops the reports that nobody needs any more, since they slow every writer down.
    pub fn observe_less(&mut self) {
        let wants_all = self.tracking.is_used() || self.settings.tuning.classes != 0;
        self.mailbox.want_all(wants_all);
        self.mailbox.has_subscribers.store(!self.channels.is_empty(), SeqCst);
        if !wants_all && !self.waiting.has_keys() && std::mem::take(&mut self.is_observing) {
            self.backend.set_observing(self.mailbox.clone(), false);
            self.mailbox.forget_slots();
        }
    }

    /// Whether `CLIENT PAUSE` holds back a command that writes, or one that does not.
    #[inline]
    pub fn is_paused(&self, writes: bool) -> bool {
        self.pause
            .is_some_and(|(until, holds_reads)| (writes || holds_reads) && Instant::now() < until)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.backend.set_observing(self.mailbox.clone(), false);
    }
}

/// The time since the Unix epoch.
pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
