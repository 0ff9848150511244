//! Reloading a value that is getting old, while readers go on getting it.

use std::{fmt, time::Duration};

use super::{Keyspace, Target, insert_if};
use crate::{
    Error, Key, KeyBuf, Result,
    ticket::{Claim, Purpose, Ticket},
    time::Lifetime,
};

type Complete<V> = Box<dyn FnOnce(&[u8], V, Lifetime) -> Result<bool> + Send + Sync>;

/// The duty to reload one key, given to one reader at a time. It can go to any thread or task.
///
/// Dropping it keeps the old value, and lets the next reader try.
#[must_use = "dropping it leaves the refresh to the next reader"]
pub struct Refresh<V> {
    key: KeyBuf,
    complete: Complete<V>,
}

impl<V> Refresh<V> {
    /// The key to reload.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Stores the new value, unless the key has been written or has left since. Returns whether
    /// it did.
    ///
    /// # Errors
    /// As for `insert`.
    pub fn complete(self, value: V) -> Result<bool> {
        (self.complete)(&self.key, value, Lifetime::Default)
    }

    /// [`complete`](Self::complete), with a lifetime of its own.
    pub fn complete_with_ttl(self, value: V, ttl: Duration) -> Result<bool> {
        (self.complete)(&self.key, value, Lifetime::For(ttl))
    }
}

impl<V> fmt::Debug for Refresh<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Refresh").field(&self.key).finish()
    }
}

/// A key's value, and the duty to reload it if it is old and nobody else has that.
#[allow(clippy::type_complexity, reason = "it is the public method's own type")]
pub fn get_or_refresh<V, S>(
    space: &S,
    key: impl Key,
) -> Result<Option<(V, Option<Refresh<V>>)>, S::Error>
where
    V: Clone + 'static,
    S: Keyspace<V, Error: Into<Error>> + Clone + Send + Sync + 'static,
{
    space.config().with_key(&key, |key| {
        let found = space.read(Target::key(&key), |slot| {
            let entry = slot.get(key)?;
            let is_old = entry.meta().refresh_at.is_some_and(|time| slot.has_passed(time));
            Some((entry.value().clone(), is_old.then(|| slot.claim(key, Purpose::Refresh))))
        })?;
        Ok(found.map(|(value, claim)| match claim {
            Some(Claim::Granted(ticket)) => {
                (value, Some(refresh(space.clone(), key.bytes(), ticket)))
            }
            _ => (value, None),
        }))
    })
}

fn refresh<V, S>(space: S, key: &[u8], ticket: Ticket) -> Refresh<V>
where
    S: Keyspace<V, Error: Into<Error>> + Send + Sync + 'static,
{
    let complete = move |key: &[u8], value, lifetime| {
        let key = space.config().key(key);
        // A value that has expired unreclaimed has left all the same.
        insert_if(&space, key, value, lifetime, |slot| {
            slot.honours(&ticket) && slot.peek(key).is_some()
        })
        .map_err(Into::into)?
    };
    Refresh { key: KeyBuf::of(key), complete: Box::new(complete) }
}
