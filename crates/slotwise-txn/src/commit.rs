//! Applying a draft, whole or not at all.

use std::mem;

use slotwise_core::{
    Result,
    raw::{HashedKey, Lifetime, Prepared, SlotWriter, Usage},
};
use smallvec::SmallVec;

use crate::draft::Pending;

/// `keys` and `pending` go by position. Keys past the end of `pending` are untouched.
#[inline]
pub(crate) fn commit<V>(
    slot: &mut SlotWriter<'_, V>,
    keys: &[HashedKey<'_>],
    pending: &mut [Pending<V>],
) -> Result<()> {
    let mut prepared = SmallVec::new();
    let need = prepare(slot, keys, pending, &mut prepared)?;
    slot.check_room(written(keys, pending), need)?;

    // Nothing can fail from here on. Renamed values leave their keys before any is overwritten.
    for (position, pending) in pending.iter_mut().enumerate() {
        if let Pending::Stored { from, deadline } = *pending
            && from != position
            && let Some(entry) = slot.unlink(keys[from])
        {
            *pending = Pending::New(entry.into_value(), deadline.into(), None);
        }
    }
    let mut untouched = SmallVec::<[HashedKey<'_>; 4]>::new();
    for (position, &key) in keys.iter().enumerate() {
        match pending.get_mut(position).map(|pending| mem::replace(pending, Pending::Untouched)) {
            Some(Pending::New(value, ..)) => {
                slot.put(
                    key,
                    value,
                    prepared[position].take().expect("every new value was prepared"),
                );
            }
            Some(Pending::Removed) => _ = slot.remove(key),
            Some(Pending::Stored { deadline, .. }) => {
                slot.set_deadline(key, deadline);
                untouched.push(key);
            }
            None | Some(Pending::Untouched) => untouched.push(key),
        }
    }
    for key in untouched {
        slot.reader().touch(key);
        slot.spare(key);
    }
    Ok(())
}

/// The keys whose entries, if they have any, will be replaced or removed.
#[inline]
fn written<'k, V>(
    keys: &[HashedKey<'k>],
    pending: &[Pending<V>],
) -> impl Iterator<Item = HashedKey<'k>> {
    let is_written = |&(position, pending): &(usize, &Pending<V>)| match *pending {
        Pending::Untouched => false,
        Pending::Stored { from, .. } => from != position,
        Pending::Removed | Pending::New(..) => true,
    };
    pending.iter().enumerate().filter(is_written).map(|(position, _)| keys[position])
}

/// Runs the user's closures for every value that gets a new key, and returns the room they need.
#[inline]
fn prepare<V>(
    slot: &SlotWriter<'_, V>,
    keys: &[HashedKey<'_>],
    pending: &[Pending<V>],
    prepared: &mut SmallVec<[Option<Prepared>; 4]>,
) -> Result<Usage> {
    let mut need = Usage::default();
    let stored = |position: usize| slot.reader().peek(keys[position]);
    for (position, (pending, &key)) in pending.iter().zip(keys).enumerate() {
        let write = match *pending {
            Pending::New(ref value, lifetime, labels_from) => Some((value, lifetime, labels_from)),
            Pending::Stored { from, deadline } if from != position => {
                stored(from).map(|entry| (entry.value(), Lifetime::from(deadline), Some(from)))
            }
            _ => None,
        };
        let ready = write.map(|(value, lifetime, labels_from)| {
            let labels = labels_from.filter(|_| slot.config().has_had_labels()).and_then(|from| {
                let labels = stored(from)?.labels();
                if from == position {
                    labels.cloned()
                } else {
                    slot.config().move_labels(key.bytes(), labels)
                }
            });
            slot.prepare(key, value, lifetime, labels)
        });
        let ready = ready.transpose()?;
        need = need + ready.as_ref().map_or(Usage::default(), |ready| ready.usage::<V>(key));
        prepared.push(ready);
    }
    Ok(need)
}
