use std::{convert::Infallible, slice, sync::Arc};

use crate::{
    Error, ErrorKind, Slot,
    key::{HashedKey, quoted},
    slot::hash_tag,
    store::{SlotReader, SlotWriter, Store, StoreConfig},
};

/// What a call is about to touch.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// The slot.
    pub slot: Slot,
    /// Its keys, or `None` for any of the slot's.
    pub keys: Option<&'a [HashedKey<'a>]>,
}

impl<'a> Target<'a> {
    /// One key.
    #[inline(always)]
    pub fn key(key: &'a HashedKey<'a>) -> Self {
        Self { slot: key.slot(), keys: Some(slice::from_ref(key)) }
    }

    /// Some keys, which must share a slot.
    ///
    /// # Errors
    /// [`ErrorKind::CrossSlot`] if they do not.
    #[inline]
    pub fn keys(keys: &'a [HashedKey<'a>]) -> Result<Self, Error> {
        let slot = keys.first().map_or(Slot::wrapping(0), |key| key.slot());
        match keys.iter().find(|key| key.slot() != slot) {
            None => Ok(Self { slot, keys: Some(keys) }),
            Some(&stray) => Err(cross_slot(keys[0], stray)),
        }
    }

    /// A whole slot.
    pub fn slot(slot: Slot) -> Self {
        Self { slot, keys: None }
    }
}

#[cold]
fn cross_slot(a: HashedKey<'_>, b: HashedKey<'_>) -> Error {
    let tag = hash_tag(a.bytes()).or(hash_tag(b.bytes())).unwrap_or(b"group");
    let [fixed_a, fixed_b] = [a, b].map(|key| match hash_tag(key.bytes()) {
        Some(its_tag) if its_tag == tag => quoted(key.bytes()),
        _ => quoted(&[b"{", tag, b"}:", key.bytes()].concat()),
    });
    let message = format!(
        "CROSSSLOT keys {} (slot {}) and {} (slot {}) hash to different slots. \
         Give them one hash tag, as in {fixed_a} and {fixed_b}",
        quoted(a.bytes()),
        a.slot(),
        quoted(b.bytes()),
        b.slot(),
    );
    Error::new(ErrorKind::CrossSlot, message)
}

/// Finds and locks the slot of a call: in one store, or wherever a cluster has it now.
///
/// The closure runs once, or not at all if an error comes back. Either way it is consumed, so a
/// caller keeps the user's values outside it, to be dropped with no lock held.
pub trait Keyspace<V> {
    /// Why a slot could not be reached.
    type Error;

    /// What its stores share.
    fn config(&self) -> &StoreConfig<V>;

    /// Runs `f` with the slot's lock shared.
    fn read<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(SlotReader<'_, V>) -> R,
    ) -> Result<R, Self::Error>;

    /// Runs `f` with the slot's lock held alone.
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R, Self::Error>;

    /// Stores a value by a shorter way than [`write`](Self::write), or else gives it back.
    #[inline(always)]
    fn insert_plainly(&self, _key: HashedKey<'_>, value: V) -> Result<(), V> {
        Err(value)
    }

    /// Runs `f` on all of a slot at one moment. Its keys are in two parts while it is half moved.
    #[inline]
    fn read_parts<R>(
        &self,
        slot: Slot,
        f: impl FnOnce(&[SlotReader<'_, V>]) -> R,
    ) -> Result<R, Self::Error> {
        self.read(Target::slot(slot), |slot| f(&[slot]))
    }

    /// Runs `f` on each [part](Self::read_parts) of a slot, with the locks of all held alone.
    #[inline]
    fn write_parts(
        &self,
        slot: Slot,
        f: impl FnMut(&mut SlotWriter<'_, V>),
    ) -> Result<(), Self::Error> {
        self.write(Target::slot(slot), f)
    }

    /// Starts loading the entries of a batch.
    fn prefetch(&self, _keys: &[HashedKey<'_>]) {}
}

impl<V> Keyspace<V> for Arc<Store<V>> {
    type Error = Infallible;

    #[inline(always)]
    fn config(&self) -> &StoreConfig<V> {
        Store::config(self)
    }

    #[inline(always)]
    fn read<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(SlotReader<'_, V>) -> R,
    ) -> Result<R, Infallible> {
        if let Some(&[key]) = target.keys {
            self.prefetch_entry(key);
        }
        Ok(self.read_slot(target.slot, f))
    }

    #[inline(always)]
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R, Infallible> {
        if let Some(&[key]) = target.keys {
            self.prefetch_entry(key);
        }
        Ok(self.write_keys(target, f))
    }

    #[inline(always)]
    fn insert_plainly(&self, key: HashedKey<'_>, value: V) -> Result<(), V> {
        Store::insert_plainly(self, key, value)
    }

    #[inline]
    fn prefetch(&self, keys: &[HashedKey<'_>]) {
        Store::prefetch_batch(keys, |_| self);
    }
}
