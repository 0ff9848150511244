use std::{convert::Infallible, sync::Arc};

use crate::{
    Error, Slot,
    config::StoreConfig,
    key::HashedKey,
    slot::Slots,
    store::{SlotReader, SlotWriter, Store, Target},
};

/// Finds and locks the slot of a call: in one store, or wherever a cluster has it now.
///
/// The closure runs once, or not at all if an error comes back. Either way it is consumed, so a
/// caller keeps the user's values outside it, to be dropped with no lock held.
pub trait Keyspace<V> {
    /// Why a slot could not be reached.
    type Error: Into<Error> + Send;

    /// Whether one store has all the slots, so that a walk can take a partition at a time.
    const IS_ONE_STORE: bool = false;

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

    /// Stores a value that has no time, weight or label. It stays in `value` if it is too large, or
    /// if making room would mean waiting. The caller then takes the general path.
    #[inline(always)]
    fn try_insert_plain(
        &self,
        key: HashedKey<'_>,
        value: &mut Option<V>,
    ) -> Result<(), Self::Error> {
        self.write(
            Target::key(&key),
            #[inline(always)]
            move |slot| slot.try_insert_plain(key, value),
        )
    }

    /// Runs `f` on each of its stores, with no lock held.
    fn for_each_store(&self, f: impl FnMut(&Store<V>));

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

    /// Reclaims a key's expired entry, if that takes no waiting.
    fn reclaim(&self, _key: &[u8]) {}

    /// Fails if entries of this slot cannot have labels.
    fn allow_labels(&self, _slot: Slot) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Starts loading the entries of a batch.
    fn prefetch(&self, _keys: &[HashedKey<'_>]) {}
}

/// One step of a walk over all slots: runs `f` on the parts of `slot`, and perhaps of more slots
/// after it, and tells it which.
pub(crate) fn read_step<V, S: Keyspace<V>, R>(
    space: &S,
    slot: Slot,
    f: impl FnOnce(&[SlotReader<'_, V>], Slots) -> R,
) -> Result<R, S::Error> {
    if S::IS_ONE_STORE {
        space.read(Target::partition(slot), |part| f(&[part], part.locked_slots()))
    } else {
        space.read_parts(slot, |parts| f(parts, slot..=slot))
    }
}

/// [`read_step`] for a walk that writes. `f` runs on each part in turn.
pub(crate) fn write_step<V, S: Keyspace<V>>(
    space: &S,
    slot: Slot,
    mut f: impl FnMut(&mut SlotWriter<'_, V>, Slots),
) -> Result<(), S::Error> {
    if S::IS_ONE_STORE {
        space.write(Target::partition(slot), |part| {
            let slots = part.reader().locked_slots();
            f(part, slots);
        })
    } else {
        space.write_parts(slot, |part| f(part, slot..=slot))
    }
}

impl<V> Keyspace<V> for Arc<Store<V>> {
    type Error = Infallible;

    const IS_ONE_STORE: bool = true;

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
        Ok(self.read_target(target, f))
    }

    #[inline(always)]
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R, Infallible> {
        Ok(self.write_target(target, f))
    }

    #[inline(always)]
    fn try_insert_plain(
        &self,
        key: HashedKey<'_>,
        value: &mut Option<V>,
    ) -> Result<(), Infallible> {
        Store::try_insert_plain(self, key, value);
        Ok(())
    }

    fn for_each_store(&self, mut f: impl FnMut(&Store<V>)) {
        f(self);
    }

    #[inline]
    fn reclaim(&self, key: &[u8]) {
        Store::reclaim(self, key);
    }

    #[inline]
    fn prefetch(&self, keys: &[HashedKey<'_>]) {
        Store::prefetch_batch(keys, |_| self);
    }
}
