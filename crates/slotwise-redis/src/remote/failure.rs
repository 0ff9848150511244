//! What a failure means for the caller, and how long to go on trying.

use std::{
    fmt::Display,
    thread,
    time::{Duration, Instant},
};

use redis::{FromRedisValue, RedisError, ServerError, Value};
use slotwise_core::{Error, ErrorKind, Result};

const TOO_MANY_CLIENTS: &str = "max number of clients";
const TOO_LONG: &str = "Protocol error: invalid bulk length";

pub fn of_connecting(node: &impl Display, error: &RedisError) -> Error {
    Error::new(ErrorKind::Unreachable, format!("cannot connect to {node}: {}", cause(error)))
}

pub fn of_connection(node: &impl Display, error: &RedisError) -> Error {
    Error::new(ErrorKind::Unreachable, format!("lost the connection to {node}: {}", cause(error)))
}

fn cause(error: &RedisError) -> String {
    match error.kind() {
        _ if error.is_timeout() => "it did not answer within the timeout".into(),
        // The parser's message quotes what it received.
        redis::ErrorKind::Parse => "it does not answer as Redis does".into(),
        _ => error.to_string(),
    }
}

/// A refusal. The command has not run, and [`ErrorKind::Unreachable`] marks one that may pass.
pub fn of_refusal(node: &impl Display, refusal: &ServerError) -> Error {
    let details = refusal.details().unwrap_or_default();
    let (kind, what) = match refusal.code() {
        _ if details.starts_with(TOO_MANY_CLIENTS) => {
            (ErrorKind::Unreachable, "takes no more connections")
        }
        _ if details.starts_with(TOO_LONG) => {
            (ErrorKind::TooLarge, "takes no value of this size: raise its proto-max-bulk-len")
        }
        "MOVED" | "ASK" | "TRYAGAIN" | "CLUSTERDOWN" | "MASTERDOWN" | "LOADING" | "BUSY"
        | "READONLY" | "NOREPLICAS" | "MISCONF" => {
            (ErrorKind::Unreachable, "cannot serve the call now")
        }
        "NOAUTH" => (ErrorKind::Denied, "needs a password"),
        "NOPERM" | "WRONGPASS" | "DENIED" => (ErrorKind::Denied, "does not allow this"),
        "OOM" => (ErrorKind::ServerFull, "is full: raise its maxmemory or let it evict"),
        "BUSYKEY" => (ErrorKind::KeyExists, "has the key already"),
        "CROSSSLOT" => (ErrorKind::CrossSlot, "keeps these keys in different slots"),
        _ => (ErrorKind::Refused, "refused the call"),
    };
    let words = format!("{} {details}", refusal.code());
    Error::new(kind, format!("{node} {what} ({})", words.replace(char::is_control, " ").trim()))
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
    first_failure: Option<Instant>,
    tries: u32,
}

impl Patience {
    /// A redirect, or a connection that was closed, usually works at once.
    const FREE_TRIES: u32 = 2;
    const LONGEST_PAUSE: Duration = Duration::from_millis(100);

    pub fn new(limit: Duration) -> Self {
        Self { limit, first_failure: None, tries: 0 }
    }

    /// Waits before the next try, or says that there is none.
    pub fn try_again(&mut self) -> bool {
        let waited = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        self.tries += 1;
        let Some(paid) = self.tries.checked_sub(Self::FREE_TRIES + 1) else { return true };
        let pause = Duration::from_millis(1 << paid.min(10)).min(Self::LONGEST_PAUSE);
        thread::sleep(pause.min(self.limit.saturating_sub(waited)));
        waited < self.limit
    }
}
