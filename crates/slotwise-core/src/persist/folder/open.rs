//! Filling stores from a folder's log, a range at a time.

use std::sync::Arc;

use parking_lot::Mutex;

use super::copy::{LoggedStores, Stores};
use crate::{
    Codec, Error, ErrorKind, OpenReport, Result, Slot,
    config::{Encoder, Folder, StoreConfig},
    format::log::{Operation, RANGES, RecordBuffer, slots_of},
    log::{Chain, Compactor, LockedFolder, Log, Plan, RangeStart, Replayed, Threads},
    persist::{
        load::{Decoded, ENTRIES_PER_LOCK, LoadReport, put_where_free},
        workers,
    },
    store::{Store, Target},
};

/// Fills the stores of `config` from a folder, and gives it that folder's log. No store is in use
/// yet, and those that will [log](Store::set_logging) have been told so.
///
/// `home` gives a slot's store, or none if its keys are to be dropped. `is_shared` says whether the
/// stores are a cluster's.
pub fn open_folder<'a, V: Send + Sync + 'static, C: Codec<V>>(
    folder: &LockedFolder,
    (config, codec): (&StoreConfig<V>, &Arc<C>),
    home: impl Fn(Slot) -> Option<&'a Store<V>> + Sync,
    (stores, is_shared): (Box<dyn LoggedStores<V>>, bool),
) -> Result<()> {
    let now = config.wall_offset().unix_millis(config.now());
    let open = || {
        let ranges = Opening { folder, codec: &**codec, home, now }.read_ranges()?;
        let live_bytes = Vec::from_iter(ranges.iter().map(ReadRange::stored_bytes));
        let (mut report, mut starts) = (OpenReport::default(), Vec::new());
        ranges.into_iter().for_each(|range| starts.push(range.add_to(&mut report)));
        crate::trace::folder_opened(config, &report);

        let log: Arc<Log> = Arc::new(folder.start(starts, codec.id(), report)?);
        let (source, idle) = (Box::new(Stores(stores)), config.options.time_to_idle);
        let compactor = Arc::new(Compactor::new(log.clone(), source, live_bytes.into_iter(), idle));
        let (encoder, moves) = (Encoder::new(codec), <_>::default());
        let threads = Mutex::new(Threads::new(log.clone()));
        let opened =
            config.set_folder(Folder { threads, log, compactor, encoder, moves, is_shared });
        if !folder.options.is_manual {
            opened.threads.lock().start(opened.compactor.clone())?;
        }
        Ok(())
    };
    open().map_err(|error| folder.explain(error))
}

struct Opening<'a, C, H> {
    folder: &'a LockedFolder,
    codec: &'a C,
    home: H,
    /// Unix milliseconds.
    now: u64,
}

/// What came of reading one range.
struct ReadRange {
    index: usize,
    plan: Plan,
    is_lost: bool,
    has_records: bool,
    /// The keys that were left out. No later removal would find them, so they are removed now.
    removals: RecordBuffer,
    stored: LoadReport,
    unreadable: u64,
    torn_bytes: u64,
    live_bytes: u64,
}

impl ReadRange {
    fn new(index: usize, plan: Plan, is_lost: bool) -> Self {
        let (removals, stored, unreadable, torn_bytes, live_bytes) = Default::default();
        Self {
            index,
            plan,
            is_lost,
            has_records: false,
            removals,
            stored,
            unreadable,
            torn_bytes,
            live_bytes,
        }
    }

    fn stored_bytes(&self) -> u64 {
        self.live_bytes / (self.stored.loaded + self.stored.no_room).max(1) * self.stored.loaded
    }

    fn add_to(self, report: &mut OpenReport) -> RangeStart {
        report.loaded += self.stored.loaded;
        report.expired += self.stored.expired;
        report.no_room += self.stored.no_room;
        report.unreadable += self.unreadable;
        report.torn_bytes += self.torn_bytes;
        report.lost_slots.extend(self.is_lost.then(|| slots_of(self.index)));
        (self.plan, self.removals)
    }
}

