//! Removing many keys. Each call also keeps the loads under way that it covers from being cached.

use super::{
    Keyspace,
    keyspace::write_step,
    scan::{earlier, start_after},
};
use crate::{
    Key, KeyBuf, Slot,
    key::{HashedTag, Position},
    store::{SlotReader, Target},
    table::Entry,
    ticket::Purpose,
    trace,
};

/// Removes every entry, a partition at a time.
pub fn clear<V, S: Keyspace<V>>(space: &S) -> Result<(), S::Error> {
    let _flush = space.config().put_off_flush_of_all();
    let mut next = Some(Slot::FIRST);
    while let Some(slot) = next {
        write_step(space, slot, |part, slots| {
            part.clear_slots(&slots);
            next = slots.end().next();
        })?;
    }
    trace::cleared(space.config());
    Ok(())
}

/// Removes the entries that `keep` refuses.
pub fn retain<V, S: Keyspace<V>>(
    space: &S,
    mut keep: impl FnMut(&[u8], &V) -> bool,
) -> Result<(), S::Error> {
    // `keep` is not asked about a value that has expired or is still loading.
    let goes = |slot: SlotReader<'_, V>, entry: &Entry<V>| {
        !slot.is_live(entry) || !keep(entry.key(), entry.value())
    };
    remove_where(space, |_| true, goes).map(|it| trace::invalidated(space.config(), "retain", it))
}

/// Removes the keys that start with `prefix`, and returns how many there were.
pub fn invalidate_prefix<V, S: Keyspace<V>>(
    space: &S,
    prefix: impl Key,
) -> Result<usize, S::Error> {
    let prefix = KeyBuf::of(prefix);
    remove_where(space, |key| key.starts_with(&prefix), |_, it| it.key().starts_with(&prefix))
        .inspect(|&removed| trace::invalidated(space.config(), "prefix", removed))
}

/// Removes the keys of a tag atomically, and returns how many there were.
pub fn invalidate_tag<V, S: Keyspace<V>>(space: &S, tag: impl Key) -> Result<usize, S::Error> {
    let (tag, mut removed) = (HashedTag::new(tag), 0);
    space.write_parts(tag.slot(), |slot| removed += slot.remove_tag(&tag))?;
    trace::invalidated(space.config(), "tag", removed);
    Ok(removed)
}

/// Removes the entries that have a label, and returns how many there were.
pub fn invalidate_label<V, S: Keyspace<V>>(space: &S, label: impl Key) -> Result<usize, S::Error> {
    let (label, config, mut removed) = (KeyBuf::of(label), space.config(), 0);
    let _flush = config.put_off_flush_of_all();
    // A load enters its labels in the index before it checks for this, so one of the two sees it.
    space.for_each_store(|store| store.note_invalidated_label(&label));
    let has_label = |entry: &Entry<V>| entry.label_list().iter().any(|it| *it == *label);
    loop {
        let renames = config.label_index().renames();
        for key in config.label_index().keys(&label) {
            let key = config.key(&key);
            // An entry of a slot that takes no labels has none, whatever a replica still holds.
            if space.allow_labels(key.slot()).is_ok() {
                removed += usize::from(space.write(Target::key(&key), |slot| {
                    slot.reader().find(key).is_some_and(has_label) && slot.discard(key)
                })?);
            }
        }
        if config.label_index().renames() == renames {
            trace::invalidated(config, "label", removed);
            return Ok(removed);
        }
    }
}

/// Walks all slots. `goes` is asked about expired entries too. Returns how many live ones went.
fn remove_where<V, S: Keyspace<V>>(
    space: &S,
    voids_load: impl Fn(&[u8]) -> bool,
    mut goes: impl FnMut(SlotReader<'_, V>, &Entry<V>) -> bool,
) -> Result<usize, S::Error> {
    let _flush = space.config().put_off_flush_of_all();
    let (mut next, mut removed) = (Some(Position::new(Slot::FIRST, 0)), 0);
    while let Some(from) = next {
        let (mut within, mut after) = (None, None);
        write_step(space, from.slot(), |part, slots| {
            part.partition.void_tickets(&slots, |key, it| it == Purpose::Load && voids_load(key));
            let slot = part.reader().frozen();
            let page = slot.including_expired().page_of_partition(from, usize::MAX);
            (within, after) = (earlier(within, page.next), start_after(&slots));
            let chosen = page.entries.into_iter().filter(|entry| goes(slot, entry));
            for key in chosen.map(|entry| entry.key().to_vec()).collect::<Vec<_>>() {
                removed += usize::from(part.discard(part.config().key(&key)));
            }
        })?;
        next = within.or(after);
    }
    Ok(removed)
}
