//! Reloading a value that is getting old, while readers go on getting it.

use std::{fmt, time::Duration};

use super::{Item, Keyspace, insert_if, load_state::count_load};
use crate::{
    Key, KeyBuf, Result,
    label::Labels,
    store::{SlotReader, Target},
    table::Meta,
    ticket::{Claim, Purpose, Ticket},
};

/// How a refresh ends, unless it is dropped.
enum End<V> {
    /// The flag says whether the value keeps the labels of the old one.
    Store(Item<V>, bool),
    RetryAfter(Duration),
}

type Finish<V> = Box<dyn FnOnce(&KeyBuf, End<V>) -> Result<bool> + Send + Sync>;

/// The duty to reload one key, given to one reader at a time. It can go to any thread or task.
///
/// Dropping it keeps the old value, and lets the next reader try.
#[must_use = "dropping it leaves the refresh to the next reader"]
pub struct Refresh<V> {
    key: KeyBuf,
    finish: Finish<V>,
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
        (self.finish)(&self.key, End::Store(Item::new(value), true))
    }

    /// [`complete`](Self::complete), with a lifetime of its own.
    pub fn complete_with_ttl(self, value: V, ttl: Duration) -> Result<bool> {
        (self.finish)(&self.key, End::Store(Item::new(value).ttl(ttl), true))
    }

    /// [`complete`](Self::complete), where the item's labels replace those of the old value.
    pub fn complete_item(self, item: Item<V>) -> Result<bool> {
        (self.finish)(&self.key, End::Store(item, false))
    }

    /// Gives up after a failure, and asks no reader to try again for this long.
    ///
    /// The old value stays, with its deadline. Returns false if it has been replaced or has left.
    ///
    /// # Errors
    /// In a cluster, if the key's slot is not served in time.
    #[doc(alias = "backoff")]
    pub fn retry_after(self, pause: Duration) -> Result<bool> {
        (self.finish)(&self.key, End::RetryAfter(pause))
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
    S: Keyspace<V> + Clone + Send + Sync + 'static,
{
    space.config().with_key(&key, |key| {
        let found = space.read(Target::key(&key), |slot| {
            let entry = slot.get(key).ok_or_else(|| slot.has_reclaimable(key))?;
            let is_old = entry.meta().refresh_at.is_some_and(|time| slot.has_passed(time));
            let duty = || (slot.claim(key, Purpose::Refresh), entry.labels().cloned());
            Ok((entry.value().clone(), is_old.then(duty)))
        })?;
        Ok(match found {
            Ok((value, Some((Claim::Granted(ticket), labels)))) => {
                Some((value, Some(refresh(space.clone(), key.bytes(), ticket, labels))))
            }
            Ok((value, _)) => Some((value, None)),
            Err(has_expired) => {
                if has_expired {
                    space.reclaim(key.bytes());
                }
                None
            }
        })
    })
}

fn refresh<V, S>(space: S, key: &[u8], ticket: Ticket, labels: Option<Labels>) -> Refresh<V>
where
    S: Keyspace<V> + Send + Sync + 'static,
{
    let started = space.config().now();
    let finish = move |key: &KeyBuf, end| {
        count_load(space.config(), [key].into_iter(), started, matches!(end, End::RetryAfter(_)));
        let key = space.config().key(key);
        // A value that has expired unreclaimed has left all the same.
        let is_current =
            |slot: SlotReader<'_, V>| slot.honours(&ticket) && slot.peek(key).is_some();
        match end {
            End::Store(Item { value, lifetime, labels: given }, keeps_labels) => {
                let (config, given) = (space.config(), given.as_list());
                let labels =
                    if keeps_labels { labels } else { config.register_labels(key.bytes(), given) };
                let hashes = || given.iter().map(|label| config.label_index().hash(label));
                let is_current =
                    |slot: SlotReader<'_, V>| is_current(slot) && !ticket.has_outlived(hashes());
                insert_if(&space, key, value, lifetime, labels.as_ref(), is_current)
                    .map_err(Into::into)?
            }
            End::RetryAfter(pause) => {
                let refresh_at = Some(space.config().now().saturating_add(pause));
                // No reader can tell, so it is no change to the key.
                let postponed = space.write(Target::key(&key), |slot| {
                    let entry = is_current(slot.reader()).then(|| slot.find_mut(key)).flatten();
                    entry.map(|entry| entry.set_meta(Meta { refresh_at, ..entry.meta() })).is_some()
                });
                postponed.map_err(Into::into)
            }
        }
    };
    Refresh { key: KeyBuf::of(key), finish: Box::new(finish) }
}
