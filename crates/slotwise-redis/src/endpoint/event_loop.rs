//! The thread that serves one node's port.

use std::io::{ErrorKind, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use slotwise_router::Life;

use super::connection::{Connection, Next};
use crate::backend::Member;
use crate::command::{Host, Session};
use crate::limits;

pub const LISTENER: Token = Token(usize::MAX);
pub const STOP: Token = Token(usize::MAX - 1);

/// How soon to look again at something that has no event: a replica's progress, or a pause.
const TICK: Duration = Duration::from_millis(1);

/// How often expired keys are reclaimed.
const UPKEEP_INTERVAL: Duration = Duration::from_millis(100);

/// How many entries one step of that looks at. Clients are served between steps.
const ENTRIES_PER_UPKEEP: usize = 4096;

/// Like a Redis server, it runs one command at a time for all of the node's clients.
pub struct EventLoop {
    poll: Poll,
    listener: TcpListener,
    host: Host,
    /// By the id of the client, which is also its token.
    connections: HashMap<usize, Connection>,
    /// The connections that need to be served.
    due: Vec<usize>,
    /// Whether clients may be waiting to be accepted.
    may_accept: bool,
    /// A descriptor to give up when the process has no other, so that a client can be told so.
    spare_descriptor: Option<Poll>,
}

impl EventLoop {
    /// `poll` must have the listener as [`LISTENER`], and a waker as [`STOP`].
    pub fn new(poll: Poll, listener: TcpListener, host: Host) -> Self {
        let (connections, due, may_accept) = Default::default();
        Self {
            poll,
            listener,
            host,
            connections,
            due,
            may_accept,
            spare_descriptor: Poll::new().ok(),
        }
    }

    /// Serves until it is stopped, or its node is removed.
    pub fn run(mut self) {
        let (mut events, mut buffer) = (Events::with_capacity(1024), vec![0; 64 << 10]);
        let (mut timeout, mut last_upkeep) = (UPKEEP_INTERVAL, Instant::now());
        loop {
            if let Err(error) = self.poll.poll(&mut events, Some(timeout)) {
                assert_eq!(error.kind(), ErrorKind::Interrupted, "cannot poll sockets: {error}");
            }
            for event in &events {
                match event.token() {
                    STOP => return,
                    LISTENER => self.may_accept = true,
                    Token(id) => {
                        self.connections.entry(id).and_modify(|client| client.notice(event));
                        self.due.push(id);
                    }
                }
            }
            self.due.sort_unstable();
            self.due.dedup();
            let mut busy = false;
            match self.host.backend.life() {
                Life::Running => busy = self.round(&mut buffer),
                Life::Killed => self.due.clear(),
                _ => {}
            }
            self.accept();
            if self.host.backend.life() == Life::Killed {
                if self.host.backend.member().is_some_and(Member::is_removed) {
                    return;
                }
                // The port stays bound, so that the node can be restarted at the same address.
                self.connections.clear();
                self.host.clients.clear();
            }
            if !self.host.read_only && last_upkeep.elapsed() >= UPKEEP_INTERVAL {
                let step = || self.host.backend.reclaim_expired(ENTRIES_PER_UPKEEP);
                match panic::catch_unwind(AssertUnwindSafe(step)) {
                    Ok(true) => busy = true,
                    _ => last_upkeep = Instant::now(),
                }
            }
            timeout = match (busy, self.may_accept || !self.due.is_empty()) {
                (true, _) => Duration::ZERO,
                (false, true) => TICK,
                (false, false) => UPKEEP_INTERVAL,
            };
        }
    }

    /// Serves each due connection once, and returns whether one has more to do at once.
    fn round(&mut self, buffer: &mut [u8]) -> bool {
        let mut due = std::mem::take(&mut self.due);
        self.serve_with_one_flush(&due, buffer);
        let mut busy = false;
        self.host.blocked_clients = 0;
        due.retain(|&id| {
            let next = self.connections.get_mut(&id).map_or(Next::Never, Connection::flush);
            if next == Next::Never {
                self.close(id);
            }
            busy |= next == Next::Round;
            self.host.blocked_clients += usize::from(next == Next::Tick);
            matches!(next, Next::Round | Next::Tick)
        });
        self.due = due;
        busy
    }

    fn accept(&mut self) {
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
            if self.connections.len() >= limits::CONNECTIONS {
                refuse(stream);
                continue;
            }
            let session = Session::open(&mut self.host, address, stream.local_addr().ok());
            let (id, interest) = (session.id, Interest::READABLE | Interest::WRITABLE);
            let registered = self.poll.registry().register(&mut stream, Token(id), interest);
            let ready = registered.and_then(|()| stream.set_nodelay(true));
            self.connections.insert(id, Connection::new(stream, session));
            if ready.is_err() {
                self.close(id);
            }
        }
    }

    /// Refuses the next client, for whom the process has no descriptor. False if that fails too.
    fn refuse_without_descriptor(&mut self) -> bool {
        self.spare_descriptor = None;
        let refused = self.listener.accept().map(|(stream, _)| refuse(stream));
        self.spare_descriptor = Poll::new().ok();
        refused.is_ok()
    }

    /// If the disk fails under these clients' commands, the replies may be untrue, so they get none.
    fn serve_with_one_flush(&mut self, due: &[usize], buffer: &mut [u8]) {
        let backend = Arc::clone(&self.host.backend);
        let Some(folder) = backend.folder() else { return self.serve_each(due, buffer) };
        let was_sound = folder.check().is_ok();
        folder.with_one_flush(&mut || self.serve_each(due, buffer));
        if was_sound && folder.check().is_err() {
            due.iter().for_each(|&id| self.close(id));
        }
    }

    fn serve_each(&mut self, due: &[usize], buffer: &mut [u8]) {
        for &id in due {
            let Some(connection) = self.connections.get_mut(&id) else { continue };
            // An app's codec, weigher or listener that panics costs that client alone.
            let serve = AssertUnwindSafe(|| connection.serve(&mut self.host, buffer));
            if !matches!(panic::catch_unwind(serve), Ok(Ok(()))) {
                self.close(id);
            }
        }
    }

    fn close(&mut self, id: usize) {
        self.connections.remove(&id);
        self.host.clients.remove(&id);
    }
}

fn refuse(mut client: TcpStream) {
    _ = client.write(b"-ERR max number of clients reached\r\n");
}
