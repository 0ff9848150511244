//! Real servers on loopback, for tests and benchmarks.
//!
//! The program is the first `redis-server` on `PATH`, so putting another directory in front
//! runs the same tests against a newer Redis or against Valkey. Every server stops when its
//! handle is dropped. Whatever goes wrong panics, with the server's log: a test never skips.

#![forbid(unsafe_code)]

mod certificates;
mod cluster;
mod proxy;
mod relay;
mod server;

use std::{
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

pub use certificates::Certificates;
pub use cluster::Cluster;
pub use proxy::{Forward, Outcome, Proxy, Request};
pub use redis;
pub use relay::Relay;
pub use server::Server;

/// The names under which `.ci/run` installs Valkey 9.1 and Redis 8.8.
pub const NEWEST: [&str; 2] = ["valkey-server", "redis8-server"];

/// How to start a [`Server`], or every node of a [`Cluster`].
#[derive(Clone, Debug, Default)]
pub struct Setup {
    program: Option<&'static str>,
    password: Option<String>,
    certificates: Option<Certificates>,
    rdb: Option<PathBuf>,
    settings: Vec<(String, String)>,
}

impl Setup {
    /// No password, no TLS, no data and no saving.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs this program of `PATH`, such as one of [`NEWEST`].
    pub fn program(mut self, name: &'static str) -> Self {
        self.program = Some(name);
        self
    }

    /// Requires this password. It goes into URLs as it is.
    pub fn password(mut self, password: &str) -> Self {
        self.password = Some(password.into());
        self
    }

    /// Serves TLS on the port in [`Server::url`]. The handle's own connections use a plain port.
    pub fn tls(mut self, certificates: &Certificates) -> Self {
        self.certificates = Some(certificates.clone());
        self
    }

    /// Starts from a copy of this RDB file.
    pub fn rdb(mut self, file: impl Into<PathBuf>) -> Self {
        self.rdb = Some(file.into());
        self
    }

    /// Adds a line to the server's configuration. It overrides the defaults.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// Starts one server, and waits until it answers.
    pub fn server(self) -> Server {
        Server::launch(self)
    }

    /// Starts a cluster with the slots split evenly, and waits until every node serves. That
    /// takes two seconds, the time a new master keeps itself down.
    pub fn cluster(self, masters: usize, replicas_each: usize) -> Cluster {
        Cluster::launch(self, masters, replicas_each)
    }
}

/// Polls `done`, and panics naming `what` after a minute.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
