//! The state of one connection.

use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use indexmap::IndexSet;
use slotwise_router::raw::Write;

use super::{Blocked, tracking};
use crate::acl::{DEFAULT, User, Users};
use crate::backend::Watch;
use crate::value::Bytes;

pub struct Session {
    pub id: usize,
    pub address: SocketAddr,
    /// The address at which the client reached this node.
    pub local: SocketAddr,
    pub since: Instant,
    pub name: String,
    pub library: String,
    pub library_version: String,
    pub last_command: &'static str,
    pub active_at: Instant,
    pub commands: u64,
    pub flow: Flow,
    pub replies: Replies,
    pub user: Arc<User>,
    pub authenticated: bool,
    /// `ASKING` was the last command.
    pub asking: bool,
    /// `READONLY` is in force.
    pub reads_replicas: bool,
    pub transaction: Option<Transaction>,
    /// `EXEC` or a script is running, so nothing may wait.
    pub executing: bool,
    pub is_in_script: bool,
    /// What `TIME` has told the running script.
    pub script_time: Option<std::time::Duration>,
    pub watches: Watches,
    /// How far the node's log had come after this client's last write.
    pub written: Option<Write>,
    pub blocked: Option<Box<Blocked>>,
    /// Its channels, patterns and shard channels, and the bytes of their names.
    pub subscriptions: [IndexSet<Bytes>; 3],
    pub subscription_bytes: usize,
    pub tracking: Option<Box<tracking::Options>>,
    pub is_monitor: bool,
    /// What `SYNC` has yet to send.
    pub download: Option<File>,
}

/// What the connection does after a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Go,
    /// The command had no effect and no reply. Run it again in a moment.
    Retry,
    /// The command waits, and the client's further ones wait behind it.
    Blocked,
    /// Send what is pending, and hang up.
    Close,
    /// Hang up at once.
    Drop,
}

/// What `CLIENT REPLY` has chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replies {
    On,
    Off,
    SkipNext,
}

/// The commands queued since `MULTI`.
#[derive(Default)]
pub struct Transaction {
    pub queue: Vec<Box<[Bytes]>>,
    pub bytes: usize,
    /// A command was refused, so `EXEC` will run none.
    pub spoiled: bool,
    /// The flags of all the commands.
    pub flags: u64,
}

/// The keys that a client watches.
#[derive(Default)]
pub struct Watches {
    pub by_key: HashMap<Box<[u8]>, Watch>,
    pub bytes: usize,
}

impl Session {
    pub fn new(id: usize, address: SocketAddr, local: SocketAddr, users: &Users) -> Self {
        let (user, now) = (users[DEFAULT].clone(), Instant::now());
        let [name, library, library_version] = Default::default();
        let [asking, reads_replicas, executing, is_in_script, is_monitor] = [false; 5];
        let (transaction, watches, written, blocked, subscriptions, tracking, download) =
            Default::default();
        Self {
            since: now,
            active_at: now,
            last_command: "NULL",
            commands: 0,
            script_time: None,
            flow: Flow::Go,
            replies: Replies::On,
            authenticated: user.is_enabled && user.needs_no_password,
            subscription_bytes: 0,
            id,
            address,
            local,
            name,
            library,
            library_version,
            user,
            asking,
            reads_replicas,
            transaction,
            executing,
            is_in_script,
            watches,
            written,
            blocked,
            subscriptions,
            tracking,
            is_monitor,
            download,
        }
    }

    #[inline]
    pub fn is_subscribed(&self) -> bool {
        self.subscription_bytes > 0
    }
}
