//! The one budget of a store, never divided among its slots.

use std::{
    ops::Add,
    sync::atomic::Ordering::{Relaxed, SeqCst},
};

use crossbeam_utils::CachePadded;

use crate::{Error, ErrorKind, Result, sync::AtomicU64};

/// No entry, and no slot, weighs more than this, so that sums cannot overflow: 1 PiB.
const MAX_WEIGHT: u64 = 1 << 50;
/// What stands for no bound.
const UNBOUNDED: u64 = 1 << 62;

/// Lowering the limit takes away about this many entries' room at a time.
const ENTRIES_PER_STEP: u64 = 64;

/// The most that a store may hold. The default is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounds {
    /// The most entries.
    pub entries: Option<usize>,
    /// The most bytes.
    pub bytes: Option<usize>,
}

/// An amount of room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Entries.
    pub entries: u64,
    /// The sum of their weights.
    pub bytes: u64,
}

impl Usage {
    pub(crate) const NONE: Self = Self { entries: 0, bytes: 0 };

    /// One entry of this weight.
    #[inline]
    pub fn entry(bytes: u64) -> Self {
        Self { entries: 1, bytes }
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            entries: self.entries + other.entries,
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

/// Room that one call has freed or taken, and not yet filled. A debt is negative.
///
/// An insert that evicts an entry of its own size pays from this, and writes nothing global.
#[derive(Default)]
pub(crate) struct Credit {
    entries: i64,
    bytes: i64,
}

impl Credit {
    #[inline]
    pub(crate) fn exchange(&mut self, freed: Usage, filled: Usage) {
        self.entries += freed.entries as i64 - filled.entries as i64;
        self.bytes += freed.bytes as i64 - filled.bytes as i64;
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.entries += other.entries;
        self.bytes += other.bytes;
    }

    #[inline]
    pub(crate) fn entries(&self) -> u64 {
        self.entries.max(0) as u64
    }
}

pub(crate) struct Budget {
    /// What the tables hold, plus the credit of calls under way.
    used: CachePadded<Pair>,
    bounds: Pair,
    /// What writers must stay within. After the bounds have shrunk it comes down to them in steps,
    /// so that a writer meanwhile makes little more than its own room.
    limit: Pair,
    /// The most that one entry or transaction may weigh.
    largest_weight: AtomicU64,
    /// Set if the tables' empty room counts against the bound on bytes.
    tables: Option<TableMemory>,
}

struct TableMemory {
    allocated: std::sync::atomic::AtomicU64,
    /// The part of that which an entry's weight already covers.
    bytes_per_entry: u64,
}

struct Pair {
    entries: AtomicU64,
    bytes: AtomicU64,
}

impl Pair {
    fn new(Usage { entries, bytes }: Usage) -> Self {
        Self { entries: AtomicU64::new(entries), bytes: AtomicU64::new(bytes) }
    }

    fn set(&self, usage: Usage) {
        self.entries.store(usage.entries, SeqCst);
        self.bytes.store(usage.bytes, SeqCst);
    }

    #[inline]
    fn get(&self) -> Usage {
        Usage { entries: self.entries.load(SeqCst), bytes: self.bytes.load(SeqCst) }
    }
}

impl Budget {
    /// With `entry_size`, the bound on bytes is one on memory.
    pub(crate) fn new(bounds: Bounds, entry_size: Option<usize>) -> Self {
        let tables = |size| TableMemory { allocated: 0.into(), bytes_per_entry: size as u64 };
        let (max, tables) = (numbers_of(bounds), entry_size.map(tables));
        Self {
            used: CachePadded::new(Pair::new(Usage::NONE)),
            bounds: Pair::new(max),
            limit: Pair::new(max),
            largest_weight: AtomicU64::new(largest_weight(max, tables.is_some())),
            tables,
        }
    }

    #[inline]
    pub(crate) fn used(&self) -> Usage {
        self.used.get()
    }

    pub(crate) fn bounds(&self) -> Bounds {
        let bound = |max: u64| (max < UNBOUNDED).then_some(max as usize);
        let max = self.bounds.get();
        Bounds { entries: bound(max.entries), bytes: bound(max.bytes) }
    }

    /// One thread at a time may call this and [`step_limit`](Self::step_limit).
    pub(crate) fn set_bounds(&self, bounds: Bounds) {
        let max = numbers_of(bounds);
        self.bounds.set(max);
        self.largest_weight.store(largest_weight(max, self.tables.is_some()), SeqCst);
    }

    /// Moves the limit to the bounds, or one step toward them. True once it is there.
    pub(crate) fn step_limit(&self, at_once: bool) -> bool {
        let (used, bounds) = (self.used(), self.bounds.get());
        let steps = if at_once { 1 } else { used.entries.div_ceil(ENTRIES_PER_STEP).max(1) };
        let lowered = |used: u64| used - used.div_ceil(steps);
        let bytes = lowered(used.bytes + self.spare_bytes(used.bytes));
        let old = self.limit.get();
        let limit = Usage {
            entries: lowered(used.entries).min(old.entries).max(bounds.entries),
            bytes: bytes.min(old.bytes).max(bounds.bytes),
        };
        self.limit.set(limit);
        limit == bounds
    }

    #[inline]
    pub(crate) fn bounds_bytes(&self) -> bool {
        self.bounds.bytes.load(Relaxed) < UNBOUNDED
    }

    #[inline(always)]
    pub(crate) fn counts_tables(&self) -> bool {
        self.tables.is_some()
    }

    /// Notes that something which took `before` bytes, apart from its entries' own, takes `after`.
    pub(crate) fn count_tables(&self, before: usize, after: usize) {
        if let Some(tables) = self.tables.as_ref().filter(|_| before != after) {
            tables.allocated.fetch_add((after as u64).wrapping_sub(before as u64), Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_exceeded(&self) -> bool {
        let used = self.used();
        used.entries > self.limit.entries.load(SeqCst) || used.bytes > self.byte_limit()
    }

    /// Fails if `need` would not fit an empty store.
    #[inline(always)]
    pub(crate) fn check_fits(&self, need: Usage) -> Result<()> {
        let (entries, bytes) = (self.bounds.entries.load(SeqCst), self.largest_weight.load(SeqCst));
        if need.entries > entries {
            Err(too_large(need.entries, entries, "entries"))
        } else if need.bytes > bytes {
            Err(too_large(need.bytes, bytes, "bytes"))
        } else {
            Ok(())
        }
    }

    /// Takes free room until `credit` covers `need`. False if there is too little.
    #[inline(always)]
    pub(crate) fn cover(&self, credit: &mut Credit, need: Usage) -> bool {
        #[inline(always)]
        fn cover(used: &AtomicU64, limit: impl Fn() -> u64, credit: &mut i64, need: u64) -> bool {
            let short = need as i64 - *credit;
            let take = |used: u64| Some(used + short as u64).filter(|&sum| sum <= limit());
            let covered = short <= 0 || used.fetch_update(SeqCst, SeqCst, take).is_ok();
            if covered {
                *credit += short.max(0);
            }
            covered
        }
        let entry_limit = || self.limit.entries.load(SeqCst);
        cover(&self.used.entries, entry_limit, &mut credit.entries, need.entries)
            && cover(&self.used.bytes, || self.byte_limit(), &mut credit.bytes, need.bytes)
    }

    #[inline(always)]
    fn byte_limit(&self) -> u64 {
        let limit = self.limit.bytes.load(SeqCst);
        limit - self.spare_bytes(limit / 2)
    }

    /// What the tables take beyond their entries, if that counts, up to `at_most`.
    #[inline(always)]
    fn spare_bytes(&self, at_most: u64) -> u64 {
        self.tables.as_ref().map_or(0, |tables| {
            let filled = self.used.entries.load(SeqCst).saturating_mul(tables.bytes_per_entry);
            tables.allocated.load(Relaxed).saturating_sub(filled).min(at_most)
        })
    }

    /// Gives back what is left of `credit`, or charges its debt whatever the bounds.
    #[inline]
    pub(crate) fn return_credit(&self, credit: Credit) {
        for (used, left) in [(&self.used.entries, credit.entries), (&self.used.bytes, credit.bytes)]
        {
            if left != 0 {
                used.fetch_sub(left as u64, SeqCst);
            }
        }
    }
}

fn numbers_of(bounds: Bounds) -> Usage {
    let number = |bound: Option<usize>| bound.map_or(UNBOUNDED, |max| UNBOUNDED.min(max as u64));
    Usage { entries: number(bounds.entries), bytes: number(bounds.bytes) }
}

/// Tables that count may take half of the bound.
fn largest_weight(max: Usage, counts_tables: bool) -> u64 {
    (if counts_tables { max.bytes / 2 } else { max.bytes }).min(MAX_WEIGHT)
}

#[cold]
fn too_large(need: u64, max: u64, unit: &str) -> Error {
    let message = format!(
        "this can never fit: it needs room for {need} {unit}, and the bound is {max}. \
         Raise the bound, or store less"
    );
    Error::new(ErrorKind::TooLarge, message)
}
