//! The one budget of a store, never divided among its slots.

use std::{
    ops::Add,
    sync::atomic::Ordering::{Relaxed, SeqCst},
};

use crossbeam_utils::CachePadded;

use super::Bounds;
use crate::{Error, ErrorKind, Result, sync::AtomicU64};

/// No entry, and no slot, weighs more than this, so that sums cannot overflow: 1 PiB.
const MAX_WEIGHT: u64 = 1 << 50;
/// What stands for no bound.
const UNBOUNDED: u64 = 1 << 62;

/// An amount of room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Entries.
    pub entries: u64,
    /// The sum of their weights.
    pub bytes: u64,
}

impl Usage {
    pub(super) const NONE: Self = Self { entries: 0, bytes: 0 };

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
pub(super) struct Credit {
    entries: i64,
    bytes: i64,
}

impl Credit {
    #[inline]
    pub(super) fn exchange(&mut self, freed: Usage, filled: Usage) {
        self.entries += freed.entries as i64 - filled.entries as i64;
        self.bytes += freed.bytes as i64 - filled.bytes as i64;
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.entries += other.entries;
        self.bytes += other.bytes;
    }

    #[inline]
    pub(super) fn entries(&self) -> u64 {
        self.entries.max(0) as u64
    }
}

pub(super) struct Budget {
    /// What the tables hold, plus the credit of calls under way.
    used: CachePadded<Pair>,
    max: Pair,
}

struct Pair {
    entries: AtomicU64,
    bytes: AtomicU64,
}

impl Pair {
    fn new(value: u64) -> Self {
        Self { entries: AtomicU64::new(value), bytes: AtomicU64::new(value) }
    }

    #[inline]
    fn get(&self) -> Usage {
        Usage { entries: self.entries.load(SeqCst), bytes: self.bytes.load(SeqCst) }
    }
}

impl Budget {
    pub(super) fn unbounded() -> Self {
        Self { used: CachePadded::new(Pair::new(0)), max: Pair::new(UNBOUNDED) }
    }

    #[inline]
    pub(super) fn used(&self) -> Usage {
        self.used.get()
    }

    pub(super) fn bounds(&self) -> Bounds {
        let bound = |max: u64| (max < UNBOUNDED).then_some(max as usize);
        let max = self.max.get();
        Bounds { entries: bound(max.entries), bytes: bound(max.bytes) }
    }

    pub(super) fn set_bounds(&self, bounds: Bounds) {
        let max = |bound: Option<usize>| bound.map_or(UNBOUNDED, |max| UNBOUNDED.min(max as u64));
        self.max.entries.store(max(bounds.entries), SeqCst);
        self.max.bytes.store(max(bounds.bytes), SeqCst);
    }

    #[inline]
    pub(super) fn bounds_bytes(&self) -> bool {
        self.max.bytes.load(Relaxed) < UNBOUNDED
    }

    #[inline]
    pub(super) fn is_exceeded(&self) -> bool {
        let (used, max) = (self.used(), self.max.get());
        used.entries > max.entries || used.bytes > max.bytes
    }

    /// Fails if `need` would not fit an empty store.
    #[inline]
    pub(super) fn check_fits(&self, need: Usage) -> Result<()> {
        let max = self.max.get();
        if need.entries > max.entries {
            Err(too_large(need.entries, max.entries, "entries"))
        } else if need.bytes > max.bytes.min(MAX_WEIGHT) {
            Err(too_large(need.bytes, max.bytes.min(MAX_WEIGHT), "bytes"))
        } else {
            Ok(())
        }
    }

    /// Takes free room until `credit` covers `need`. False if there is too little.
    #[inline]
    pub(super) fn cover(&self, credit: &mut Credit, need: Usage) -> bool {
        #[inline]
        fn cover(used: &AtomicU64, max: &AtomicU64, credit: &mut i64, need: u64) -> bool {
            let short = need as i64 - *credit;
            let take = |used: u64| Some(used + short as u64).filter(|&sum| sum <= max.load(SeqCst));
            #[allow(deprecated, reason = "shuttle's atomics know only this name")]
            let covered = short <= 0 || used.fetch_update(SeqCst, SeqCst, take).is_ok();
            if covered {
                *credit += short.max(0);
            }
            covered
        }
        cover(&self.used.entries, &self.max.entries, &mut credit.entries, need.entries)
            && cover(&self.used.bytes, &self.max.bytes, &mut credit.bytes, need.bytes)
    }

    /// Gives back what is left of `credit`, or charges its debt whatever the bounds.
    #[inline]
    pub(super) fn settle(&self, credit: Credit) {
        for (used, left) in [(&self.used.entries, credit.entries), (&self.used.bytes, credit.bytes)]
        {
            if left != 0 {
                used.fetch_sub(left as u64, SeqCst);
            }
        }
    }
}

#[cold]
fn too_large(need: u64, max: u64, unit: &str) -> Error {
    let message = format!(
        "this can never fit: it needs room for {need} {unit}, and the bound is {max}. \
         Raise the bound, or store less"
    );
    Error::new(ErrorKind::TooLarge, message)
}
