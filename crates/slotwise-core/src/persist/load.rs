//! Loading a snapshot: one pass that decodes everything and keeps nothing, then one that stores.
//!
//! Decoding twice is what lets a bad last value leave the cache untouched, without holding all the
//! values of a file that may be far larger than the cache.

use std::{
    ops::RangeInclusive,
    path::Path,
    ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;

use super::{SnapshotOptions, workers};
use crate::{
    Bounds, Codec, Result, Slot,
    capacity::Usage,
    format::snapshot::{self, Input, InputFile, ReadBuffer, Snapshot},
    key::{HashedKey, Position},
    node::{prepare_arrival, put_if_free},
    ops::{Keyspace, read_step},
    store::{SlotWriter, Target},
    table::{Entry, Meta},
};

/// A slot's lock is let go after this many entries, or this many bytes of them.
pub(super) const ENTRIES_PER_LOCK: usize = 256;
const BYTES_PER_LOCK: usize = 1 << 20;

/// What became of a snapshot's entries. Each is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadReport {
    /// Stored.
    pub loaded: u64,
    /// Left out because their deadline had passed.
    pub expired: u64,
    /// Left out because the key already had a value.
    pub already_present: u64,
    /// Left out because the cache was full.
    pub no_room: u64,
}

impl LoadReport {
    fn total(self) -> u64 {
        self.loaded + self.expired + self.already_present + self.no_room
    }

    fn add(&mut self, other: Self) {
        self.loaded += other.loaded;
        self.expired += other.expired;
        self.already_present += other.already_present;
        self.no_room += other.no_room;
    }
}

/// Loads the snapshot at `path`.
pub fn load_file<V, S: Keyspace<V> + Sync>(
    space: &S,
    codec: &impl Codec<V>,
    path: &Path,
    options: SnapshotOptions<'_>,
) -> Result<LoadReport> {
    load_snapshot(space, codec, Input::File(&InputFile::open(path)?), options)
        .map_err(|error| error.within(format_args!("cannot load {}", path.display())))
}

/// Verifies a snapshot, and then stores its entries where there is no live key and is free room.
pub fn load_snapshot<'a, V, S: Keyspace<V> + Sync>(
    space: &S,
    codec: &impl Codec<V>,
    input: impl Into<Input<'a>>,
    mut options: SnapshotOptions<'_>,
) -> Result<LoadReport> {
    let input = input.into();
    let snapshot = Snapshot::open(input)?;
    snapshot.check_codec(codec.id())?;
    let mut slots = options.take_slots();
    slots.retain(|&slot| snapshot.count_in(slot) > 0);
    let entries: u64 = slots.iter().map(|&slot| snapshot.count_in(slot)).sum();
    let (threads, now) = (
        workers::threads_for(input.size()),
        space.config().wall_offset().unix_millis(space.config().now()),
    );
    let load = Load { space, codec, snapshot, now };
    let (homes, slots) = load.find_homes(&slots)?;

    let verified = AtomicU64::new(0);
    let verify = |slots: &[(Slot, usize)]| {
        let buffer = &mut ReadBuffer::default();
        slots.iter().try_for_each(|&(slot, home)| {
            verified.fetch_add(load.snapshot.count_in(slot), Relaxed);
            load.verify_slot(slot, &homes[home], buffer)
        })
    };
    workers::share(&slots, threads, verify, || {
        options.report(verified.load(Relaxed), 2 * entries)
    })?;

    let all_fits = homes.iter().all(|home| home.has_room());
    let hottest_first = if all_fits { &[0..=3][..] } else { &[3..=3, 2..=2, 1..=1, 0..=0] };
    let report = Mutex::new(LoadReport::default());
    for hotness in hottest_first {
        let store = |slots: &[(Slot, usize)]| {
            let _flush = space.config().put_off_flush();
            let (mut buffer, mut part) = (ReadBuffer::default(), LoadReport::default());
            for &(slot, _) in slots {
                load.store_slot(slot, hotness, &mut buffer, &mut part)?;
            }
            report.lock().add(part);
            Ok(())
        };
        workers::share(&slots, threads, store, || {
            let stored = report.lock().total();
            options.report(entries + stored, 2 * entries);
        })?;
    }
    space.config().check_log()?;
    options.report(2 * entries, 2 * entries);
    let report = report.into_inner();
    crate::trace::snapshot(space.config(), "loaded", report.loaded);
    Ok(report)
}

/// One of the stores that a snapshot goes into, and what it would hold with all of its share.
struct Home {
    address: usize,
    bounds: Bounds,
    entries: u64,
    bytes: AtomicU64,
}

impl Home {
    fn has_room(&self) -> bool {
        self.bounds.entries.is_none_or(|max| self.entries <= max as u64)
            && self.bounds.bytes.is_none_or(|max| self.bytes.load(Relaxed) <= max as u64)
    }
}

struct Load<'a, S, C> {
    space: &'a S,
    codec: &'a C,
    snapshot: Snapshot<'a>,
    /// Unix milliseconds.
    now: u64,
}

/// An entry and its value, which stays here, to be dropped with no lock held, unless it is stored.
pub(super) type Decoded<'a, V> = (snapshot::Entry<'a>, Option<V>);

