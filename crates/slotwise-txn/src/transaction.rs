use std::{
    fmt,
    time::{Duration, SystemTime},
};

use slotwise_core::{
    Key, KeyBuf, Result, Ttl, Update,
    raw::{Entry, Lifetime, SlotReader, StoreConfig, Timestamp, bytes_of, ops::Action},
};

use crate::draft::{Draft, Pending, Scope};

/// The keys of one slot, as a transaction's closure sees and changes them.
///
/// It sees its own writes and nobody else's, and no key expires while it runs. Every method fails
/// with [`UndeclaredKey`](slotwise_core::ErrorKind::UndeclaredKey) for a key outside the
/// transaction's list or tag.
pub struct Transaction<'a, V> {
    pub(crate) slot: SlotReader<'a, V>,
    pub(crate) scope: Scope<'a>,
    pub(crate) draft: &'a mut Draft<V>,
}

impl<'a, V> Transaction<'a, V> {
    /// A key's value.
    #[inline]
    pub fn get(&self, key: impl Key) -> Result<Option<&V>> {
        Ok(self.value(self.position(key)?))
    }

    /// Whether a key has a value.
    pub fn contains_key(&self, key: impl Key) -> Result<bool> {
        Ok(self.get(key)?.is_some())
    }

    /// How long a key has until its deadline, or `None` if it has no value.
    pub fn ttl(&self, key: impl Key) -> Result<Option<Ttl>> {
        let position = self.position(&key)?;
        let value_and_lifetime = self.value(position).zip(self.lifetime(position));
        Ok(value_and_lifetime.map(|(value, lifetime)| {
            let deadline = self.config().deadline(&KeyBuf::of(key), value, lifetime);
            Ttl::until(deadline, || self.config().now())
        }))
    }

