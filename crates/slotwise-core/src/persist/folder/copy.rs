//! Copying entries that have not changed into the log.

use std::{
    iter,
    sync::{Arc, Weak},
};

use crate::{
    Error, ErrorKind, Result, Slot,
    config::Folder,
    format::log::{Operation, RecordBuffer, range_of, slots_of},
    key::Position,
    log::PendingFlush,
    log::{Log, Source},
    node::write_both,
    store::{SlotReader, Store, Target},
    table::Entry,
};

/// A compaction appends its copies whenever it has this many bytes of them.
const BYTES_PER_RECORD: usize = 128 << 10;

/// The stores that write to one log.
pub trait LoggedStores<V>: Send + Sync {
    /// Those that do so just now. `None` once they are gone for good.
    fn stores(&self) -> Option<Vec<Arc<Store<V>>>>;

    /// Those of `slots` that another store owns. What an abandoned move has left of them is not logged.
    fn strays(&self, store: &Store<V>, slots: &[Slot]) -> Vec<Slot>;
}

impl<V: Send + Sync> LoggedStores<V> for Weak<Store<V>> {
    fn stores(&self) -> Option<Vec<Arc<Store<V>>>> {
        Some(vec![self.upgrade()?])
    }

    fn strays(&self, _: &Store<V>, _: &[Slot]) -> Vec<Slot> {
        Vec::new()
    }
}

/// The stores of a log, as its compactor sees them.
pub(super) struct Stores<V>(pub Box<dyn LoggedStores<V>>);

impl<V> Source for Stores<V> {
    fn counts(&self) -> Option<(u64, u64)> {
        let stores = self.0.stores()?;
        let entries = stores.iter().map(|store| store.len() as u64).sum();
        Some((entries, stores.iter().map(|store| store.stats().hits).sum()))
    }

    fn copy(&self, log: &Log, from: Position) -> Result<(u64, Option<Position>)> {
        let gone = || Error::new(ErrorKind::Io, "the folder has been closed");
        let config =
            Arc::clone(self.0.stores().ok_or_else(gone)?.first().ok_or_else(gone)?.config());
        let folder = config.folder().ok_or_else(gone)?;
        let _no_moves = folder.moves.lock();
        let stores = self.0.stores().ok_or_else(gone)?;

        // One step covers the slots that every store has under one lock.
        let (target, range) = (Target::partition(from.slot()), range_of(from.slot()));
        let ends = stores.iter().map(|it| it.read_target(target, |it| *it.locked_slots().end()));
        let mut last = ends.fold(*slots_of(range).end(), Slot::min);
        let (mut copier, mut bytes, mut within) = (Copier::new(folder), 0, None::<Position>);
        for store in &stores {
            store.read_target(target, |part| {
                last = last.min(*part.locked_slots().end());
                let (mut entries, next) = page(part, from, last);
                if folder.is_shared && !entries.is_empty() {
                    let slots = iter::successors(Some(from.slot()), |it| {
                        it.next().filter(|&it| it <= last)
                    });
                    let strays = self.0.strays(store, &Vec::from_iter(slots));
                    entries.retain(|it| strays.binary_search(&Slot::of_bytes(it.key())).is_err());
                }
                within = within.into_iter().chain(next).min();
                entries.iter().enumerate().try_for_each(|(at, entry)| {
                    copier.push(part, entry)?;
                    if copier.record.len() < BYTES_PER_RECORD && at + 1 < entries.len() {
                        return Ok(());
                    }
                    bytes += copier.record.len() as u64;
                    log.append_copies(range, &mut copier.record)
                })
            })?;
        }
        let after = last.next().filter(|&slot| range_of(slot) == range);
        Ok((bytes, within.or(after.map(|slot| Position::new(slot, 0)))))
    }
}

/// The live entries from a position on, up to the slot `last`, or one table's worth of a large slot.
fn page<V>(
    part: SlotReader<'_, V>,
    from: Position,
    last: Slot,
) -> (Vec<&Entry<V>>, Option<Position>) {
    if part.has_own_lock() {
        let page = part.page_of_partition(from, usize::MAX);
        return (page.entries, page.next);
    }
    let is_wanted = |entry: &&Entry<V>| (from.slot()..=last).contains(&Slot::of_bytes(entry.key()));
    (part.entries().filter(is_wanted).collect(), None)
}

/// Makes the log say that a slot holds just what `store` has of it, and `other_half` if it is half
/// moved. It is one record, which is flushed as any write is. A failure breaks the log.
pub fn rewrite_slot<V>(store: &Store<V>, other_half: Option<&Store<V>>, slot: Slot) {
    let Some(folder) = store.config().folder() else { return };
    let rewrite = |parts: &[SlotReader<'_, V>]| match record_of_slot(folder, slot, parts) {
        Ok(mut record) => folder.log.append(range_of(slot), &mut record),
        Err(error) => {
            folder.log.break_off(range_of(slot), error);
            PendingFlush::NOTHING
        }
    };
    folder.log.wait_for(match other_half {
        None => store.read_slot(slot, |whole| rewrite(&[whole])),
        Some(other) => write_both((store, other), slot, |a, b| rewrite(&[a.reader(), b.reader()])),
    });
}

/// [`rewrite_slot`] for a slot that is not served yet, so that a full disk can refuse it.
pub fn try_rewrite_slot<V>(store: &Store<V>, slot: Slot) -> Result<()> {
    let Some(folder) = store.config().folder() else { return Ok(()) };
    store.read_slot(slot, |whole| {
        folder.log.append_copies(range_of(slot), &mut record_of_slot(folder, slot, &[whole])?)
    })
}

fn record_of_slot<V>(
    folder: &Folder<V>,
    slot: Slot,
    parts: &[SlotReader<'_, V>],
) -> Result<RecordBuffer> {
    let mut copier = Copier::new(folder);
    copier.record.push(Operation::Clear(slot));
    for &part in parts {
        part.entries().try_for_each(|entry| copier.push(part, entry))?;
    }
    Ok(copier.record)
}

struct Copier<'a, V> {
    folder: &'a Folder<V>,
    record: RecordBuffer,
    value: Vec<u8>,
}

impl<'a, V> Copier<'a, V> {
    fn new(folder: &'a Folder<V>) -> Self {
        Self { folder, record: RecordBuffer::default(), value: Vec::new() }
    }

    #[inline]
    fn push(&mut self, part: SlotReader<'_, V>, entry: &Entry<V>) -> Result<()> {
        self.value.clear();
        let written = self.folder.encoder.write(entry.value(), &mut self.value);
        written.map_err(|error| error.at_key(entry.key()))?;
        self.record.push(Operation::Put(part.store().config().head_of(entry), &self.value));
        Ok(())
    }
}
