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
    prepare(slot, keys, pending, &mut prepared)?;

    // Nothing can fail from here on. Renamed values leave their keys before any is overwritten.
    for (position, pending) in pending.iter_mut().enumerate() {
        if let Pending::Stored { from, deadline } = *pending
            && from != position
            && let Some(entry) = slot.unlink(keys[from])
        {
            *pending = Pending::New(entry.into_value(), deadline.into());
        }
    }
    let mut untouched = SmallVec::<[HashedKey<'_>; 4]>::new();
    for (position, &key) in keys.iter().enumerate() {
        match pending.get_mut(position).map(|pending| mem::replace(pending, Pending::Untouched)) {
            Some(Pending::New(value, _)) => {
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

/// Runs the user's closures for every value that gets a new key, and checks that together they fit.
#[inline]
fn prepare<V>(
    slot: &SlotWriter<'_, V>,
    keys: &[HashedKey<'_>],
    pending: &[Pending<V>],
    prepared: &mut SmallVec<[Option<Prepared<V>>; 4]>,
) -> Result<()> {
    let mut need = Usage::default();
    for (position, (pending, &key)) in pending.iter().zip(keys).enumerate() {
        let value = match *pending {
            Pending::New(ref value, lifetime) => Some((value, lifetime)),
            Pending::Stored { from, deadline } if from != position => slot
                .reader()
                .peek(keys[from])
                .map(|entry| (entry.value(), Lifetime::from(deadline))),
            _ => None,
        };
        let ready =
            value.map(|(value, lifetime)| slot.prepare(key, value, lifetime)).transpose()?;
        need = need + ready.as_ref().map_or(Usage::default(), |ready| ready.usage(key));
        prepared.push(ready);
    }
    slot.check_fits(need)
}
