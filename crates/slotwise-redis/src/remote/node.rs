//! One server, and the connections to it.

use std::{
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use redis::{Pipeline, RedisError, Value};
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_router::raw::remote::steady_millis;

use super::{
    clock::ServerClock, commands::Commands, connection::Connection, failure, tls::Tls, view::View,
};

const MAX_IDLE_CONNECTIONS: usize = 64;

/// A server may close an idle connection, and a write sent into it would have an unknown outcome.
/// So one that has been idle this long, or through a suspend, is tested first.
const TRUSTED_FOR_MILLIS: u64 = 500;

/// Where a server is, and how to log in to it.
#[derive(Clone)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub tls: Option<Tls>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: i64,
    pub timeout: Duration,
}

pub struct Node {
    address: Address,
    /// Each with the time of its last use.
    idle: Mutex<Vec<(Connection, u64)>>,
    has_answered: AtomicBool,
    pub clock: Mutex<ServerClock>,
}

impl Node {
    pub fn new(address: Address) -> Arc<Self> {
        let (idle, has_answered, clock) = Default::default();
        Arc::new(Self { address, idle, has_answered, clock })
    }

    pub fn address(&self) -> (&str, u16) {
        (&self.address.host, self.address.port)
    }

    /// Whether anything that speaks Redis's protocol has ever answered there.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// A node at another address, with this one's login and certificates.
    pub fn peer(&self, host: &str, port: u16) -> Arc<Self> {
        Self::new(Address { host: host.into(), port, ..self.address.clone() })
    }

    /// A connection of the caller's own. After an error, no command has been sent.
    pub fn link(self: &Arc<Self>) -> Result<Link> {
        let connection = self.idle_connection().map_or_else(|| self.connect(), Ok)?;
        Ok(Link { node: self.clone(), connection: Some(connection), owed: 0 })
    }

    fn idle_connection(&self) -> Option<Connection> {
        let (mut connection, last_used) = self.idle.lock().pop()?;
        let mut ping =
            || connection.send(b"*1\r\n$4\r\nPING\r\n").and_then(|()| connection.receive());
        if steady_millis() < last_used + TRUSTED_FOR_MILLIS || ping().is_ok() {
            return Some(connection);
        }
        self.disconnect();
        None
    }

    fn connect(&self) -> Result<Connection> {
        let Address { host, port, tls, user, password, database, timeout } = &self.address;
        let mut connection = Connection::open(host, *port, tls.as_ref(), *timeout)
            .map_err(|error| failure::of_connecting(self, &error.into()))?;
        if let Some(password) = password {
            let mut reply =
                self.greet(&mut connection, redis::pipe().cmd("AUTH").arg(user).arg(password))?;
            // Before Redis 6 there are no users.
            if failure::says(&reply, "wrong number of arguments") {
                reply = self.greet(&mut connection, redis::pipe().cmd("AUTH").arg(password))?;
            }
            if matches!(reply, Value::ServerError(_)) {
                // Its words are left out: a server that does not know AUTH quotes the password.
                let message = format!("{self} refused the user name or password");
                return Err(Error::new(ErrorKind::Denied, message));
            }
        }
        let mut greeting = redis::pipe();
        greeting.cmd("CLIENT").arg(("SETINFO", "LIB-NAME", "slotwise"));
        greeting.cmd("CLIENT").arg(("SETINFO", "LIB-VER", env!("CARGO_PKG_VERSION")));
        self.greet(&mut connection, &greeting)?;
        if *database != 0 {
            failure::accepted(
                self,
                self.greet(&mut connection, redis::pipe().cmd("SELECT").arg(database))?,
            )?;
        }
        Ok(connection)
    }

    /// Sends some of a connection's first commands, and gives the last reply.
    fn greet(&self, connection: &mut Connection, commands: &Pipeline) -> Result<Value> {
        let lost = |error| failure::of_connecting(self, &error);
        // A server that turns us away says why and closes, so its words may outlive our write.
        let (sent, mut reply) = (connection.send(&commands.get_packed_pipeline()), Value::Nil);
        for _ in 0..commands.len() {
            reply = connection.receive().map_err(lost)?;
            self.has_answered.store(true, Relaxed);
            if failure::ends_connection(&reply) {
                return failure::accepted(self, reply);
            }
        }
        sent.map(|()| reply).map_err(lost)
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
    /// Sends commands that are not routed by a key, and gives their replies and refusals.
    pub fn ask(&mut self, commands: &Pipeline) -> Result<Vec<Value>> {
        self.send(&commands.get_packed_pipeline(), commands.len())?;
        (0..commands.len()).map(|_| self.receive()).collect()
    }

    /// [`ask`](Self::ask) for one command.
    pub fn ask_one(&mut self, command: impl redis::ToRedisArgs) -> Result<Value> {
        self.send(&redis::Cmd::new().arg(command).get_packed_command(), 1)?;
        self.receive()
    }

    /// Writes the commands with these indexes, each behind ASKING if it says so.
    /// After an error, any of them may have run.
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

    /// The reply to the next of those commands, which may be the server's refusal.
    pub fn reply(&mut self, asking: bool) -> Result<Value> {
        if asking {
            self.receive()?;
        }
        self.receive()
    }

    /// Waits until the node's replicas have all that was written on this connection.
    /// Returns false if the server offers this user no way to wait.
    pub fn wait_for_replicas(&mut self) -> Result<bool> {
        // CLUSTER SLOTS leaves out a replica that has had no write yet.
        let view = self.ask_one(("CLUSTER", "NODES"))?;
        if failure::is_forbidden(&view) {
            return Ok(false);
        }
        let view: String = failure::understand(failure::accepted(&self.node, view)?)?;
        let (replicas, limit) =
            (View::new(&view).working_replicas(), self.node.address.timeout / 2);
        if replicas == 0 {
            return Ok(true);
        }
        let reply = self.ask_one(("WAIT", replicas, limit.as_millis().max(1) as u64))?;
        if failure::is_forbidden(&reply) {
            return Ok(false);
        }
        if failure::understand::<usize>(failure::accepted(&self.node, reply)?)? < replicas {
            let message = format!("a replica of {} did not confirm within {limit:?}", self.node);
            return Err(Error::new(ErrorKind::Unreachable, message));
        }
        Ok(true)
    }

    fn send(&mut self, commands: &[u8], count: usize) -> Result<()> {
        self.owed += count;
        let Err(error) = self.connection().send(commands) else { return Ok(()) };
        // A server stops reading at a value that is too big for it. Its last reply says so.
        let replies = if error.is_timeout() { 0 } else { count };
        match (0..replies).find_map(|_| self.receive().err()) {
            Some(cause) if cause.kind() == ErrorKind::TooLarge => Err(cause),
            _ => {
                // The connection must not go back to the pool.
                self.owed += 1;
                Err(self.lost(&error))
            }
        }
    }

    fn receive(&mut self) -> Result<Value> {
        let reply = self.connection().receive().map_err(|error| self.lost(&error))?;
        if failure::ends_connection(&reply) {
            return failure::accepted(&self.node, reply);
        }
        self.owed -= 1;
        Ok(reply)
    }

    fn connection(&mut self) -> &mut Connection {
        self.connection.as_mut().expect("held until the drop")
    }

    fn lost(&self, error: &RedisError) -> Error {
        self.node.disconnect();
        failure::of_connection(&self.node, error)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut idle = self.node.idle.lock();
        if self.owed == 0 && idle.len() < MAX_IDLE_CONNECTIONS {
            idle.extend(self.connection.take().map(|connection| (connection, steady_millis())));
        }
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt(f)
    }
}