    /// The keys of the transaction's list or tag that have a value, sorted. Listing a tag's keys
    /// does not count as reading them.
    pub fn keys(&self) -> Vec<Vec<u8>> {
        let mut keys = match self.scope {
            Scope::Keys(keys) => keys.iter().map(|key| key.bytes().to_vec()).collect(),
            Scope::Tag(_) => self.draft.tagged_keys(),
        };
        keys.retain(|key| matches!(self.get(key), Ok(Some(_))));
        if let Scope::Tag(tag) = self.scope {
            let stored = self.slot.tagged(tag).map(Entry::key);
            keys.extend(stored.filter(|key| !self.draft.has_used(key)).map(<[u8]>::to_vec));
        }
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// Stores a value with the cache's usual lifetime.
    #[inline]
    pub fn insert(&mut self, key: impl Key, value: V) -> Result<()> {
        self.put(key, value, Lifetime::Default)
    }

    /// Stores a value that expires `ttl` after the commit.
    pub fn insert_with_ttl(&mut self, key: impl Key, value: V, ttl: Duration) -> Result<()> {
        self.put(key, value, Lifetime::For(ttl))
    }

    /// Decides a key's next value from its present one.
    #[inline]
    pub fn update(
        &mut self,
        key: impl Key,
        decide: impl FnOnce(Option<&V>) -> Update<V>,
    ) -> Result<()> {
        let position = self.position(key)?;
        match Action::of(decide(self.value(position)), || self.lifetime(position)) {
            Action::Keep => {}
            Action::Put(value, lifetime, keeps_labels) => {
                let labels_from = self.labels_from(position).filter(|_| keeps_labels);
                self.draft.set(position, Pending::New(value, lifetime, labels_from));
            }
            Action::Remove => self.draft.set(position, Pending::Removed),
        }
        Ok(())
    }

    /// Removes a key. Returns whether it had a value.
    pub fn remove(&mut self, key: impl Key) -> Result<bool> {
        let position = self.position(key)?;
        let had_value = self.value(position).is_some();
        self.draft.set(position, Pending::Removed);
        Ok(had_value)
    }

    /// Moves a value, its deadline and its labels to another key, over any value there. Returns false, and
    /// changes nothing, if `from` has no value.
    pub fn rename(&mut self, from: impl Key, to: impl Key) -> Result<bool> {
        let (from, to) = (self.position(from)?, self.position(to)?);
        let Some(moved) = self.take(from) else { return Ok(false) };
        self.draft.set(to, moved);
        Ok(true)
    }

    /// Makes a key expire after `ttl`. Returns whether it has a value.
    pub fn expire(&mut self, key: impl Key, ttl: Duration) -> Result<bool> {
        self.set_deadline(key, Some(self.config().now().saturating_add(ttl)))
    }

    /// Makes a key expire at `deadline`. Returns whether it has a value.
    pub fn expire_at(&mut self, key: impl Key, deadline: SystemTime) -> Result<bool> {
        self.set_deadline(key, Some(self.config().wall_offset().timestamp(deadline)))
    }

    /// Clears a key's deadline. Returns whether it has a value.
    pub fn persist(&mut self, key: impl Key) -> Result<bool> {
        self.set_deadline(key, None)
    }

    fn set_deadline(&mut self, key: impl Key, deadline: Option<Timestamp>) -> Result<bool> {
        let position = self.position(key)?;
        let pending = match self.take(position) {
            Some(Pending::New(value, _, labels)) => Pending::New(value, deadline.into(), labels),
            Some(Pending::Stored { from, .. }) => Pending::Stored { from, deadline },
            _ => return Ok(false),
        };
        self.draft.set(position, pending);
        Ok(true)
    }

    #[inline]
    fn put(&mut self, key: impl Key, value: V, lifetime: Lifetime) -> Result<()> {
        match self.position(key) {
            Ok(position) => self.draft.set(position, Pending::New(value, lifetime, None)),
            Err(error) => {
                self.draft.discard(value);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Removes a key from the draft's view and returns what it held, if anything.
    fn take(&mut self, position: usize) -> Option<Pending<V>> {
        self.value(position)?;
        Some(match self.draft.swap(position, Pending::Removed) {
            Pending::Untouched => {
                Pending::Stored { from: position, deadline: self.stored(position)?.meta().deadline }
            }
            pending => pending,
        })
    }

    #[inline]
    fn position(&self, key: impl Key) -> Result<usize> {
        self.draft.position(self.scope, bytes_of(&key, &mut KeyBuf::new()))
    }

    #[inline]
    fn value(&self, position: usize) -> Option<&V> {
        match self.draft.get(position) {
            None => self.stored(position).map(Entry::value),
            Some(Pending::New(value, ..)) => Some(value),
            Some(&Pending::Stored { from, .. }) => self.stored(from).map(Entry::value),
            Some(_) => None,
        }
    }

    fn lifetime(&self, position: usize) -> Option<Lifetime> {
        match self.draft.get(position) {
            None => Some(self.stored(position)?.meta().deadline.into()),
            Some(&Pending::New(_, lifetime, _)) => Some(lifetime),
            Some(&Pending::Stored { deadline, .. }) => Some(deadline.into()),
            Some(_) => None,
        }
    }

    /// The position of the stored value whose labels a key's present value has.
    #[inline]
    fn labels_from(&self, position: usize) -> Option<usize> {
        match self.draft.get(position) {
            None => Some(position),
            Some(&Pending::New(_, _, from)) => from,
            Some(&Pending::Stored { from, .. }) => Some(from),
            Some(_) => None,
        }
    }

    #[inline]
    fn stored(&self, position: usize) -> Option<&'a Entry<V>> {
        self.draft.with_key(self.scope, self.config(), position, |key| self.slot.peek(key))
    }

    #[inline]
    fn config(&self) -> &'a StoreConfig<V> {
        self.slot.store().config()
    }
}

impl<V> fmt::Debug for Transaction<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").field("slot", &self.slot.slot()).finish_non_exhaustive()
    }
}
