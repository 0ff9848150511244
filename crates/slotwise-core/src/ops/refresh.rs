//! Reloading a value that is getting old, while readers go on getting it.

use std::{fmt, future::ready, sync::Arc, time::Duration};

use super::{Item, Keyspace, Landing, insert_if, load_state::count_load, now};
use crate::{
    Key, KeyBuf, Result,
    config::StoreConfig,
    label::Labels,
    store::{SlotReader, Target},
    table::Meta,
    ticket::{Claim, Purpose, Ticket},
};

/// How a refresh ends, unless it is dropped.
#[derive(Debug)]
pub enum RefreshEnd<V> {
    /// With a new value. The flag says whether it keeps the labels of the old one.
    Store(Item<V>, bool),
    /// With a failure, after which no reader should try for this long.
    RetryAfter(Duration),
}

/// It is given the key, the end, and whether the caller blocks.
type Finish<V> = Box<dyn FnOnce(KeyBuf, RefreshEnd<V>, bool) -> Landing + Send + Sync>;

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
        now((self.finish)(self.key, RefreshEnd::Store(Item::new(value), true), true))
    }

    /// [`complete`](Self::complete), with a lifetime of its own.
    pub fn complete_with_ttl(self, value: V, ttl: Duration) -> Result<bool> {
        now((self.finish)(self.key, RefreshEnd::Store(Item::new(value).ttl(ttl), true), true))
    }

    /// [`complete`](Self::complete), where the item's labels replace those of the old value.
    pub fn complete_item(self, item: Item<V>) -> Result<bool> {
        now((self.finish)(self.key, RefreshEnd::Store(item, false), true))
    }

    /// Gives up after a failure, and asks no reader to try again for this long.
    ///
    /// The old value stays, with its deadline. Returns false if it has been replaced or has left.
    ///
    /// # Errors
    /// In a cluster, if the key's slot is not served in time.
    #[doc(alias = "backoff")]
    pub fn retry_after(self, pause: Duration) -> Result<bool> {
        now((self.finish)(self.key, RefreshEnd::RetryAfter(pause), true))
    }

    /// [`complete`](Self::complete) for a task, which it does not block on a remote slot.
    pub async fn complete_async(self, value: V) -> Result<bool> {
        self.complete_item_async(Item::new(value)).await
    }

    /// [`complete_item`](Self::complete_item) for a task, which it does not block on a remote slot.
    pub async fn complete_item_async(self, item: Item<V>) -> Result<bool> {
        (self.finish)(self.key, RefreshEnd::Store(item, false), false).await
    }

    /// [`retry_after`](Self::retry_after) for a task, which it does not block on a remote slot.
    pub async fn retry_after_async(self, pause: Duration) -> Result<bool> {
        (self.finish)(self.key, RefreshEnd::RetryAfter(pause), false).await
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
    V: Clone + Send + Sync + 'static,
    S: Keyspace<V> + Clone + Send + Sync + 'static,
{
    space.config().with_key(&key, |key| {
        let found = space.read(Target::key(&key), |slot| {
            let entry = slot.get(key).ok_or_else(|| slot.has_reclaimable(key))?;
            let is_old = entry.meta().refresh_at.is_some_and(|time| slot.has_passed(time));
            let duty = || {
                (
                    slot.claim(key, Purpose::Refresh),
                    entry.labels().cloned(),
                    slot.store().config().clone(),
                )
            };
            Ok((entry.value().clone(), is_old.then(duty)))
        })?;
        Ok(match found {
            Ok((value, Some((Claim::Granted(ticket), labels, config)))) => {
                let space = space.clone();
                let finish = move |key: KeyBuf, end, _| -> Landing {
                    Box::pin(ready(finish_refresh(&space, &key, (ticket, labels), end)))
                };
                Some((value, Some(new_refresh(config, key.bytes(), finish))))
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

/// A refresh that ends with `finish`, and then counts as a load.
pub fn new_refresh<V: Send + Sync + 'static>(
    config: Arc<StoreConfig<V>>,
    key: &[u8],
    finish: impl FnOnce(KeyBuf, RefreshEnd<V>, bool) -> Landing + Send + Sync + 'static,
) -> Refresh<V> {
    let started = config.now();
    let finish = move |key: KeyBuf, end, blocks| {
        count_load(&config, [&key].into_iter(), started, matches!(end, RefreshEnd::RetryAfter(_)));
        finish(key, end, blocks)
    };
    Refresh { key: KeyBuf::of(key), finish: Box::new(finish) }
}

/// Ends a refresh, unless its ticket is void. `labels` are those of the old value.
fn finish_refresh<V, S: Keyspace<V>>(
    space: &S,
    key: &[u8],
    (ticket, labels): (Ticket, Option<Labels>),
    end: RefreshEnd<V>,
) -> Result<bool> {
    let (config, key) = (space.config(), space.config().key(key));
    // A value that has expired unreclaimed has left all the same.
    let is_current = |slot: SlotReader<'_, V>| slot.honours(&ticket) && slot.peek(key).is_some();
    match end {
        RefreshEnd::Store(Item { value, lifetime, labels: given }, keeps_labels) => {
            let given = given.as_list();
            let labels =
                if keeps_labels { labels } else { config.register_labels(key.bytes(), given) };
            let hashes = || given.iter().map(|label| config.label_index().hash(label));
            let is_current =
                |slot: SlotReader<'_, V>| is_current(slot) && !ticket.has_outlived(hashes());
            insert_if(space, key, value, lifetime, labels.as_ref(), is_current)
                .map_err(Into::into)?
        }
        RefreshEnd::RetryAfter(pause) => {
            let refresh_at = Some(config.now().saturating_add(pause));
            // No reader can tell, so it is no change to the key.
            let postponed = space.write(Target::key(&key), |slot| {
                let entry = is_current(slot.reader()).then(|| slot.find_mut(key)).flatten();
                entry.map(|entry| entry.set_meta(Meta { refresh_at, ..entry.meta() })).is_some()
            });
            postponed.map_err(Into::into)
        }
    }
}
