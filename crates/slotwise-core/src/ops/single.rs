//! Calls on one key.

use std::{
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use super::{Keyspace, Target};
use crate::{
    Key, Result, Ttl,
    key::HashedKey,
    store::{NeedsSpace, Reservation, SlotReader, Taken},
    table::Entry,
    time::{Lifetime, Timestamp},
};

/// What an `update` closure decides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update<V> {
    /// Change nothing.
    Keep,
    /// Store this value and keep the key's deadline. A new key gets the cache's usual lifetime.
    Replace(V),
    /// Store this value as `insert` does, with a new lifetime.
    Insert(V),
    /// Store this value as `insert_with_ttl` does.
    InsertWithTtl(V, Duration),
    /// Remove the key.
    Remove,
}

/// What an [`Update`] comes to.
#[derive(Debug)]
#[allow(missing_docs)]
pub enum Action<V> {
    Keep,
    Put(V, Lifetime),
    Remove,
}

impl<V> Action<V> {
    /// The action for a key whose value, if it has one, has the `present` lifetime.
    #[inline]
    pub fn of(update: Update<V>, present: impl FnOnce() -> Option<Lifetime>) -> Self {
        match update {
            Update::Keep => Self::Keep,
            Update::Replace(value) => Self::Put(value, present().unwrap_or(Lifetime::Default)),
            Update::Insert(value) => Self::Put(value, Lifetime::Default),
            Update::InsertWithTtl(value, ttl) => Self::Put(value, Lifetime::For(ttl)),
            Update::Remove => Self::Remove,
        }
    }
}

/// Runs `f` on a key's value.
#[inline(always)]
pub fn read<V, S: Keyspace<V>, R>(
    space: &S,
    key: impl Key,
    f: impl FnOnce(&V) -> R,
) -> Result<Option<R>, S::Error> {
    space.config().with_key(
        &key,
        #[inline(always)]
        |key| read_hashed(space, key, f),
    )
}

#[inline(always)]
pub(super) fn read_hashed<V, S: Keyspace<V>, R>(
    space: &S,
    key: HashedKey<'_>,
    f: impl FnOnce(&V) -> R,
) -> Result<Option<R>, S::Error> {
    space.read(
        Target::key(&key),
        // Its own copy of the key stays in registers, even if the keyspace lends the target out.
        #[inline(always)]
        move |slot| slot.get(key).map(|entry| f(entry.value())),
    )
}

/// Whether a key has a value. It does not count as a read.
pub fn contains_key<V, S: Keyspace<V>>(space: &S, key: impl Key) -> Result<bool, S::Error> {
    space
        .config()
        .with_key(&key, |key| space.read(Target::key(&key), |slot| slot.peek(key).is_some()))
}

/// How long a key has left.
pub fn ttl<V, S: Keyspace<V>>(space: &S, key: impl Key) -> Result<Option<Ttl>, S::Error> {
    space.config().with_key(&key, |key| {
        space.read(Target::key(&key), |slot| {
            let slot = slot.frozen();
            Some(Ttl::until(slot.peek(key)?.expires_at(), || slot.now()))
        })
    })
}

/// Sets or clears a key's deadline. False if it has no value.
pub fn set_deadline<V, S: Keyspace<V>>(
    space: &S,
    key: impl Key,
    deadline: Option<Timestamp>,
) -> Result<bool, S::Error> {
    space.config().with_key(&key, |key| {
        space.write(Target::key(&key), |slot| slot.set_deadline(key, deadline))
    })
}

/// Stores a value.
#[inline]
pub fn insert<V, S: Keyspace<V>>(
    space: &S,
    key: impl Key,
    value: V,
    lifetime: Lifetime,
) -> Result<Result<()>, S::Error> {
    space.config().with_key(
        &key,
        #[inline(always)]
        |key| insert_hashed(space, key, value, lifetime),
    )
}

#[inline(always)]
pub(super) fn insert_hashed<V, S: Keyspace<V>>(
    space: &S,
    key: HashedKey<'_>,
    mut value: V,
    lifetime: Lifetime,
) -> Result<Result<()>, S::Error> {
    if lifetime == Lifetime::Default {
        let Err(unstored) = space.insert_plainly(key, value) else { return Ok(Ok(())) };
        value = unstored;
    }
    Ok(insert_if(space, key, value, lifetime, |_| true)?.map(drop))
}

/// Stores a value unless the key has one. Returns whether it did.
pub fn insert_if_absent<V, S: Keyspace<V>>(
    space: &S,
    key: impl Key,
    value: V,
    lifetime: Lifetime,
) -> Result<Result<bool>, S::Error> {
    space.config().with_key(&key, |key| {
        insert_if(space, key, value, lifetime, |slot| slot.peek(key).is_none())
    })
}

