//! [`Request`]: one call on one node, which follows no redirect.

use std::fmt;

use slotwise_core::{
    Key, Result,
    raw::{Keyspace, Lifetime, SlotReader, SlotWriter, Store, StoreConfig, Target, ops},
};

use super::Node;
use crate::node::{Mode, Refusal};

/// One request to one [`Node`]. Making it uses it up, as it uses up Redis's ASKING.
#[must_use = "a request does nothing until one of its methods is called"]
pub struct Request<'a, V> {
    pub(crate) node: &'a Node<V>,
    pub(crate) mode: Mode,
}

impl<V: Send + Sync + 'static> Request<'_, V> {
    /// A clone of a key's value.
    pub fn get(self, key: impl Key) -> Result<Option<V>, Refusal>
    where
        V: Clone,
    {
        ops::get(&self, key)
    }

    /// The values of keys of one slot, at one moment, like Redis's MGET.
    pub fn get_many(self, keys: &[impl Key]) -> Result<Vec<Option<V>>, Refusal>
    where
        V: Clone,
    {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        self.config().with_keys(keys, |keys| {
            self.read(Target::keys(keys).map_err(|_| Refusal::CrossSlot)?, |slot| {
                keys.iter().map(|&key| slot.get(key).map(|entry| entry.value().clone())).collect()
            })
        })
    }

    /// Stores a value. The inner error is that it can never fit.
    pub fn insert(self, key: impl Key, value: V) -> Result<Result<()>, Refusal> {
        ops::insert(&self, key, value, Lifetime::Default)
    }

    /// Removes a key and returns its value.
    pub fn remove(self, key: impl Key) -> Result<Option<V>, Refusal> {
        ops::remove(&self, key)
    }
}

#[doc(hidden)]
impl<V: Send + Sync + 'static> Keyspace<V> for Request<'_, V> {
    type Error = Refusal;

    #[inline(always)]
    fn config(&self) -> &StoreConfig<V> {
        &self.node.cluster.config
    }

    #[inline]
    fn read<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(SlotReader<'_, V>) -> R,
    ) -> Result<R, Refusal> {
        let node = self.node;
        let outcome =
            node.local().read(target, self.mode, |slot| node.is_current().then(|| f(slot)));
        self.conclude(target, outcome.map_err(|refused| refused.1))
    }

    #[inline]
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R, Refusal> {
        let node = self.node;
        let outcome =
            node.local().write(target, self.mode, |slot| node.is_current().then(|| f(slot)));
        self.conclude(target, outcome.map_err(|refused| refused.1))
    }

    fn for_each_store(&self, mut f: impl FnMut(&Store<V>)) {
        f(&self.node.local().store);
    }
}

impl<V: Send + Sync + 'static> Request<'_, V> {
    /// Another node may have taken this one's place in the table, and its answers are not this one's.
    #[inline(always)]
    fn conclude<R>(
        &self,
        target: Target<'_>,
        outcome: Result<Option<R>, Refusal>,
    ) -> Result<R, Refusal> {
        match outcome {
            Ok(Some(result)) => {
                self.node.cluster.traffic.count(target);
                Ok(result)
            }
            Err(refusal) if self.node.is_current() => Err(refusal),
            _ => Err(Refusal::Unreachable),
        }
    }
}

impl<V> fmt::Debug for Request<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("node", self.node).finish_non_exhaustive()
    }
}
