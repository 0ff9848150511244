//! Loading a missing value once, however many ask for it.

use std::{convert::Infallible, future::poll_fn, mem, pin::pin, sync::Arc, time::Duration};

use super::{Keyspace, Target, insert_if, read};
use crate::{
    Key,
    ticket::{Claim, Outcome, Purpose, Style, Ticket},
    time::Lifetime,
};

/// What a caller that missed should do.
pub(super) enum Turn<V> {
    /// Someone has stored it since.
    Found(V),
    Missing(Claim),
}

/// A key's value, from the cache, from `loader`, or from the loader of a caller that came first.
#[inline]
pub fn load<V, S, E>(
    space: &S,
    key: impl Key,
    loader: impl FnOnce() -> Result<(V, Lifetime), E>,
) -> Result<Result<V, Arc<E>>, S::Error>
where
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V>,
    E: Send + Sync + 'static,
{
    match read(space, &key, V::clone)? {
        Some(value) => Ok(Ok(value)),
        None => load_missing(space, &key, loader),
    }
}

#[inline(never)]
fn load_missing<V, S, E>(
    space: &S,
    key: &impl Key,
    loader: impl FnOnce() -> Result<(V, Lifetime), E>,
) -> Result<Result<V, Arc<E>>, S::Error>
where
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V>,
    E: Send + Sync + 'static,
{
    loop {
        match take_turn(space, key)? {
            Turn::Found(value) => return Ok(Ok(value)),
            Turn::Missing(Claim::Granted(ticket)) => {
                let loaded = ticket.run(Style::Blocking, loader);
                return Ok(land(space, key, ticket, loaded.map_err(Arc::new)));
            }
            Turn::Missing(Claim::Taken(flight)) => {
                if let Some(shared) = share(flight.wait()) {
                    return Ok(shared);
                }
            }
        }
    }
}

/// [`load`] for a task. The loader's future is made in place, so this one holds it only once.
pub async fn load_async<V, S, E, F>(
    space: &S,
    key: impl Key,
    loader: impl FnOnce() -> F,
    outcome: impl FnOnce(F::Output) -> Result<(V, Lifetime), E>,
) -> Result<Result<V, Arc<E>>, S::Error>
where
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V>,
    E: Send + Sync + 'static,
    F: Future,
{
    if let Some(value) = read(space, &key, V::clone)? {
        return Ok(Ok(value));
    }
    let mut _last_wait = None;
    let ticket = loop {
        let flight = match take_turn(space, &key)? {
            Turn::Found(value) => return Ok(Ok(value)),
            Turn::Missing(Claim::Granted(ticket)) => break ticket,
            Turn::Missing(Claim::Taken(flight)) => flight,
        };
        if let Some(shared) = share(flight.wait_async().await) {
            return Ok(shared);
        }
        _last_wait = Some(flight);
    };
    _last_wait = None;
    let loaded = {
        let mut future = pin!(ticket.run(Style::Blocking, loader));
        poll_fn(|context| ticket.run(Style::Polled, || future.as_mut().poll(context))).await
    };
    Ok(land(space, &key, ticket, outcome(loaded).map_err(Arc::new)))
}

pub(super) fn take_turn<V: Clone, S: Keyspace<V>>(
    space: &S,
    key: &impl Key,
) -> Result<Turn<V>, S::Error> {
    space.config().with_key(key, |key| {
        let mut is_first_look = true;
        loop {
            // The listener runs before the write returns, and must not wait for our own ticket.
            let mut _running = None;
            let turn = space.write(Target::key(&key), |slot| {
                if let Some(entry) = slot.reader().touch(key) {
                    return Some(Turn::Found(entry.value().clone()));
                }
                // Reclaiming the old value later would void the new ticket.
                let entries = slot.reader().len();
                slot.purge_if_expired(key);
                // A listener may reload what has expired, so it hears before we take the ticket.
                let must_tell = slot.reader().len() < entries && slot.is_listened_to();
                if must_tell && mem::take(&mut is_first_look) {
                    return None;
                }
                let claim = slot.reader().claim(key, Purpose::Load);
                if let Claim::Granted(ticket) = &claim {
                    _running = Some(ticket.mark_running());
                }
                Some(Turn::Missing(claim))
            })?;
            if let Some(turn) = turn {
                return Ok(turn);
            }
        }
    })
}

/// Caches what was loaded unless its ticket is void, and passes it to the waiters either way.
pub(super) fn land<V, S, E>(
    space: &S,
    key: &impl Key,
    ticket: Ticket,
    loaded: Result<(V, Lifetime), Arc<E>>,
) -> Result<V, Arc<E>>
where
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V>,
    E: Send + Sync + 'static,
{
    match loaded {
        Ok((value, lifetime)) => {
            // The caller has its value, even if that cannot fit or its slot cannot be reached.
            // A listener that this calls must not wait for this load.
            let _ = space.config().with_key(key, |key| {
                let _running = ticket.mark_running();
                insert_if(space, key, value.clone(), lifetime, |slot| slot.honours(&ticket))
            });
            ticket.finish(|| Outcome::Value(Arc::new(value.clone())));
            Ok(value)
        }
        Err(error) => {
            ticket.finish(|| Outcome::Failure(error.clone()));
            Err(error)
        }
    }
}

/// What a loader that chooses its value's lifetime has loaded.
pub fn with_ttl<V, E>(loaded: Result<(V, Duration), E>) -> Result<(V, Lifetime), E> {
    loaded.map(|(value, ttl)| (value, Lifetime::For(ttl)))
}

/// The value of a loader that cannot fail.
#[inline(always)]
pub fn loaded<V>(result: Result<V, Arc<Infallible>>) -> V {
    result.unwrap_or_else(|never| match *never {})
}

/// A waiter's copy of another's outcome. `None` if it must load for itself.
pub(super) fn share<V: Clone + 'static, E: Send + Sync + 'static>(
    outcome: Option<Outcome>,
) -> Option<Result<V, Arc<E>>> {
    match outcome? {
        Outcome::Value(value) => value.downcast_ref().cloned().map(Ok),
        Outcome::Failure(error) => error.downcast().ok().map(Err),
        Outcome::Absent => None,
    }
}
