//! Optimistic transactions, like Redis's WATCH.

use slotwise_core::{
    Error, ErrorKind, Key, KeyBuf, Result,
    raw::{Keyspace, SlotWriter, Target, Ticket, quoted},
};

use crate::{Transaction, draft::Scope, run::write};

/// Some keys of one slot, and the proof that none has changed since `watch` was called.
///
/// It holds no lock and borrows nothing, so it can be kept across an `.await`. Give it to `commit`.
#[derive(Debug)]
#[must_use = "a watch does nothing until it is committed"]
pub struct Watch {
    keys: Vec<KeyBuf>,
    tickets: Vec<Ticket>,
}

impl Watch {
    /// The keys that it watches.
    #[doc(hidden)]
    pub fn keys(&self) -> &[KeyBuf] {
        &self.keys
    }
}

/// Starts watching keys.
pub fn watch<V, S: Keyspace<V>>(space: &S, keys: &[impl Key]) -> Result<Watch> {
    let tickets = space.config().with_keys(keys, |keys| {
        let issue = |slot: &mut SlotWriter<'_, V>| {
            // A key that has expired is absent, and stays unchanged when it is reclaimed.
            slot.freeze_time();
            keys.iter().for_each(|&key| slot.purge_if_expired(key));
            keys.iter().map(|&key| slot.reader().watch(key)).collect()
        };
        space.write(Target::keys(keys)?, issue).map_err(Into::into)
    })?;
    Ok(Watch { keys: keys.iter().map(KeyBuf::of).collect(), tickets })
}

/// A transaction over the watched keys, unless one of them has changed.
pub fn commit<V, S, R, E>(
    space: &S,
    watch: &Watch,
    f: impl FnOnce(&mut Transaction<'_, V>) -> Result<R, E>,
) -> Result<R, E>
where
    S: Keyspace<V>,
    E: From<Error>,
{
    space.config().with_keys(&watch.keys, |keys| {
        let unchanged = |slot: &mut SlotWriter<'_, V>| {
            keys.iter().zip(&watch.tickets).try_for_each(|(&key, ticket)| {
                slot.purge_if_expired(key);
                if slot.reader().honours(ticket) { Ok(()) } else { Err(conflict(key.bytes())) }
            })
        };
        write(space, Scope::Keys(keys), unchanged, f)
    })
}

fn conflict(key: &[u8]) -> Error {
    let message =
        format!("the watched key {} has changed: watch and read again, then retry", quoted(key));
    Error::new(ErrorKind::Conflict, message)
}
