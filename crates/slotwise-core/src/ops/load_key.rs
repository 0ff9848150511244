//! One key of a load: who loads it, and what becomes of the result.

use std::{any::Any, mem, sync::Arc};

use super::{Item, Keyspace, insert_if};
use crate::{
    KeyBuf, Result,
    store::{SlotReader, Target},
    ticket::{Claim, Outcome, Purpose, Ticket, Waiter},
};

/// A loader's error, of any type.
pub(super) type Failure = Arc<dyn Any + Send + Sync>;

/// One key of a [`Load`](super::Load).
#[derive(Debug)]
pub struct KeyLoad<V> {
    /// The key.
    pub key: KeyBuf,
    /// How far it has come.
    pub state: KeyState<V>,
    /// Whether it has been looked up, as a read that counts.
    pub has_read: bool,
    /// What the runner keeps for a key that is on a server. The runner claims and stores such a key.
    pub remote: Option<Box<dyn Any + Send + Sync>>,
}

/// Who is loading a key.
#[derive(Debug)]
pub enum KeyState<V> {
    /// Nobody is known to be. A waiter that got no result is kept until the next claim.
    Unclaimed(Option<Waiter>),
    /// The caller is. It has the item once its loader has found one.
    Ours(Ticket, Option<Item<V>>),
    /// Another caller is.
    Theirs(Waiter),
    /// It is over.
    Done(Option<V>),
}

impl<V> KeyLoad<V> {
    /// The ticket, while the key is the caller's to load.
    pub fn ticket(&self) -> Option<&Ticket> {
        if let KeyState::Ours(ticket, _) = &self.state { Some(ticket) } else { None }
    }

    /// Whether its loader has found an item.
    pub fn has_item(&self) -> bool {
        matches!(self.state, KeyState::Ours(_, Some(_)))
    }

    /// Whether its loader has found an item with labels.
    pub fn has_labels(&self) -> bool {
        matches!(&self.state, KeyState::Ours(_, Some(item)) if !item.labels.as_list().is_empty())
    }

    /// Whether nobody is known to be loading it.
    pub fn is_unclaimed(&self) -> bool {
        matches!(self.state, KeyState::Unclaimed(_))
    }
}

impl<V: Clone + Send + Sync + 'static> KeyLoad<V> {
    /// Finds the key's value, or else who loads it.
    pub fn claim<S: Keyspace<V>>(&mut self, space: &S) -> Result<(), S::Error> {
        let (key, mut is_first_look) = (space.config().key(&self.key), true);
        loop {
            // The listener runs before the write returns, and must not wait for our own ticket.
            let mut _running = None;
            let state = space.write(Target::key(&key), |slot| {
                if let Some(entry) = slot.reader().touch(key) {
                    return Some(KeyState::Done(Some(entry.value().clone())));
                }
                // A listener may reload what has expired, so it hears before we take the ticket.
                if slot.reclaim(key)
                    && slot.partition.is_listened_to()
                    && mem::take(&mut is_first_look)
                {
                    return None;
                }
                Some(match slot.reader().claim(key, Purpose::Load) {
                    Claim::Granted(ticket) => {
                        _running = Some(ticket.mark_running());
                        KeyState::Ours(ticket, None)
                    }
                    Claim::Taken(waiter) => KeyState::Theirs(waiter),
                })
            })?;
            if let Some(state) = state {
                self.state = state;
                return Ok(());
            }
        }
    }

    /// Stores the loaded item, unless the load has been voided. Returns whether it did.
    ///
    /// The caller has its value even if that fails, so only a refusal of labels is the outer error.
    pub fn store<S: Keyspace<V>>(&self, space: &S) -> Result<Result<bool>, S::Error> {
        let KeyState::Ours(ticket, Some(item)) = &self.state else { return Ok(Ok(false)) };
        let (config, list) = (space.config(), item.labels.as_list());
        let key = config.key(&self.key);
        if !list.is_empty() {
            space.allow_labels(key.slot())?;
        }
        let is_current = |slot: SlotReader<'_, V>| slot.honours(ticket) && !self.is_outdated(space);
        let labels = config.register_labels(key.bytes(), list);
        // A listener that this calls must not wait for this load.
        let _running = ticket.mark_running();
        let outcome =
            insert_if(space, key, item.value.clone(), item.lifetime, labels.as_ref(), is_current);
        Ok(outcome.unwrap_or_else(|error| Err(error.into())))
    }

    /// Ends our load with its item, or with `found` if the loader has not run. Unless the value
    /// `is_shared`, the waiters load again.
    pub fn finish(&mut self, found: Option<V>, is_shared: bool) {
        if let KeyState::Ours(ticket, item) = mem::replace(&mut self.state, KeyState::Done(None)) {
            let value = item.map(|item| item.value).or(found);
            let shared = |value: &V| Outcome::Value(Arc::new(value.clone()));
            ticket.finish(|| is_shared.then(|| value.as_ref().map_or(Outcome::Absent, shared)));
            (self.state, self.remote) = (KeyState::Done(value), None);
        }
    }

    /// Whether one of the item's labels has been invalidated since the loader began.
    pub(super) fn is_outdated<S: Keyspace<V>>(&self, space: &S) -> bool {
        let KeyState::Ours(ticket, Some(item)) = &self.state else { return false };
        let (list, hash) =
            (item.labels.as_list(), |label| space.config().label_index().hash(label));
        !list.is_empty() && ticket.has_outlived(list.iter().map(hash))
    }

    /// An old value must not stand in for a later failure, now that the loader has found none.
    pub(super) fn land_absence<S: Keyspace<V>>(&mut self, space: &S) {
        if space.config().options.stale_if_error.is_some() {
            let key = space.config().key(&self.key);
            _ = space.write(Target::key(&key), |slot| slot.purge_if_expired(key));
        }
        self.finish(None, true);
    }

    /// Returns whether the key's old value is served in place of the failure.
    pub(super) fn land_failure<S: Keyspace<V>>(&mut self, space: &S, failure: &Failure) -> bool {
        let stale = space.config().options.stale_if_error.and_then(|_| {
            let key = space.config().key(&self.key);
            let stale = |slot: SlotReader<'_, V>| slot.stale(key).map(|it| it.value().clone());
            space.read(Target::key(&key), stale).ok()?
        });
        if stale.is_some() {
            self.finish(stale, true);
            return true;
        }
        if let KeyState::Ours(ticket, _) = mem::replace(&mut self.state, KeyState::Done(None)) {
            ticket.finish(|| Some(Outcome::Failure(failure.clone())));
        }
        self.remote = None;
        false
    }
}
