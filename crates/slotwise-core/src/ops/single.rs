//! Calls on one key.

use std::{
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use super::{Item, Keyspace};
use crate::{
    Error, ErrorKind, Key, Result, Ttl,
    key::{HashedKey, Position},
    label::Labels,
    store::{NeedsSpace, Reservation, SlotReader, Taken, Target},
    table::Entry,
    time::{Lifetime, Timestamp},
};

/// What an `update` closure decides.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update<V> {
    /// Change nothing.
    Keep,
    /// Store this value and keep the key's deadline and labels. A new key gets the cache's usual lifetime.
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
    /// The flag says whether the value keeps the labels of the one that it replaces.
    Put(V, Lifetime, bool),
    Remove,
}

impl<V> Action<V> {
    /// The action for a key whose value, if it has one, has the `present` lifetime.
    #[inline]
    pub fn of(update: Update<V>, present: impl FnOnce() -> Option<Lifetime>) -> Self {
        match update {
            Update::Keep => Self::Keep,
            Update::Replace(value) => {
                Self::Put(value, present().unwrap_or(Lifetime::Default), true)
            }
            Update::Insert(value) => Self::Put(value, Lifetime::Default, false),
            Update::InsertWithTtl(value, ttl) => Self::Put(value, Lifetime::For(ttl), false),
            Update::Remove => Self::Remove,
        }
    }
}

/// A clone of a key's value.
#[inline(always)]
pub fn get<V: Clone, S: Keyspace<V>>(space: &S, key: impl Key) -> Result<Option<V>, S::Error> {
    space.config().with_key(
        &key,
        #[inline(always)]
        |key| get_hashed(space, key),
    )
}

#[inline(always)]
pub(super) fn get_hashed<V: Clone, S: Keyspace<V>>(
    space: &S,
    key: HashedKey<'_>,
) -> Result<Option<V>, S::Error> {
    read_at(space, Target::key(&key), key, V::clone)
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
        |key| read_at(space, Target::key(&key).alone(), key, f),
    )
}

#[inline(always)]
fn read_at<V, S: Keyspace<V>, R>(
    space: &S,
    target: Target<'_>,
    key: HashedKey<'_>,
    f: impl FnOnce(&V) -> R,
) -> Result<Option<R>, S::Error> {
    let found = space.read(
        target,
        // Its own copy of the key stays in registers, even if the keyspace lends the target out.
        #[inline(always)]
        move |slot| match slot.get(key) {
            Some(entry) => Ok(f(entry.value())),
            None => Err(slot.has_reclaimable(key)),
        },
    )?;
    Ok(found.map_err(|must_reclaim| must_reclaim.then(|| space.reclaim(key.bytes()))).ok())
}

/// A clone of a key's value. It does not count as a read.
pub fn peek<V: Clone, S: Keyspace<V>>(space: &S, key: impl Key) -> Result<Option<V>, S::Error> {
    space.config().with_key(&key, |key| {
        space.read(Target::key(&key), |slot| slot.peek(key).map(Entry::value).cloned())
    })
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
    value: V,
    lifetime: Lifetime,
) -> Result<Result<()>, S::Error> {
    let mut unstored = Some(value);
    if lifetime == Lifetime::Default && !space.config().needs_prepare {
        space.try_insert_plain(key, &mut unstored)?;
    }
    match unstored {
        None => Ok(Ok(())),
        Some(value) => insert_prepared(space, key.bytes(), key.position(), value, lifetime),
    }
}

