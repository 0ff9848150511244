//! A connection on which the server says when a key that was read has changed.
//!
//! Invalidations and replies come in one order. So the reply to a heartbeat shows that every change
//! before its sending has been heard of, and that extends the [`Trust`] of the connection's reads.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use redis::{PushInfo, PushKind, ToRedisArgs, Value};
use slotwise_core::{Error, ErrorKind, Result, raw::Timestamp};
use slotwise_router::raw::remote::Trust;

use super::{
    Address, Connection, View,
    runtime::{self, Task},
};
use crate::remote::failure::{self, understand};

/// So that one late heartbeat, or two, cost no near copy.
const BEATS_PER_STALENESS: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct TrackingRules {
    pub max_staleness: Duration,
    /// How long a read is trusted if the server cannot track it.
    pub max_age: Option<Duration>,
}

/// What a server tells unasked.
pub enum Push<'a> {
    Changed(&'a [u8]),
    /// Any key may have changed.
    Flushed,
    Closed,
}

/// Opens a connection and sends `CLIENT TRACKING ON` with these options.
pub async fn open_tracking(
    address: &Arc<Address>,
    options: impl ToRedisArgs + Send,
    on_push: impl Fn(Push<'_>) + Send + Sync + 'static,
    on_silence: impl FnOnce() + Send + 'static,
) -> Result<Connection> {
    let receiver = Receiver(on_push);
    let on_push = Box::new(move |push| receiver.receive(push));
    let opening = async {
        let connection = Connection::open(address, Some(on_push), on_silence).await?;
        let reply = connection.ask_one(("CLIENT", "TRACKING", "ON", options)).await?;
        let is_missing = failure::is_forbidden(&reply);
        failure::accepted(address, reply).map(|_| connection).map_err(|error| match error.kind() {
            kind if is_missing || kind == ErrorKind::Refused => {
                Error::new(ErrorKind::Unsupported, error.to_string())
            }
            _ => error,
        })
    };
    opening.await.map_err(|error| match error.kind() {
        ErrorKind::Unsupported => {
            Error::new(error.kind(), format!("{address} offers no CLIENT TRACKING: {error}"))
        }
        _ => error,
    })
}

/// It is dropped when the connection ends, for whatever cause.
struct Receiver<F: Fn(Push<'_>)>(F);

impl<F: Fn(Push<'_>)> Receiver<F> {
    fn receive(&self, PushInfo { kind, data }: PushInfo) {
        match (kind, data.first()) {
            (PushKind::Invalidate, Some(Value::Array(keys))) => keys.iter().for_each(|key| {
                self.0(if let Value::BulkString(key) = key {
                    Push::Changed(key)
                } else {
                    Push::Flushed
                });
            }),
            (PushKind::Invalidate, _) => self.0(Push::Flushed),
            _ => {}
        }
    }
}

impl<F: Fn(Push<'_>)> Drop for Receiver<F> {
    fn drop(&mut self) {
        self.0(Push::Closed);
    }
}

/// The trust that new reads get, until the connection ends.
struct Current(Mutex<Option<Arc<Trust>>>);

impl Current {
    fn replace(&self) {
        if let Some(trust) = &mut *self.0.lock() {
            *trust = trust.revoke();
        }
    }
}

pub struct Tracker {
    current: Arc<Current>,
    _heartbeat: Task,
}

impl Tracker {
    pub async fn open(
        address: &Arc<Address>,
        (max_staleness, is_cluster): (Duration, bool),
        on_change: impl Fn(&[u8]) + Send + Sync + 'static,
        on_silence: impl FnOnce() + Send + 'static,
    ) -> Result<(Arc<Connection>, Self)> {
        let current = Arc::new(Current(Mutex::new(Some(Arc::default()))));
        let pushed = current.clone();
        let on_push = move |push: Push<'_>| match push {
            Push::Changed(key) => on_change(key),
            Push::Flushed => pushed.replace(),
            Push::Closed => pushed.0.lock().take().iter().for_each(|trust| trust.suspend()),
        };
        let connection = Arc::new(open_tracking(address, None::<&str>, on_push, on_silence).await?);
        let mut heart = Heart {
            address: address.clone(),
            connection: connection.clone(),
            current: current.clone(),
            max_staleness,
            is_cluster,
            role: None,
        };
        heart.beat().await?;
        let _heartbeat = runtime::spawn(async move {
            while heart.connection.is_open() {
                runtime::sleep(max_staleness / BEATS_PER_STALENESS).await;
                let _the_trust_runs_out = heart.beat().await;
            }
        });
        Ok((connection, Self { current, _heartbeat }))
    }

    /// For a read that is about to be sent.
    pub fn trust(&self) -> Option<Arc<Trust>> {
        self.current.0.lock().clone()
    }
}

struct Heart {
    address: Arc<Address>,
    connection: Arc<Connection>,
    current: Arc<Current>,
    max_staleness: Duration,
    is_cluster: bool,
    /// What the node was at the last beat.
    role: Option<String>,
}

impl Heart {
    async fn beat(&mut self) -> Result<()> {
        let sent_at = Timestamp::system_now();
        let is_serving = self.ask().await?;
        match &*self.current.0.lock() {
            Some(trust) if is_serving => trust.confirm(sent_at, self.max_staleness),
            Some(trust) => trust.suspend(),
            None => {}
        }
        Ok(())
    }

    /// A node tells nobody when it loses a slot or its place as master, so it is asked.
    async fn ask(&mut self) -> Result<bool> {
        if !self.is_cluster {
            return self.ask_standalone().await;
        }
        let mut questions = redis::pipe();
        questions.cmd("CLUSTER").arg("NODES").cmd("CLUSTER").arg("INFO");
        let mut replies = self.connection.ask(&questions).await?.into_iter();
        let mut text = || -> Result<String> {
            understand(failure::accepted(&self.address, replies.next().unwrap_or_default())?)
        };
        let role = View::new(&text()?).role();
        if self.role.replace(role.clone()) != Some(role) {
            self.current.replace();
        }
        // Cut off from the majority, it may have been replaced.
        Ok(text()?.contains("cluster_state:ok"))
    }

    /// After a failover the server's name may lead elsewhere, so the next read connects again.
    async fn ask_standalone(&mut self) -> Result<bool> {
        let mut questions = redis::pipe();
        questions.cmd("HELLO").cmd("PING");
        let replies = self.connection.ask(&questions).await?;
        let mut fields = replies.iter().filter_map(Value::as_map_iter).flatten();
        let role = fields.find(|(name, _)| **name == Value::BulkString("role".into()));
        let role = role.and_then(|(_, role)| understand::<String>(role.clone()).ok());
        if role.is_some_and(|role| self.role.replace(role.clone()).is_some_and(|old| old != role)) {
            self.connection.retire();
            return Ok(false);
        }
        Ok(!matches!(replies.last(), Some(Value::ServerError(_))))
    }
}
