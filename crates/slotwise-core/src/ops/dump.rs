//! DUMP and RESTORE.

use std::time::{Duration, SystemTime};

use super::{Keyspace, insert_if};
use crate::{
    Codec, Error, ErrorKind, Key, Result, codec::TwoStep, error::quoted, format::payload,
    store::Target, time::Lifetime,
};

/// How `restore_with` stores a value. By default it refuses an existing key, and gives the
/// cache's usual lifetime.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct RestoreOptions {
    replace: bool,
    lifetime: Lifetime,
    /// It takes the place of `lifetime`.
    deadline: Option<SystemTime>,
}

impl RestoreOptions {
    /// The defaults.
    pub const fn new() -> Self {
        Self { replace: false, lifetime: Lifetime::Default, deadline: None }
    }

    /// Replaces the key's value if it has one.
    pub const fn replace(self) -> Self {
        Self { replace: true, ..self }
    }

    /// Makes the key expire after this long.
    pub const fn ttl(self, ttl: Duration) -> Self {
        Self { lifetime: Lifetime::For(ttl), deadline: None, ..self }
    }

    /// Makes the key expire at this time. If that has passed, the call succeeds and leaves no key.
    pub fn deadline(self, deadline: SystemTime) -> Self {
        Self { deadline: Some(deadline), ..self }
    }
}

impl Default for RestoreOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// The payload of a key's value. It does not count as a read.
pub fn dump<V, S: Keyspace<V>>(
    space: &S,
    codec: &impl Codec<V>,
    key: impl Key,
) -> Result<Option<Vec<u8>>> {
    let codec = TwoStep::new(codec);
    let dumped = space.config().with_key(&key, |key| {
        space.read(Target::key(&key), |slot| {
            let mut out = Vec::new();
            Some(
                payload::write(codec.under_lock(), slot.peek(key)?.value(), &mut out).map(|()| out),
            )
        })
    });
    let Some(dumped) = dumped.map_err(Into::into)?.transpose()? else { return Ok(None) };
    codec.after_lock(|codec| payload::read(codec, &dumped).map(drop))?;
    Ok(Some(dumped))
}

/// Stores the value of a payload.
pub fn restore<V, S: Keyspace<V>>(
    space: &S,
    codec: &impl Codec<V>,
    key: impl Key,
    payload: &[u8],
    RestoreOptions { replace, lifetime, deadline }: RestoreOptions,
) -> Result<()> {
    let value = payload::read(codec, payload)?;
    let until = |deadline| Lifetime::Until(space.config().wall_offset().timestamp(deadline));
    let lifetime = deadline.map_or(lifetime, until);
    let has_expired = match lifetime {
        Lifetime::Until(deadline) => deadline <= space.config().now(),
        lifetime => lifetime == Lifetime::For(Duration::ZERO),
    };
    space.config().with_key(&key, |key| {
        let restored = if has_expired {
            let expire = space.write(Target::key(&key), |slot| {
                let may_go = replace || slot.reader().peek(key).is_none();
                may_go.then(|| slot.remove(key)).is_some()
            });
            expire.map_err(Into::into)?
        } else {
            insert_if(space, key, value, lifetime, None, |slot| replace || slot.peek(key).is_none())
                .map_err(Into::into)??
        };
        if restored { space.config().check_log() } else { Err(key_exists(key.bytes())) }
    })
}

#[cold]
fn key_exists(key: &[u8]) -> Error {
    let message = format!(
        "BUSYKEY the key {} already exists: remove it, or use RestoreOptions::replace",
        quoted(key)
    );
    Error::new(ErrorKind::KeyExists, message)
}
