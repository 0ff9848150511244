//! One server, and the connections to it.

use std::{
    fmt, mem,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use redis::{
    Client, Connection, ConnectionAddr, ConnectionInfo, ConnectionLike, RedisResult, Value,
};
use slotwise_core::Result;

use super::failure;

const MOST_IDLE: usize = 64;

/// A server may close an idle connection, and a write sent into it would have an unknown outcome.
/// So one that has rested this long is tested first.
const TRUSTED_FOR: Duration = Duration::from_millis(500);

pub struct Node {
    info: ConnectionInfo,
    timeout: Duration,
    idle: Mutex<Vec<(Connection, Instant)>>,
}

impl Node {
    pub fn new(info: ConnectionInfo, timeout: Duration) -> Arc<Self> {
        Arc::new(Self { info, timeout, idle: Mutex::default() })
    }

    pub fn address(&self) -> (&str, u16) {
        match self.info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                (host, *port)
            }
            _ => unreachable!("only TCP URLs are accepted"),
        }
    }

    /// A node at another address, with this one's login and certificates.
    pub fn peer(&self, peer_host: &str, peer_port: u16) -> Arc<Self> {
        let mut address = self.info.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = (peer_host.into(), peer_port);
        }
        Self::new(self.info.clone().set_addr(address), self.timeout)
    }

    /// A connection of the caller's own. After an error, no command has been sent.
    pub fn link(self: &Arc<Self>) -> Result<Link> {
        let connection = match self.rested_connection() {
            Some(connection) => connection,
            None => self.connect().map_err(|error| failure::of_connecting(self, &error))?,
        };
        Ok(Link { node: self.clone(), connection: Some(connection), owed: 0, watching: false })
    }

    fn rested_connection(&self) -> Option<Connection> {
        let (mut connection, since) = self.idle.lock().pop()?;
        if since.elapsed() < TRUSTED_FOR || connection.req_command(&redis::cmd("PING")).is_ok() {
            return Some(connection);
        }
        self.disconnect();
        None
    }

    fn connect(&self) -> RedisResult<Connection> {
        let connection =
            Client::open(self.info.clone())?.get_connection_with_timeout(self.timeout)?;
        connection.set_read_timeout(Some(self.timeout))?;
        connection.set_write_timeout(Some(self.timeout))?;
        Ok(connection)
    }

    /// Closes the idle connections: when one has failed, the others are no better.
    pub fn disconnect(&self) {
        let _closed_outside_the_lock = mem::take(&mut *self.idle.lock());
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = self.address();
        write!(f, "{}:{port}", host.escape_debug())
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A borrowed connection. It is used again only if it is left with no reply owed and no watch.
pub struct Link {
    pub node: Arc<Node>,
    connection: Option<Connection>,
    owed: usize,
    pub watching: bool,
}

impl Link {
    /// Writes `count` packed commands. After an error, any of them may have run.
    pub fn send(&mut self, commands: &[u8], count: usize) -> Result<()> {
        self.owed += count;
        self.using(|connection| connection.send_packed_command(commands))
    }

    /// The next reply, which may be the server's refusal.
    pub fn receive(&mut self) -> Result<Value> {
        let reply = self.using(Connection::recv_response)?;
        self.owed -= 1;
        Ok(reply)
    }

    fn using<T>(&mut self, call: impl FnOnce(&mut Connection) -> RedisResult<T>) -> Result<T> {
        call(self.connection.as_mut().expect("held until the drop")).map_err(|error| {
            self.node.disconnect();
            failure::of_connection(&self.node, &error)
        })
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut idle = self.node.idle.lock();
        if self.owed == 0 && !self.watching && idle.len() < MOST_IDLE {
            idle.extend(self.connection.take().map(|connection| (connection, Instant::now())));
        }
    }
}
