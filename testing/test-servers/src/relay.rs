//! A network between clients and a server, which can be cut or go silent.
//!
//! It passes bytes on, so unlike a [`Proxy`](crate::Proxy) it carries what a server sends unasked.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
    thread,
};

use crate::Server;

const TRACKING_ON: &[u8] = b"TRACKING\r\n$2\r\nON\r\n";
const TRACKING_OFF: &[u8] = b"TRACKING\r\n$3\r\nOFF\r\n";

/// It stops when dropped.
#[derive(Debug)]
pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    sockets: Vec<TcpStream>,
    is_stalled: bool,
    is_stopped: bool,
    turns_tracking_off: bool,
}

impl Relay {
    /// A relay that changes nothing yet.
    pub fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let relay = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let (server, shared) = (server.address(), relay.shared.clone());
        thread::spawn(move || {
            let is_running = |_: &_| !shared.state.lock().unwrap().is_stopped;
            for client in listener.incoming().take_while(is_running).flatten() {
                _ = shared.join(client, &server);
            }
        });
        relay
    }

    /// The URL for clients.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Holds all bytes back, or lets them go on.
    pub fn stall(&self, is_stalled: bool) {
        self.shared.state.lock().unwrap().is_stalled = is_stalled;
        self.shared.changed.notify_all();
    }

    /// Closes every connection.
    pub fn cut(&self) {
        self.shared
            .state
            .lock()
            .unwrap()
            .sockets
            .drain(..)
            .for_each(|it| _ = it.shutdown(Shutdown::Both));
    }

    /// Clients that ask for tracking from now on seem to get it, and hear of no change.
    pub fn turn_tracking_off(&self) {
        self.shared.state.lock().unwrap().turns_tracking_off = true;
    }
}

impl Shared {
    fn join(self: &Arc<Self>, client: TcpStream, server: &str) -> io::Result<()> {
        let server = TcpStream::connect(server)?;
        for (from, to) in [(&client, &server), (&server, &client)] {
            to.set_nodelay(true)?;
            let (shared, from, to) = (self.clone(), from.try_clone()?, to.try_clone()?);
            thread::spawn(move || {
                _ = shared.pass_on(&from, &to);
                _ = to.shutdown(Shutdown::Both);
            });
        }
        self.state.lock().unwrap().sockets.push(client);
        Ok(())
    }

    fn pass_on(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let count = from.read(&mut buffer)?;
            let state =
                self.changed.wait_while(self.state.lock().unwrap(), |it| it.is_stalled).unwrap();
            let start =
                buffer[..count].strip_suffix(TRACKING_ON).filter(|_| state.turns_tracking_off);
            drop(state);
            match start {
                _ if count == 0 => return Ok(()),
                Some(start) => to.write_all(&[start, TRACKING_OFF].concat())?,
                None => to.write_all(&buffer[..count])?,
            }
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.state.lock().unwrap().is_stopped = true;
        self.stall(false);
        self.cut();
        _ = TcpStream::connect(self.address);
    }
}
