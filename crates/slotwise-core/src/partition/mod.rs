//! A partition is one lock and one table, for one or more slots.
//!
//! A new store has one partition. That splits into 256 of 64 slots each, and each of those into one
//! for each slot. Partitions never merge, so a reference to one stays good.

mod tree;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub(crate) use tree::Partitions;

use crate::{
    Slot,
    slot::Slots,
    sync::{BiasedLock, ReadGuard, WriteGuard},
    table::{Hint, PrefetchAddress, Table},
    time::Timestamp,
};

/// A smaller table that slots share stays in the processor's cache, and needs no prefetching.
const ENTRIES_TO_PREFETCH: usize = 112;

/// Whether a call may lock a partition that holds other slots too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// It is short, and names its keys or deals with all of the partition.
    Any,
    /// It looks at all of one slot, so the partition must hold no other slot's entries.
    IfEmpty,
    /// It runs an app's closure, which must not hold up a call on another slot.
    Never,
}

/// It fills one cache line.
#[repr(align(64))]
pub(crate) struct Partition<V> {
    lock: BiasedLock<PartitionData<V>, Header>,
    pub(crate) hint: Hint,
}

pub(crate) struct PartitionData<V> {
    pub(crate) table: Table<V>,
    /// Nothing in the table expires before this. The expiry index has a copy.
    pub(crate) due: Timestamp,
}

struct Header {
    /// They are read under the lock, which orders them.
    flags: AtomicU8,
    level: Level,
    first_slot: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Root,
    Group,
    Slot,
}

/// Its entries have gone to its children, and it is no longer used.
const SPLIT: u8 = 1;
/// The next writer should split it.
const CROWDED: u8 = 1 << 1;
/// A ticket may be out for one of its keys.
const TICKETED: u8 = 1 << 2;

impl<V> Default for PartitionData<V> {
    #[inline]
    fn default() -> Self {
        Self { table: Table::default(), due: Timestamp::MAX }
    }
}

impl<V> Partition<V> {
    #[inline]
    fn new(level: Level, first_slot: Slot, flags: u8, data: PartitionData<V>) -> Self {
        let (hint, header) = (Hint::default(), Header { flags: flags.into(), level, first_slot });
        hint.set(address_to_prefetch(level, &data.table));
        Self { lock: BiasedLock::new(data, header), hint }
    }

    #[inline(always)]
    pub(crate) fn read(&self) -> ReadGuard<'_, PartitionData<V>> {
        self.lock.read()
    }

    #[inline(always)]
    pub(crate) fn try_read(&self) -> Option<ReadGuard<'_, PartitionData<V>>> {
        self.lock.try_read()
    }

    #[inline(always)]
    pub(crate) fn write(&self) -> WriteGuard<'_, PartitionData<V>> {
        self.lock.write()
    }

    #[inline(always)]
    pub(crate) fn try_write(&self) -> Option<WriteGuard<'_, PartitionData<V>>> {
        self.lock.try_write()
    }

    #[inline(always)]
    pub(crate) fn try_write_unless_split(&self) -> Option<WriteGuard<'_, PartitionData<V>>> {
        self.try_write().filter(|_| !self.is_split())
    }

    /// No other partition that is in use has the same first slot.
    #[inline]
    pub(crate) fn first_slot(&self) -> Slot {
        self.lock.header.first_slot
    }

    pub(crate) fn slots(&self) -> Slots {
        let count = match self.lock.header.level {
            Level::Root => Slot::COUNT,
            Level::Group => tree::SLOTS_PER_GROUP,
            Level::Slot => 1,
        };
        self.first_slot()..=Slot::wrapping(self.first_slot().index() + (count - 1) as u16)
    }

    #[inline(always)]
    pub(crate) fn is_shared(&self) -> bool {
        self.lock.header.level != Level::Slot
    }

    #[inline]
    pub(crate) fn is_root(&self) -> bool {
        self.lock.header.level == Level::Root
    }

    /// Whether a call that has locked this partition may use it as it is.
    #[inline(always)]
    pub(crate) fn suits(&self, sharing: Sharing, data: &PartitionData<V>) -> bool {
        match sharing {
            Sharing::Any => !self.is_split(),
            Sharing::IfEmpty => !self.is_shared() || (!self.is_split() && data.table.len() == 0),
            Sharing::Never => !self.is_shared(),
        }
    }

    /// Whether it is neither split nor crowded, and has no ticket out.
    #[inline(always)]
    pub(crate) fn has_no_flags(&self) -> bool {
        self.flags() == 0
    }

    #[inline(always)]
    pub(crate) fn is_split(&self) -> bool {
        self.flags() & SPLIT != 0
    }

    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.flags() & CROWDED != 0
    }

    /// Asks the next writer to split it, if it has more than one slot.
    #[cold]
    pub(crate) fn set_crowded(&self) {
        if self.is_shared() {
            self.lock.header.flags.fetch_or(CROWDED, Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn is_ticketed(&self) -> bool {
        self.flags() & TICKETED != 0
    }

    pub(crate) fn set_ticketed(&self, is_ticketed: bool) {
        if is_ticketed != self.is_ticketed() {
            match is_ticketed {
                true => self.lock.header.flags.fetch_or(TICKETED, Relaxed),
                false => self.lock.header.flags.fetch_and(!TICKETED, Relaxed),
            };
        }
    }

    /// Must follow every change that moves the table's entries.
    #[inline(never)]
    pub(crate) fn update_hint(&self, table: &Table<V>) {
        self.hint.set(address_to_prefetch(self.lock.header.level, table));
    }

    #[inline(always)]
    fn flags(&self) -> u8 {
        self.lock.header.flags.load(Relaxed)
    }
}

#[inline]
fn address_to_prefetch<V>(level: Level, table: &Table<V>) -> PrefetchAddress {
    match level {
        Level::Slot => table.address(),
        Level::Group if table.len() > ENTRIES_TO_PREFETCH => table.address(),
        _ => PrefetchAddress::default(),
    }
}

#[cfg(all(not(shuttle), target_pointer_width = "64"))]
const _: () = assert!(size_of::<Partition<u64>>() == 64);