/// It takes the key in parts, so that its caller's can stay in registers.
#[inline(never)]
fn insert_prepared<V, S: Keyspace<V>>(
    space: &S,
    key: &[u8],
    position: Position,
    value: V,
    lifetime: Lifetime,
) -> Result<Result<()>, S::Error> {
    let (key, condition) = (HashedKey::from_parts(key, position), |_: SlotReader<'_, V>| true);
    Ok(Insert { key, lifetime, labels: None, condition }.run(space, value)?.map(drop))
}

/// Stores a value with its own lifetime and labels.
pub fn insert_item<V, S: Keyspace<V>>(
    space: &S,
    key: impl Key,
    Item { value, lifetime, labels }: Item<V>,
) -> Result<Result<()>, S::Error> {
    space.config().with_key(&key, |key| {
        let labels = space.config().register_labels(key.bytes(), labels.as_list());
        Ok(insert_if(space, key, value, lifetime, labels.as_ref(), |_| true)?.map(drop))
    })
}

/// Stores a value unless the key has one. Returns whether it did.
pub fn insert_if_absent<V, S: Keyspace<V>>(
    space: &S,
    key: impl Key,
    value: V,
    lifetime: Lifetime,
) -> Result<Result<bool>, S::Error> {
    space.config().with_key(&key, |key| {
        insert_if(space, key, value, lifetime, None, |slot| slot.peek(key).is_none())
    })
}

/// Makes room for a value and stores it, if `condition` holds under the lock. Returns whether it did.
///
/// A value that can get no room is an error, and removes the older one, which is no longer current.
#[inline(never)]
pub fn insert_if<V, S: Keyspace<V>>(
    space: &S,
    key: HashedKey<'_>,
    value: V,
    lifetime: Lifetime,
    labels: Option<&Labels>,
    condition: impl Fn(SlotReader<'_, V>) -> bool,
) -> Result<Result<bool>, S::Error> {
    if labels.is_some() {
        space.allow_labels(key.slot())?;
    }
    Insert { key, lifetime, labels, condition }.run(space, value)
}

/// All of an insert but its value, which stays outside the lock until it is stored.
struct Insert<'a, F> {
    key: HashedKey<'a>,
    lifetime: Lifetime,
    labels: Option<&'a Labels>,
    condition: F,
}

impl<F> Insert<'_, F> {
    #[inline(always)]
    fn run<V, S: Keyspace<V>>(&self, space: &S, value: V) -> Result<Result<bool>, S::Error>
    where
        F: Fn(SlotReader<'_, V>) -> bool,
    {
        let mut unstored = Some(value);
        match self.attempt(space, &mut unstored, None)? {
            Ok(None) => Ok(space.config().check_log().map(|()| unstored.is_none())),
            Ok(Some(needs_space)) => self.wait_and_retry(space, unstored, needs_space),
            Err(error) => Ok(Err(error)),
        }
    }

    #[inline(always)]
    fn attempt<V, S: Keyspace<V>>(
        &self,
        space: &S,
        unstored: &mut Option<V>,
        room: Option<&mut Reservation<V>>,
    ) -> Result<Result<Option<NeedsSpace<V>>>, S::Error>
    where
        F: Fn(SlotReader<'_, V>) -> bool,
    {
        space.write(
            Target::key(&self.key),
            #[inline(always)]
            move |slot| {
                // First, so that no room is held back while a listener, which may need it, runs.
                if let Some(room) = room {
                    room.spend(slot);
                }
                if !(self.condition)(slot.reader()) {
                    return Ok(None);
                }
                let outcome = slot.try_insert(self.key, unstored, self.lifetime, self.labels);
                outcome.inspect_err(|_| _ = slot.remove(self.key))
            },
        )
    }

    #[cold]
    #[inline(never)]
    fn wait_and_retry<V, S: Keyspace<V>>(
        &self,
        space: &S,
        mut unstored: Option<V>,
        mut needs_space: NeedsSpace<V>,
    ) -> Result<Result<bool>, S::Error>
    where
        F: Fn(SlotReader<'_, V>) -> bool,
    {
        loop {
            let mut room = needs_space.wait();
            // If the bounds have shrunk below the value meanwhile, the attempt says so.
            needs_space = match (self.attempt(space, &mut unstored, room.as_mut().ok())?, room) {
                (Ok(Some(_)), Err(full)) if full.kind() == ErrorKind::Full => {
                    return self.give_up(space, full);
                }
                (Ok(Some(needs_space)), _) => needs_space,
                (outcome, _) => {
                    return Ok(outcome
                        .and(space.config().check_log())
                        .map(|()| unstored.is_none()));
                }
            };
        }
    }

    fn give_up<V, S: Keyspace<V>>(&self, space: &S, error: Error) -> Result<Result<bool>, S::Error>
    where
        F: Fn(SlotReader<'_, V>) -> bool,
    {
        let Self { key, ref condition, .. } = *self;
        space.write(Target::key(&key), |slot| condition(slot.reader()) && slot.remove(key))?;
        Ok(Err(error))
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

/// Decides a key's next value from its present one, atomically, and returns what `decide` adds.
#[inline]
pub fn update<V, S: Keyspace<V>, R>(
    space: &S,
    key: impl Key,
    decide: impl FnOnce(Option<&V>) -> (Update<V>, R),
) -> Result<Result<R>, S::Error> {
    // The result may hold values, so it is dropped outside the lock if the write fails.
    let mut result = None;
    let written = space.config().with_key(&key, |key| {
        space.write(Target::key(&key).alone(), |slot| {
            let old = slot.reader().touch(key);
            let (update, decided) = decide(old.map(Entry::value));
            result = Some(decided);
            match Action::of(update, || Some(old?.meta().deadline.into())) {
                Action::Keep => {}
                Action::Put(value, lifetime, keeps_labels) => {
                    let labels = old.and_then(Entry::labels).filter(|_| keeps_labels).cloned();
                    let stored = slot.set_labelled(key, value, lifetime, labels);
                    stored.inspect_err(|_| _ = slot.remove(key))?;
                }
                Action::Remove => _ = slot.remove(key),
            }
            Ok(())
        })
    })?;
    Ok(written
        .and_then(|()| space.config().check_log())
        .map(|()| result.expect("the closure has run")))
}

/// Changes a key's value in place. `None` if it has none.
pub fn modify<V, S: Keyspace<V>, R>(
    space: &S,
    key: impl Key,
    change: impl FnOnce(&mut V) -> R,
) -> Result<Result<Option<R>>, S::Error> {
    let modified = space.config().with_key(&key, |key| {
        space.write(Target::key(&key).alone(), |slot| slot.modify(key, change))
    })?;
    Ok(modified.and_then(|result| space.config().check_log().map(|()| result)))
}
