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
use slotwise_core::{Error, ErrorKind, Result};

use super::{commands::Commands, failure, view::View};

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
        Ok(Link { node: self.clone(), connection: Some(connection), owed: 0 })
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

/// A borrowed connection. It is used again only if it is left with no reply owed.
pub struct Link {
    pub node: Arc<Node>,
    connection: Option<Connection>,
    owed: usize,
}

impl Link {
    /// Writes `count` packed commands. After an error, any of them may have run.
    pub fn send(&mut self, commands: &[u8], count: usize) -> Result<()> {
        self.owed += count;
        self.using(|connection| connection.send_packed_command(commands))
    }

    /// Writes the commands with these indexes, each behind ASKING if it says so.
    pub fn send_commands(
        &mut self,
        commands: &Commands,
        chosen: impl Iterator<Item = (usize, bool)>,
    ) -> Result<()> {
        let (mut bytes, mut count) = (Vec::new(), 0);
        for (index, asking) in chosen {
            commands.pack(index, asking, &mut bytes);
            count += 1 + usize::from(asking);
        }
        self.send(&bytes, count)
    }

    /// The reply to the next of those commands.
    pub fn reply(&mut self, asking: bool) -> Result<Value> {
        if asking {
            self.receive()?;
        }
        self.receive()
    }

    /// The next reply, which may be the server's refusal.
    pub fn receive(&mut self) -> Result<Value> {
        let reply = self.using(Connection::recv_response)?;
        self.owed -= 1;
        Ok(reply)
    }

    /// Waits until the node's replicas have all that was written on this connection.
    pub fn wait_for_replicas(&mut self) -> Result<()> {
        // CLUSTER SLOTS leaves out a replica that has had no write yet.
        self.send(&redis::cmd("CLUSTER").arg("NODES").get_packed_command(), 1)?;
        let view: String = failure::understand(self.receive()?).unwrap_or_default();
        let (replicas, limit) = (View::new(&view).working_replicas(), self.node.timeout / 2);
        if replicas == 0 {
            return Ok(());
        }
        let wait = redis::cmd("WAIT").arg(replicas).arg(limit.as_millis().max(1) as u64).take();
        self.send(&wait.get_packed_command(), 1)?;
        match self.receive()? {
            Value::Int(confirmed) if confirmed >= replicas as i64 => Ok(()),
            // A user who may not wait has to do without.
            Value::ServerError(refusal) if refusal.code() == "NOPERM" => Ok(()),
            _ => {
                let message =
                    format!("a replica of {} did not confirm within {limit:?}", self.node);
                Err(Error::new(ErrorKind::Unreachable, message))
            }
        }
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
        if self.owed == 0 && idle.len() < MOST_IDLE {
            idle.extend(self.connection.take().map(|connection| (connection, Instant::now())));
        }
    }
}
