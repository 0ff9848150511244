//! Entries that come from a file, another process or a server, and so have a past.

use crate::{
    ErrorKind, Result,
    format::entry_head::EntryHead,
    key::HashedKey,
    store::{Prepared, SlotWriter},
    time::{Lifetime, Timestamp},
};

/// [`SlotWriter::prepare`] for an entry that keeps its times, labels and hotness. Arriving never
/// gives it longer than it had, nor a longer idle time than this store allows.
#[inline(always)]
pub(crate) fn prepare_arrival<V>(
    slot: &SlotWriter<'_, V>,
    key: HashedKey<'_>,
    value: &V,
    EntryHead { times, hotness, labels, .. }: EntryHead<'_>,
) -> Result<Prepared> {
    let labels = slot.config().register_labels(key.bytes(), labels);
    let mut prepared = slot.prepare(key, value, Lifetime::Forever, labels)?;
    let meta = &mut prepared.meta;
    // Where reads do not extend an idle deadline, it is a plain one.
    let deadline = if meta.idle_deadline.is_some() { times.deadline } else { times.expires_at() };
    let timestamp = |millis| slot.config().wall_offset().timestamp_of_millis(millis);
    let no_later = |fresh: Timestamp, stored: Option<u64>| {
        stored.map_or(fresh, |stored| fresh.min(timestamp(stored)))
    };
    meta.deadline = deadline.map(timestamp);
    meta.idle_deadline = meta.idle_deadline.map(|fresh| no_later(fresh, times.idle_deadline));
    meta.refresh_at = meta.refresh_at.map(|fresh| no_later(fresh, times.refresh_at));
    prepared.hotness = Some(hotness);
    Ok(prepared)
}

/// Takes `value` and stores it, unless that would mean evicting. It stays with the caller
/// otherwise, to be dropped with no lock held. It fails if the value cannot be logged.
pub fn put_in_free_room<V>(
    slot: &mut SlotWriter<'_, V>,
    key: HashedKey<'_>,
    value: &mut Option<V>,
    lifetime: Lifetime,
) -> Result<()> {
    let Some(unstored) = value else { return Ok(()) };
    let prepared = slot.prepare(key, unstored, lifetime, None);
    put_if_free(slot, key, value, prepared)
}

/// [`put_in_free_room`] for a value that has been prepared. One that can never fit just stays.
#[inline(always)]
pub(crate) fn put_if_free<V>(
    slot: &mut SlotWriter<'_, V>,
    key: HashedKey<'_>,
    value: &mut Option<V>,
    prepared: Result<Prepared>,
) -> Result<()> {
    match prepared {
        Ok(prepared) if slot.claim_free_room(prepared.usage::<V>(key)) => {
            slot.try_put(key, value, prepared);
        }
        Err(error) if error.kind() != ErrorKind::TooLarge => return Err(error.at_key(key.bytes())),
        _ => {}
    }
    Ok(())
}
