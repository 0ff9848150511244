//! One server: the connection that all calls share, and a pool for those that need their own.

use std::{
    fmt, mem,
    sync::{Arc, OnceLock, atomic::AtomicU64},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::{Mutex, RwLock};
use slotwise_core::{Error, ErrorKind, Result, raw::Timestamp};
use slotwise_router::raw::remote::Trust;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    Address, Connection, TrackingRules, breaker::Breaker, clock::ServerClock, runtime,
    tracking::Tracker,
};
use crate::remote::failure::{self, Reason};

/// How many calls may have a connection of their own to one node at once.
const POOL_SIZE: usize = 16;

/// Hears that a key has changed, if given one. Returns whether it is still in use.
type Listener = Box<dyn Fn(Option<&[u8]>) -> bool + Send + Sync>;

/// What the nodes of one cluster have in common.
#[derive(Default)]
pub struct Common {
    pub has_breaker: bool,
    pub tracking: Option<TrackingRules>,
    /// Known once a node has answered.
    pub is_cluster: OnceLock<bool>,
    pub listeners: RwLock<Vec<Listener>>,
    pub requests: AtomicU64,
    pub request_nanos: AtomicU64,
}

/// The connection that calls share, and what its reads can be trusted for.
pub(super) struct SharedConnection {
    pub connection: Arc<Connection>,
    tracker: Option<Tracker>,
}

type Attempt = Shared<BoxFuture<'static, Result<Arc<SharedConnection>>>>;

pub struct Node {
    pub address: Arc<Address>,
    pub(super) common: Arc<Common>,
    /// Callers that find no connection all wait for one attempt.
    shared: Mutex<Option<Attempt>>,
    idle: Mutex<Vec<Connection>>,
    pool: Arc<Semaphore>,
    breaker: Option<Arc<Breaker>>,
    pub clock: Mutex<ServerClock>,
}

impl Node {
    pub fn new(address: Address, common: &Arc<Common>) -> Arc<Self> {
        let (shared, idle, clock) = Default::default();
        let (pool, breaker) =
            (Semaphore::new(POOL_SIZE).into(), common.has_breaker.then(Arc::default));
        let (address, common) = (Arc::new(address), common.clone());
        Arc::new(Self { address, common, shared, idle, pool, breaker, clock })
    }

    /// A node at another address, with this one's login and certificates.
    pub fn peer(&self, host: &str, port: u16) -> Arc<Self> {
        Self::new(
            Address { host: host.into(), port, ..Address::clone(&self.address) },
            &self.common,
        )
    }

    /// Fails while its breaker is open.
    pub fn check_breaker(&self) -> Result<()> {
        self.breaker.as_ref().map_or(Ok(()), |breaker| breaker.check())
    }

    /// Leaves its connections, so that the next call makes a new one.
    pub(super) fn disconnect(&self) {
        self.shared.lock().take();
        self.close_idle();
    }

    /// When one connection has failed, the others are no better.
    pub(super) fn close_idle(&self) {
        let _closed_outside_the_lock = mem::take(&mut *self.idle.lock());
    }

    pub(super) async fn shared_connection(self: &Arc<Self>) -> Result<Arc<SharedConnection>> {
        self.check_breaker()?;
        let attempt = {
            let mut shared = self.shared.lock();
            match shared.as_ref().map(|attempt| (attempt, attempt.peek())) {
                Some((_, Some(Ok(open)))) if open.connection.is_open() => return Ok(open.clone()),
                Some((attempt, None)) => attempt.clone(),
                _ => {
                    shared.insert(runtime::run(self.clone().open_shared()).boxed().shared()).clone()
                }
            }
        };
        attempt.await
    }

    async fn open_shared(self: Arc<Self>) -> Result<Arc<SharedConnection>> {
        if let Some(TrackingRules { max_staleness, max_age }) = self.common.tracking {
            let (common, is_cluster) = (self.common.clone(), self.common.is_cluster.get());
            let on_change = move |key: &[u8]| {
                common.listeners.read().iter().for_each(|listener| _ = listener(Some(key)));
            };
            let rules = (max_staleness, is_cluster == Some(&true));
            match Tracker::open(&self.address, rules, on_change, self.on_silence()).await {
                Ok((connection, tracker)) => {
                    return Ok(Arc::new(SharedConnection { connection, tracker: Some(tracker) }));
                }
                Err(error) if error.kind() != ErrorKind::Unsupported => {
                    return Err(self.failed(error));
                }
                Err(error) if max_age.is_none() => {
                    let advice = "A near cache needs it, or else max_age_without_tracking";
                    return Err(Error::new(error.kind(), format!("{error}. {advice}")));
                }
                Err(_) => {}
            }
        }
        Ok(Arc::new(SharedConnection { connection: Arc::new(self.open().await?), tracker: None }))
    }

    /// For a read that is about to be sent on the shared connection.
    pub(super) fn trust(&self, shared: &SharedConnection) -> Option<Arc<Trust>> {
        if let Some(tracker) = &shared.tracker {
            return tracker.trust();
        }
        let (max_age, trust) = (self.common.tracking?.max_age?, Trust::default());
        trust.confirm(Timestamp::system_now(), max_age);
        Some(Arc::new(trust))
    }

    /// A place in the pool.
    pub(super) async fn permit(&self) -> Result<OwnedSemaphorePermit> {
        self.check_breaker()?;
        let permit = runtime::within(self.address.timeout, self.pool.clone().acquire_owned()).await;
        let message = || format!("all {POOL_SIZE} connections to {self} stayed in use");
        permit.and_then(Result::ok).ok_or_else(|| Reason::NotServing.error(message()))
    }

    /// An idle connection that works, or a new one.
    pub(super) async fn own_connection(&self) -> Result<Connection> {
        self.check_breaker()?;
        let idle = self.idle.lock().pop();
        if let Some(connection) = idle {
            if connection.test().await.is_ok() {
                return Ok(connection);
            }
            self.close_idle();
            self.check_breaker()?;
        }
        self.open().await
    }

    pub(super) fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if connection.is_open() && idle.len() < POOL_SIZE {
            idle.push(connection);
        }
    }

    async fn open(&self) -> Result<Connection> {
        let opened = Connection::open(&self.address, None, self.on_silence()).await;
        opened.map_err(|error| self.failed(error))
    }

    /// A server that turns one more connection away may still serve the others.
    fn failed(&self, error: Error) -> Error {
        match &self.breaker {
            Some(breaker) if failure::may_pass(&error) && Reason::of(&error).is_none() => {
                breaker.open(&self.address, &error)
            }
            _ => error,
        }
    }

    fn on_silence(&self) -> impl FnOnce() + Send + 'static {
        let (breaker, address) = (self.breaker.clone(), self.address.clone());
        move || {
            if let Some(breaker) = breaker {
                breaker.open(&address, &failure::of_connection(&address, failure::SILENCE));
            }
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.address, f)
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.address, f)
    }
}
