//! Locking a slot, running the user's closure on it, and committing.

use slotwise_core::{
    Error, Key, Result,
    raw::{HashedKey, HashedTag, Keyspace, SlotWriter, Target},
};

use crate::{
    Transaction,
    commit::commit,
    draft::{Draft, Pending, Scope},
};

/// A transaction over declared keys.
#[inline]
pub fn transaction<V, S, R, E>(
    space: &S,
    keys: &[impl Key],
    f: impl FnOnce(&mut Transaction<'_, V>) -> Result<R, E>,
) -> Result<R, E>
where
    S: Keyspace<V>,
    E: From<Error>,
{
    space.config().with_keys(keys, |keys| write(space, Scope::Keys(keys), |_| Ok(()), f))
}

/// A transaction over the keys of a tag.
pub fn tag_transaction<V, S, R, E>(
    space: &S,
    tag: impl Key,
    f: impl FnOnce(&mut Transaction<'_, V>) -> Result<R, E>,
) -> Result<R, E>
where
    S: Keyspace<V>,
    E: From<Error>,
{
    write(space, Scope::Tag(&HashedTag::new(tag)), |_| Ok(()), f)
}

/// A transaction that only reads declared keys.
pub fn read_transaction<V, S, R, E>(
    space: &S,
    keys: &[impl Key],
    f: impl FnOnce(&Transaction<'_, V>) -> Result<R, E>,
) -> Result<R, E>
where
    S: Keyspace<V>,
    E: From<Error>,
{
    space.config().with_keys(keys, |keys| read(space, Scope::Keys(keys), f))
}

/// A transaction that only reads the keys of a tag.
pub fn read_tag_transaction<V, S, R, E>(
    space: &S,
    tag: impl Key,
    f: impl FnOnce(&Transaction<'_, V>) -> Result<R, E>,
) -> Result<R, E>
where
    S: Keyspace<V>,
    E: From<Error>,
{
    read(space, Scope::Tag(&HashedTag::new(tag)), f)
}

/// Runs `f` and commits, if `precondition` holds under the lock.
#[inline]
pub(crate) fn write<V, S, R, E>(
    space: &S,
    scope: Scope<'_>,
    precondition: impl FnOnce(&mut SlotWriter<'_, V>) -> Result<()>,
    f: impl FnOnce(&mut Transaction<'_, V>) -> Result<R, E>,
) -> Result<R, E>
where
    S: Keyspace<V>,
    E: From<Error>,
{
    // If `f` never runs, the values that it owns are dropped outside the lock.
    let (mut draft, mut f, mut result) = (Draft::new(scope), Some(f), None);
    let committed = space.write(target(scope)?, |slot| {
        slot.freeze_time();
        precondition(slot)?;
        let f = f.take().expect("a keyspace runs its closure once");
        // The result may hold values too, so it also waits outside the lock.
        match result.insert(f(&mut Transaction { slot: slot.reader(), scope, draft: &mut draft })) {
            Ok(_) => with_used_keys(space, scope, &mut draft, |keys, pending| {
                commit(slot, keys, pending)
            }),
            Err(_) => Ok(()),
        }
    });
    committed.map_err(Into::into)??;
    let result = result.expect("the closure has run")?;
    space.config().check_log()?;
    Ok(result)
}

fn read<V, S, R, E>(
    space: &S,
    scope: Scope<'_>,
    f: impl FnOnce(&Transaction<'_, V>) -> Result<R, E>,
) -> Result<R, E>
where
    S: Keyspace<V>,
    E: From<Error>,
{
    let mut draft = Draft::new(scope);
    let result = space.read(target(scope)?, |slot| {
        let slot = slot.frozen();
        let result = f(&Transaction { slot, scope, draft: &mut draft })?;
        with_used_keys(space, scope, &mut draft, |keys, _| {
            keys.iter().for_each(|&key| _ = slot.touch(key))
        });
        Ok(result)
    });
    result.map_err(Into::into)?
}

#[inline]
fn target(scope: Scope<'_>) -> Result<Target<'_>> {
    match scope {
        Scope::Keys(keys) => Target::keys(keys).map(Target::alone),
        Scope::Tag(tag) => Ok(Target::slot(tag.slot()).alone()),
    }
}

/// Runs `f` on the draft's keys and decisions, both by position.
#[inline]
fn with_used_keys<V, R>(
    space: &impl Keyspace<V>,
    scope: Scope<'_>,
    draft: &mut Draft<V>,
    f: impl FnOnce(&[HashedKey<'_>], &mut [Pending<V>]) -> R,
) -> R {
    match scope {
        Scope::Keys(keys) => f(keys, &mut draft.pending),
        Scope::Tag(_) => {
            space.config().with_keys(&draft.tagged_keys(), |keys| f(keys, &mut draft.pending))
        }
    }
}