impl<'s, C, H> Opening<'_, C, H> {
    fn read_ranges<V: Send + Sync + 'static>(&self) -> Result<Vec<ReadRange>>
    where
        C: Codec<V>,
        H: Fn(Slot) -> Option<&'s Store<V>> + Sync,
    {
        let (indexes, ranges) = (Vec::from_iter(0..RANGES), Mutex::new(Vec::new()));
        let read = |indexes: &[usize]| {
            indexes.iter().try_for_each(|&it| self.read_range(it).map(|it| ranges.lock().push(it)))
        };
        // An empty folder is mostly reserved room.
        let bytes = self.folder.bytes().saturating_sub(2 << 20).try_into().unwrap_or(usize::MAX);
        workers::share(&indexes, workers::threads_for(bytes), read, || {})?;
        let mut ranges = ranges.into_inner();
        ranges.sort_by_key(|range| range.index);
        if ranges.iter().any(|range| range.has_records)
            && let Some(missing) = self.folder.missing_range()
        {
            self.allow_salvage(missing)?;
            ranges.iter_mut().for_each(|it| it.is_lost |= self.folder.names(it.index).is_empty());
        }
        Ok(ranges)
    }

    fn read_range<V: 's>(&self, index: usize) -> Result<ReadRange>
    where
        C: Codec<V>,
        H: Fn(Slot) -> Option<&'s Store<V>>,
    {
        let chain = match self.folder.read_range(index) {
            Err(damage) if damage.kind() == ErrorKind::Corrupt => {
                return self
                    .allow_salvage(damage)
                    .map(|()| ReadRange::new(index, Plan::Salvage, true));
            }
            chain => chain?,
        };
        let ours = Some(self.codec.id()).filter(|id| id.version().is_some());
        if let Some(header) = chain.header().filter(|header| header.codec() != ours) {
            if !self.folder.options.discards_other_codec {
                return Err(self.codec.id().refuse(header.codec()));
            }
            return Ok(ReadRange::new(index, Plan::Discard(None), chain.has_records()));
        }
        let mut range = ReadRange::new(index, Plan::of(&chain), chain.is_incomplete());
        (range.has_records, range.torn_bytes) = (chain.has_records(), chain.torn_bytes);
        self.store_range(&chain, &mut range).map(|()| range)
    }

    fn allow_salvage(&self, error: Error) -> Result<()> {
        let advice =
            "nothing was changed: restore the folder, or open it with the option to salvage";
        match self.folder.options.salvages {
            true => Ok(()),
            false => Err(Error::with_source(error.kind(), format!("{error}; {advice}"), error)),
        }
    }

    fn store_range<V: 's>(&self, chain: &Chain, range: &mut ReadRange) -> Result<()>
    where
        C: Codec<V>,
        H: Fn(Slot) -> Option<&'s Store<V>>,
    {
        let mut decoded = Vec::new();
        chain.replay(|slot, entries| {
            let Some(store) = (self.home)(slot) else {
                range.removals.push(Operation::Clear(slot));
                return Ok(());
            };
            for replayed in entries {
                match self.decode(&replayed, range)? {
                    Some(value) => decoded.push((replayed.entry, Some(value))),
                    None => range.removals.push(Operation::Remove(replayed.entry.key)),
                }
                if decoded.len() == ENTRIES_PER_LOCK {
                    put(store, slot, &mut decoded, range)?;
                }
            }
            put(store, slot, &mut decoded, range)
        })
    }

    #[inline]
    fn decode<V>(&self, replayed: &Replayed<'_>, range: &mut ReadRange) -> Result<Option<V>>
    where
        C: Codec<V>,
    {
        if replayed.entry.times.expires_at().is_some_and(|deadline| deadline <= self.now) {
            range.stored.expired += 1;
            return Ok(None);
        }
        range.live_bytes += replayed.len() as u64;
        replayed.decode(self.codec).map(Some).or_else(|error| {
            range.unreadable += 1;
            self.allow_salvage(error.at_key(replayed.entry.key)).map(|()| None)
        })
    }
}

fn put<V>(
    store: &Store<V>,
    slot: Slot,
    decoded: &mut Vec<Decoded<'_, V>>,
    range: &mut ReadRange,
) -> Result<()> {
    store.write_at_once(Target::partition(slot), |it| {
        put_where_free(it, decoded, &mut range.stored)
    })?;
    for (entry, _) in decoded.drain(..).filter(|(_, unstored)| unstored.is_some()) {
        range.removals.push(Operation::Remove(entry.key));
    }
    Ok(())
}
