//! What a failure means for the caller, and how long to go on trying.

use std::{
    error::Error as _,
    fmt::Display,
    time::{Duration, Instant},
};

use redis::{FromRedisValue, RedisError, ServerError, Value};
use slotwise_core::{Error, ErrorKind, Result};

const TOO_MANY_CLIENTS: &str = "max number of clients";
const TOO_LONG: &str = "Protocol error: invalid bulk length";

/// Why a call failed with [`ErrorKind::Unreachable`], if not for a broken connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reason {
    #[error("the keys are moving or changing")]
    Moving,
    #[error("the server answers, but does not serve")]
    NotServing,
    #[error("the breaker is open")]
    BreakerOpen,
}

impl Reason {
    pub fn of(error: &Error) -> Option<Self> {
        error.source()?.downcast_ref().copied()
    }

    pub fn error(self, message: String) -> Error {
        Error::with_source(ErrorKind::Unreachable, message, self)
    }
}

pub const SILENCE: &str = "it did not answer within the timeout";

pub fn of_connecting(node: &impl Display, cause: impl Display) -> Error {
    Error::new(ErrorKind::Unreachable, format!("cannot connect to {node}: {cause}"))
}

pub fn of_connection(node: &impl Display, cause: impl Display) -> Error {
    Error::new(ErrorKind::Unreachable, format!("lost the connection to {node}: {cause}"))
}

pub fn cause(error: &RedisError) -> String {
    match error.kind() {
        // The parser's message quotes what it received.
        redis::ErrorKind::Parse => "it does not answer as Redis does".into(),
        _ => error.to_string(),
    }
}

/// A refusal. The command has not run, and [`ErrorKind::Unreachable`] marks one that may pass.
pub fn of_refusal(node: &impl Display, refusal: &ServerError) -> Error {
    let details = refusal.details().unwrap_or_default();
    let words = format!("{} {details}", refusal.code()).replace(char::is_control, " ");
    let message = |what| format!("{node} {what} ({})", words.trim());
    let (kind, what) = match refusal.code() {
        _ if details.starts_with(TOO_MANY_CLIENTS) => {
            return Reason::NotServing.error(message("takes no more connections"));
        }
        "MOVED" | "ASK" | "TRYAGAIN" => {
            return Reason::Moving.error(message("cannot serve the call now"));
        }
        "CLUSTERDOWN" | "MASTERDOWN" | "LOADING" | "BUSY" | "READONLY" | "NOREPLICAS"
        | "MISCONF" => return Reason::NotServing.error(message("cannot serve the call now")),
        _ if details.starts_with(TOO_LONG) => {
            (ErrorKind::TooLarge, "takes no value of this size: raise its proto-max-bulk-len")
        }
        "NOAUTH" => (ErrorKind::Denied, "needs a password"),
        "NOPERM" | "WRONGPASS" | "DENIED" => (ErrorKind::Denied, "does not allow this"),
        "OOM" => (ErrorKind::ServerFull, "is full: raise its maxmemory or let it evict"),
        "BUSYKEY" => (ErrorKind::KeyExists, "has the key already"),
        "CROSSSLOT" => (ErrorKind::CrossSlot, "keeps these keys in different slots"),
        _ => (ErrorKind::Refused, "refused the call"),
    };
    Error::new(kind, message(what))
}

/// The reply, unless it is a refusal.
pub fn accepted(node: &impl Display, reply: Value) -> Result<Value> {
    match reply {
        Value::ServerError(refusal) => Err(of_refusal(node, &refusal)),
        reply => Ok(reply),
    }
}

/// Whether the reply is a refusal with these words in it.
pub fn says(reply: &Value, words: &str) -> bool {
    matches!(reply, Value::ServerError(refusal) if refusal.details().unwrap_or("").contains(words))
}

/// Whether the server lacks the command, or keeps it from this user.
pub fn is_forbidden(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(refusal) if refusal.code() == "NOPERM")
        || says(reply, "unknown command")
        || says(reply, "unknown subcommand")
}

/// Whether a server closes the connection after this reply, and runs nothing more from it.
pub fn ends_connection(reply: &Value) -> bool {
    let Value::ServerError(refusal) = reply else { return false };
    let details = refusal.details().unwrap_or_default();
    refusal.code() == "DENIED"
        || [TOO_MANY_CLIENTS, TOO_LONG].iter().any(|it| details.starts_with(it))
}

pub fn may_pass(error: &Error) -> bool {
    error.kind() == ErrorKind::Unreachable
}

/// Converts a reply. A refusal is not understood.
pub fn understand<T: FromRedisValue>(reply: Value) -> Result<T> {
    let reply = reply.extract_error().and_then(|reply| Ok(redis::from_redis_value(reply)?));
    reply.map_err(|_| unexpected())
}

pub fn unexpected() -> Error {
    Error::new(ErrorKind::Corrupt, "a server's reply does not have the form that Redis gives it")
}

/// Paces the tries of one call.
#[derive(Debug)]
pub struct Patience {
    limit: Duration,
    /// With a breaker, a call waits only for keys that are moving.
    has_breaker: bool,
    first_failure: Option<Instant>,
    tries: u32,
}

impl Patience {
    /// A redirect, or a connection that was closed, usually works at once.
    const FREE_TRIES: u32 = 2;
    const LONGEST_PAUSE: Duration = Duration::from_millis(100);

    pub fn new(limit: Duration, has_breaker: bool) -> Self {
        Self { limit, has_breaker, first_failure: None, tries: 0 }
    }

    /// Whether another try follows this failure.
    pub fn allows(&self, error: &Error) -> bool {
        may_pass(error)
            && match Reason::of(error) {
                Some(Reason::BreakerOpen) => false,
                _ if self.tries < Self::FREE_TRIES => true,
                reason => (!self.has_breaker || reason == Some(Reason::Moving)) && self.has_time(),
            }
    }

    /// Counts a try, and gives the time to wait before it.
    pub fn next_pause(&mut self) -> Duration {
        let waited = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        self.tries += 1;
        self.tries.checked_sub(Self::FREE_TRIES + 1).map_or(Duration::ZERO, |paid| {
            let pause = Duration::from_millis(1 << paid.min(10)).min(Self::LONGEST_PAUSE);
            pause.min(self.limit.saturating_sub(waited))
        })
    }

    fn has_time(&self) -> bool {
        self.first_failure.is_none_or(|start| start.elapsed() < self.limit)
    }
}