impl<S, C> Load<'_, S, C> {
    /// The stores of these slots, and each slot with the position of its own.
    #[allow(clippy::type_complexity)]
    fn find_homes<V>(&self, slots: &[Slot]) -> Result<(Vec<Home>, Vec<(Slot, usize)>)>
    where
        S: Keyspace<V>,
    {
        let mut homes: Vec<Home> = Vec::new();
        let mut find = |slot| {
            read_step(self.space, slot, |parts, _| {
                let store = parts[0].store();
                let address = ptr::from_ref(store).addr();
                let home = homes.iter().rposition(|home| home.address == address);
                let home = home.unwrap_or_else(|| {
                    let (entries, bytes) = (store.len() as u64, (store.bytes() as u64).into());
                    homes.push(Home { address, bounds: store.bounds(), entries, bytes });
                    homes.len() - 1
                });
                homes[home].entries += self.snapshot.count_in(slot);
                (slot, home)
            })
        };
        let slots = slots.iter().map(|&slot| find(slot)).collect::<Result<_, _>>();
        Ok((homes, slots.map_err(Into::into)?))
    }

    fn verify_slot<V>(&self, slot: Slot, home: &Home, buffer: &mut ReadBuffer) -> Result<()>
    where
        S: Keyspace<V>,
        C: Codec<V>,
    {
        let mut bytes = 0_u64;
        self.snapshot.check_entries(slot, buffer, |entry| {
            let value = self.decode(&entry)?;
            let heap_bytes =
                self.space.config().heap_bytes(entry.key, &value, Meta::default(), None);
            bytes = bytes.saturating_add(Entry::<V>::weight_of(entry.key, heap_bytes));
            Ok(())
        })?;
        // The cap keeps the sum of 16384 slots from wrapping.
        home.bytes.fetch_add(bytes.min(1 << 49), Relaxed);
        Ok(())
    }

    #[inline(always)]
    fn decode<V>(&self, entry: &snapshot::Entry<'_>) -> Result<V>
    where
        C: Codec<V>,
    {
        entry.decode(self.codec).map_err(|error| error.at_key(entry.key))
    }

    /// Stores the slot's entries of this hotness. Values are decoded with no lock held.
    fn store_slot<V>(
        &self,
        slot: Slot,
        hotness: &RangeInclusive<u8>,
        buffer: &mut ReadBuffer,
        report: &mut LoadReport,
    ) -> Result<()>
    where
        S: Keyspace<V>,
        C: Codec<V>,
    {
        self.snapshot.visit_blocks(slot, buffer, |entries| {
            let (mut decoded, mut bytes) = (Vec::new(), 0);
            for entry in entries {
                let entry = entry?;
                if !hotness.contains(&entry.hotness) {
                    continue;
                }
                if entry.times.expires_at().is_some_and(|deadline| deadline <= self.now) {
                    report.expired += 1;
                    continue;
                }
                decoded.push((entry, Some(self.decode(&entry)?)));
                bytes += entry.value_len();
                if decoded.len() == ENTRIES_PER_LOCK || bytes >= BYTES_PER_LOCK {
                    self.put(slot, &mut decoded, report)?;
                    decoded.clear();
                    bytes = 0;
                }
            }
            self.put(slot, &mut decoded, report)
        })
    }

    fn put<V>(
        &self,
        slot: Slot,
        decoded: &mut [Decoded<'_, V>],
        report: &mut LoadReport,
    ) -> Result<()>
    where
        S: Keyspace<V>,
    {
        if decoded.is_empty() {
            return Ok(());
        }
        if decoded.iter().any(|(entry, _)| !entry.labels.is_empty()) {
            self.space.allow_labels(slot).map_err(Into::into)?;
        }
        if S::IS_ONE_STORE
            || self.space.read_parts(slot, |parts| parts.len() == 1).map_err(Into::into)?
        {
            let target = if S::IS_ONE_STORE { Target::partition(slot) } else { Target::slot(slot) };
            return self
                .space
                .write(target, |slot| put_where_free(slot, decoded, report))
                .map_err(Into::into)?;
        }
        // In a half-moved slot, each key has its own place.
        decoded.chunks_mut(1).try_for_each(|one| {
            let key = self.space.config().key(one[0].0.key);
            self.space
                .write(Target::key(&key), |slot| put_where_free(slot, one, report))
                .map_err(Into::into)?
        })
    }
}

/// Fails if a value cannot be logged.
pub(super) fn put_where_free<V>(
    slot: &mut SlotWriter<'_, V>,
    decoded: &mut [Decoded<'_, V>],
    report: &mut LoadReport,
) -> Result<()> {
    if slot.reader().is_empty() {
        // One claim for all keeps threads off each other's counters.
        let least = |(entry, _): &Decoded<'_, V>| Usage::entry(Entry::<V>::weight_of(entry.key, 0));
        if slot.claim_free_room(decoded.iter().map(least).fold(Usage::default(), |a, b| a + b)) {
            slot.reserve_table(decoded.len());
        }
    }
    let (hasher, slot_number) = (&slot.config().hasher, slot.reader().slot());
    for (entry, unstored) in decoded {
        let key = HashedKey::from_parts(
            entry.key,
            Position::new(slot_number, hasher.fingerprint(entry.key).hash()),
        );
        if slot.reader().peek(key).is_some() {
            report.already_present += 1;
            continue;
        }
        let Some(value) = unstored else { continue };
        let prepared = prepare_arrival(slot, key, value, entry.head());
        put_if_free(slot, key, unstored, prepared)?;
        *if unstored.is_none() { &mut report.loaded } else { &mut report.no_room } += 1;
    }
    Ok(())
}
