//! The thread that serves one node's port. Like a Redis server, it runs one command at a time.

use std::io::{ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use slotwise_router::Life;

use super::connection::{Connection, Next};
use super::socket::Socket;
use crate::backend::{Backend, Member};
use crate::command::{Node, Sockets, Upkeep};
use crate::host::{Host, Number};
use crate::limits;

pub const LISTENER: Token = Token(usize::MAX);
pub const MAILBOX: Token = Token(usize::MAX - 1);

/// How soon to look again at a pause, whose end has no event.
const TICK: Duration = Duration::from_millis(1);
const UPKEEP_INTERVAL: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 64 << 10;

pub struct EventLoop {
    poll: Poll,
    listener: TcpListener,
    events: Events,
    /// By the id of the client, which is also its token. The one that is being served is taken out.
    connections: HashMap<usize, Box<Connection>>,
    /// The connections that need to be served.
    due: Vec<usize>,
    /// Whether one of those can go on at once.
    is_hurried: bool,
    /// Whether the running script has let others be served, and so missed its own socket's events.
    has_served_others: bool,
    /// The clients that may not have logged in yet.
    newcomers: Vec<usize>,
    /// Whether clients may be waiting to be accepted.
    may_accept: bool,
    /// A descriptor to give up when the process has no other, so that a client can be told so.
    spare_descriptor: Option<Poll>,
    buffer: Vec<u8>,
}

impl EventLoop {
    /// `poll` must have the listener as [`LISTENER`], and the mailbox's waker as [`MAILBOX`].
    pub fn new(poll: Poll, listener: TcpListener) -> Self {
        let (connections, due, is_hurried, has_served_others, newcomers, may_accept, buffer) =
            Default::default();
        let (events, spare_descriptor) = (Events::with_capacity(1024), Poll::new().ok());
        Self {
            poll,
            listener,
            events,
            connections,
            due,
            is_hurried,
            has_served_others,
            newcomers,
            may_accept,
            spare_descriptor,
            buffer,
        }
    }

    /// Serves until it is stopped, or its node is removed.
    pub fn run(mut self, mut host: Host) {
        host.mailbox.claim();
        let (backend, mut upkeep) = (Arc::clone(&host.backend), Upkeep::default());
        let (mut timeout, mut next_upkeep) = (Duration::ZERO, Instant::now());
        while !host.mailbox.is_stopped() {
            self.wait(timeout);
            host.now = Instant::now();
            match backend.life() {
                Life::Running => self.round(&mut host, &*backend),
                Life::Killed if backend.member().is_some_and(Member::is_removed) => return,
                _ => self.is_hurried = false,
            }
            self.accept(&mut host);
            if backend.life() == Life::Killed {
                // The port stays bound, so that the node can be restarted at the same address.
                self.connections.drain().for_each(|(id, _)| host.forget(id));
                self.due.clear();
                host.run_id = fastrand::u128(..);
            }
            if next_upkeep <= host.now {
                self.drop_the_silent(&mut host);
                let mut node = Node { host: &mut host, backend: &*backend, sockets: &mut self };
                let has_more =
                    catch_unwind(AssertUnwindSafe(|| upkeep.step(&mut node))).unwrap_or(false);
                next_upkeep = host.now + if has_more { Duration::ZERO } else { UPKEEP_INTERVAL };
                self.due.extend(host.clients.take_due());
            }
            let is_running = backend.life() == Life::Running;
            let next_timeout =
                host.waiting.next_deadline().filter(|_| is_running).map_or(next_upkeep, |it| it.0);
            timeout = match self.may_accept || !self.due.is_empty() {
                _ if is_running
                    && (self.is_hurried || host.mailbox.has_mail() || host.waiting.has_ready()) =>
                {
                    Duration::ZERO
                }
                true => TICK,
                false => next_upkeep.min(next_timeout).saturating_duration_since(Instant::now()),
            };
        }
    }

    fn wait(&mut self, timeout: Duration) {
        if let Err(error) = self.poll.poll(&mut self.events, Some(timeout)) {
            assert_eq!(error.kind(), ErrorKind::Interrupted, "cannot poll sockets: {error}");
        }
        for event in &self.events {
            match event.token() {
                MAILBOX => {}
                LISTENER => self.may_accept = true,
                Token(id) => {
                    self.connections.entry(id).and_modify(|connection| connection.notice(event));
                    self.due.push(id);
                }
            }
        }
    }

    /// Serves each due connection once, and then sends all the replies.
    fn round(&mut self, host: &mut Host, backend: &dyn Backend) {
        let mut due = std::mem::take(&mut self.due);
        due.sort_unstable();
        due.dedup();
        let folder = backend.folder();
        let was_sound = folder.is_some_and(|folder| folder.check().is_ok());
        let mut serve_all = || {
            due.iter().for_each(|&id| self.serve(id, host, backend));
            let mut node = Node { host, backend, sockets: self };
            _ = catch_unwind(AssertUnwindSafe(|| node.end_round()));
        };
        match folder {
            Some(folder) => folder.with_one_flush(&mut serve_all),
            None => serve_all(),
        }
        due.extend(host.clients.take_due());
        due.sort_unstable();
        due.dedup();
        // If the disk has failed under these clients' commands, the replies may be untrue.
        let is_untrue = was_sound && folder.is_some_and(|folder| folder.check().is_err());
        (self.is_hurried, host.stats.held_clients) = (false, 0);
        for id in due {
            // While a script keeps the node busy, its own connection is not here.
            let (Some(connection), Some(client)) =
                (self.connections.get_mut(&id), host.clients.get_mut(id))
            else {
                continue;
            };
            match if is_untrue { Next::Never } else { connection.flush(client) } {
                Next::Never => self.close(id, host),
                Next::Event => {}
                next => {
                    self.is_hurried |= next == Next::Round;
                    host.stats.held_clients += usize::from(next == Next::Tick);
                    self.due.push(id);
                }
            }
        }
    }

    fn serve(&mut self, id: usize, host: &mut Host, backend: &dyn Backend) {
        let Some(mut connection) = self.connections.remove(&id) else { return };
        let (mut client, mut buffer, was_busy) =
            (host.clients.take(id), std::mem::take(&mut self.buffer), host.busy.is_some());
        buffer.resize(BUFFER_BYTES, 0);
        let mut node = Node { host, backend, sockets: self };
        // An app's codec, weigher or listener that panics costs that client alone.
        let served = catch_unwind(AssertUnwindSafe(|| {
            connection.serve(&mut node, &mut client, &mut buffer)
        }));
        if !was_busy && std::mem::take(&mut self.has_served_others) {
            host.busy = None;
            connection.assume_news();
        }
        self.buffer = buffer;
        self.connections.insert(id, connection);
        let is_there = client.map(|client| host.clients.put_back(client)).is_some();
        if !is_there || !matches!(served, Ok(Ok(()))) {
            self.close(id, host);
        }
    }

    fn accept(&mut self, host: &mut Host) {
        while self.may_accept {
            let (mut stream, address) = match self.listener.accept() {
                Ok(client) => client,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return self.may_accept = false;
                }
                Err(_) if self.refuse_without_descriptor() => continue,
                // It is tried again after a tick.
                Err(_) => return,
            };
            if self.connections.len() >= host.settings.size(Number::MaxClients) {
                host.stats.rejected_connections += 1;
                refuse(stream);
                continue;
            }
            let id = host.admit(address, stream.local_addr().ok());
            let registered = self.poll.registry().register(
                &mut stream,
                Token(id),
                Interest::READABLE | Interest::WRITABLE,
            );
            match registered
                .and_then(|()| stream.set_nodelay(true))
                .and_then(|()| Socket::new(stream, &host.setup))
            {
                Ok(socket) => _ = self.connections.insert(id, Box::new(Connection::new(socket))),
                Err(_) => host.forget(id),
            }
            self.newcomers.push(id);
        }
    }

    /// Refuses the next client, for whom the process has no descriptor. False if that fails too.
    fn refuse_without_descriptor(&mut self) -> bool {
        self.spare_descriptor = None;
        let refused = self.listener.accept().map(|(stream, _)| refuse(stream));
        self.spare_descriptor = Poll::new().ok();
        refused.is_ok()
    }

    /// Drops the clients that take too long to log in, or have been idle for the node's `timeout`.
    fn drop_the_silent(&mut self, host: &mut Host) {
        let mut late = Vec::new();
        self.newcomers.retain(|&id| {
            let (Some(connection), Some(client)) =
                (self.connections.get(&id), host.clients.get(id))
            else {
                return false;
            };
            let is_new = connection.socket.is_handshaking() || !client.session.authenticated;
            late.extend(
                (is_new && client.session.since + limits::LOGIN_TIME < host.now).then_some(id),
            );
            is_new
        });
        if let seconds @ 1.. = host.settings[Number::IdleSeconds] {
            let idle = host.clients.iter().map(|client| &client.session).filter(|it| {
                let is_listening = it.blocked.is_some()
                    || it.is_subscribed()
                    || it.is_monitor
                    || it.download.is_some();
                !is_listening && (host.now - it.active_at).as_secs() > seconds.unsigned_abs()
            });
            late.extend(idle.map(|session| session.id));
        }
        late.into_iter().for_each(|id| self.close(id, host));
    }

    fn close(&mut self, id: usize, host: &mut Host) {
        self.connections.remove(&id).into_iter().for_each(|mut it| it.socket.say_goodbye());
        host.forget(id);
    }
}

impl Sockets for EventLoop {
    fn serve_others(&mut self, host: &mut Host, backend: &dyn Backend) {
        // The round that the script is part of may have replies to send, and clients to serve.
        if !std::mem::replace(&mut self.has_served_others, true) {
            backend.folder().into_iter().for_each(|folder| _ = folder.sync());
            self.due.extend(self.connections.keys());
        }
        self.wait(Duration::ZERO);
        self.accept(host);
        self.round(host, backend);
    }
}

fn refuse(mut client: TcpStream) {
    _ = client.write(b"-ERR max number of clients reached\r\n");
}