/// Makes room for a value and stores it, if `condition` holds under the lock. Returns whether it did.
///
/// A value that can never fit is an error, and removes the older one, which is no longer current.
#[inline(never)]
pub fn insert_if<V, S: Keyspace<V>>(
    space: &S,
    key: HashedKey<'_>,
    value: V,
    lifetime: Lifetime,
    condition: impl Fn(SlotReader<'_, V>) -> bool,
) -> Result<Result<bool>, S::Error> {
    let mut write = Insert { key, unstored: Some(value), lifetime, condition, shortfall: None };
    let outcome = write.attempt(space, None)?;
    let outcome = if write.shortfall.is_some() { write.wait_and_retry(space)? } else { outcome };
    Ok(outcome.map(|()| write.unstored.is_none()))
}

/// An insert under way. It keeps the value outside the lock until that is stored.
struct Insert<'k, V, F> {
    key: HashedKey<'k>,
    unstored: Option<V>,
    lifetime: Lifetime,
    condition: F,
    shortfall: Option<NeedsSpace<V>>,
}

impl<V, F: Fn(SlotReader<'_, V>) -> bool> Insert<'_, V, F> {
    #[inline(always)]
    fn attempt<S: Keyspace<V>>(
        &mut self,
        space: &S,
        room: Option<&mut Reservation<V>>,
    ) -> Result<Result<()>, S::Error> {
        let key = self.key;
        space.write(
            Target::key(&key),
            #[inline(always)]
            |slot| {
                // First, so that no room is held back while a listener, which may need it, runs.
                if let Some(room) = room {
                    slot.spend(room);
                }
                let Some(value) =
                    self.unstored.as_ref().filter(|_| (self.condition)(slot.reader()))
                else {
                    return Ok(());
                };
                let prepared = slot
                    .prepare(key, value, self.lifetime)
                    .inspect_err(|_| _ = slot.remove(key))?;
                if let Some(value) = self.unstored.take()
                    && let Err((value, shortfall)) = slot.try_put(key, value, prepared)
                {
                    (self.unstored, self.shortfall) = (Some(value), Some(shortfall));
                }
                Ok(())
            },
        )
    }

    #[cold]
    fn wait_and_retry<S: Keyspace<V>>(&mut self, space: &S) -> Result<Result<()>, S::Error> {
        let mut outcome = Ok(());
        while let Some(shortfall) = self.shortfall.take() {
            // If the bounds have shrunk below the value meanwhile, the attempt says so.
            outcome = self.attempt(space, shortfall.wait().ok().as_mut())?;
        }
        Ok(outcome)
    }
}

/// Removes a key and returns its value.
#[inline]
pub fn remove<V, S: Keyspace<V>>(space: &S, key: impl Key) -> Result<Option<V>, S::Error> {
    let mut taken = None;
    let take = |key: HashedKey<'_>| space.write(Target::key(&key), |slot| taken = slot.take(key));
    // The write also reclaims expired values. A panic over one must not keep this one untold.
    let written = panic::catch_unwind(AssertUnwindSafe(|| space.config().with_key(&key, take)));
    let value = taken.map(Taken::open);
    written.unwrap_or_else(|panic| panic::resume_unwind(panic)).map(|()| value)
}

/// Decides a key's next value from its present one, atomically.
#[inline]
pub fn update<V, S: Keyspace<V>>(
    space: &S,
    key: impl Key,
    decide: impl FnOnce(Option<&V>) -> Update<V>,
) -> Result<Result<()>, S::Error> {
    space.config().with_key(&key, |key| {
        space.write(Target::key(&key), |slot| {
            let old = slot.reader().touch(key);
            match Action::of(decide(old.map(Entry::value)), || Some(old?.meta().deadline.into())) {
                Action::Keep => {}
                Action::Put(value, lifetime) => {
                    slot.set(key, value, lifetime).inspect_err(|_| _ = slot.remove(key))?
                }
                Action::Remove => _ = slot.remove(key),
            }
            Ok(())
        })
    })
}

/// Changes a key's value in place. `None` if it has none.
pub fn modify<V, S: Keyspace<V>, R>(
    space: &S,
    key: impl Key,
    change: impl FnOnce(&mut V) -> R,
) -> Result<Result<Option<R>>, S::Error> {
    space
        .config()
        .with_key(&key, |key| space.write(Target::key(&key), |slot| slot.modify(key, change)))
}
