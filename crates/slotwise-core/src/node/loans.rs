//! For a store that holds entries only during a call, because they live in another process.
//!
//! Its tickets outlast the entries. Each has a digest of what its key held when it was issued, and
//! is void once the key is seen to hold something else.

use crate::{
    change::Origin,
    key::HashedKey,
    store::{Prepared, SlotWriter},
    table::Meta,
};

/// Puts an entry in without that being a change to its key. Where the store gives entries an idle
/// deadline or a refresh time, it takes those that `times` has.
pub fn lend<V>(
    slot: &mut SlotWriter<'_, V>,
    key: HashedKey<'_>,
    value: V,
    mut prepared: Prepared,
    times: Meta,
) {
    let meta = &mut prepared.meta;
    meta.idle_deadline = meta.idle_deadline.map(|fresh| times.idle_deadline.unwrap_or(fresh));
    meta.refresh_at = meta.refresh_at.map(|fresh| times.refresh_at.unwrap_or(fresh));
    slot.on_behalf_of(Origin::Loan, |slot| slot.put(key, value, prepared));
}

/// Takes every entry out, in the same way. The result owns all the values that this writer would
/// have dropped, so that the caller can drop them after its own locks too.
pub fn end_loans<V>(slot: &mut SlotWriter<'_, V>) -> impl Sized + use<V> {
    slot.on_behalf_of(Origin::Loan, SlotWriter::clear);
    slot.partition.deferred.departures.take_unannounced()
}

/// Gives the key's new tickets this digest, and voids those that have another.
pub fn check_digest<V>(slot: &mut SlotWriter<'_, V>, key: HashedKey<'_>, digest: u64) {
    slot.store().tickets.check_digest(key, digest);
}
