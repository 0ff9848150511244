//! What is remembered of evicted keys: 16 bits each, four to a row.
//!
//! Threads share the rows without a lock. A race can only lose or repeat a ghost or a mark.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{key::Position, sync::prefetch};

/// From the low end, a ghost has these two flags, an epoch of 5 bits and a fingerprint of 9.
const WANTED: u64 = 1;
const FROM_MAIN: u64 = 1 << 1;
const EPOCH_SHIFT: u32 = 2;
const EPOCHS: u64 = 32;
const FINGERPRINT_SHIFT: u32 = 7;
const FINGERPRINT_MASK: u64 = 0x1FF;
/// The lowest bit of each ghost of a row.
const LANES: u64 = 0x0001_0001_0001_0001;

/// An epoch lasts until this part of the cache has been evicted from probation.
pub(super) const EPOCHS_PER_CAPACITY: u64 = 8;

pub(super) struct GhostTable {
    /// The newest ghost of a row is its lowest. An empty one is zero.
    rows: Box<[AtomicU64]>,
    /// The number of entries it was sized for.
    pub(super) entries: u64,
    ticks: AtomicU64,
    epoch: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ghost {
    /// In epochs.
    pub(super) age: u32,
    pub(super) from_main: bool,
}

impl GhostTable {
    pub(super) fn new(entries: u64) -> Self {
        let rows = (0..(entries * 4).div_ceil(5).max(1)).map(|_| AtomicU64::new(0)).collect();
        Self { rows, entries, ticks: AtomicU64::new(0), epoch: AtomicU64::new(0) }
    }

    /// Counts one stripe's share of an epoch.
    pub(super) fn tick(&self, stripes: usize) {
        let ticks = self.ticks.fetch_add(1, Relaxed) + 1;
        self.epoch.store(ticks / stripes as u64 % EPOCHS, Relaxed);
    }

    /// Adds a ghost. Returns whether a key of its row was missed and never stored again.
    #[inline(always)]
    pub(super) fn add(&self, key: Position, from_main: bool) -> bool {
        let (row, fingerprint) = self.locate(key);
        let (old, epoch) = (row.load(Relaxed), self.epoch.load(Relaxed));
        let flags = if from_main { FROM_MAIN } else { 0 };
        let ghost = fingerprint << FINGERPRINT_SHIFT | epoch << EPOCH_SHIFT | flags;
        row.store((old & !(WANTED * LANES)) << 16 | ghost, Relaxed);
        old & (WANTED * LANES) != 0
    }

    /// Erases a key's ghost, and returns it.
    #[inline(always)]
    pub(super) fn take(&self, key: Position) -> Option<Ghost> {
        let (row, ghosts, shift) = self.find(key)?;
        row.store(ghosts & !(0xFFFF << shift), Relaxed);
        Some(self.read(ghosts >> shift))
    }

    /// Marks a key's ghost as missed, if a cache of twice the size would have had the key.
    #[inline]
    pub(super) fn mark_wanted(&self, key: Position) {
        if let Some((row, ghosts, shift)) = self.find(key)
            && u64::from(self.read(ghosts >> shift).age) < EPOCHS_PER_CAPACITY
            && ghosts & WANTED << shift == 0
        {
            row.store(ghosts | WANTED << shift, Relaxed);
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, key: Position) {
        prefetch(std::ptr::from_ref(self.locate(key).0).addr());
    }

    #[inline(always)]
    fn read(&self, ghost: u64) -> Ghost {
        let age = self.epoch.load(Relaxed).wrapping_sub(ghost >> EPOCH_SHIFT) % EPOCHS;
        Ghost { age: age as u32, from_main: ghost & FROM_MAIN != 0 }
    }

    /// The row, what it holds, and where in that the key's newest ghost starts.
    #[inline(always)]
    fn find(&self, key: Position) -> Option<(&AtomicU64, u64, u32)> {
        let (row, fingerprint) = self.locate(key);
        let (ghosts, masks) = (row.load(Relaxed), FINGERPRINT_MASK * LANES);
        let differences = (ghosts >> FINGERPRINT_SHIFT & masks) ^ (fingerprint * LANES);
        // Only a difference of zero does not carry into the bit above the mask.
        let matches = !(differences + masks) & (masks + LANES);
        (matches != 0).then(|| (row, ghosts, matches.trailing_zeros() & !15))
    }

    #[inline(always)]
    fn locate(&self, key: Position) -> (&AtomicU64, u64) {
        let mixed = key.to_bits().wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let row = ((mixed >> 32) * self.rows.len() as u64) >> 32;
        (&self.rows[row as usize], (mixed >> 23 & FINGERPRINT_MASK).max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Slot;

    fn key(number: u32) -> Position {
        Position::new(Slot::wrapping(5), number + 1)
    }

    #[test]
    fn a_row_remembers_its_last_four_keys_with_their_ages() {
        let ghosts = GhostTable::new(1);
        for number in 0..40 {
            ghosts.add(key(number), number % 2 == 0);
            ghosts.tick(1);
        }
        assert_eq!(ghosts.take(key(35)), None);
        for number in 36..40 {
            let ghost = Ghost { age: 40 - number, from_main: number % 2 == 0 };
            assert_eq!([ghosts.take(key(number)), ghosts.take(key(number))], [Some(ghost), None]);
        }
    }

    #[test]
    fn a_miss_is_reported_once_and_only_for_a_young_ghost() {
        for (age, is_reported) in [(7, true), (8, false)] {
            let ghosts = GhostTable::new(1);
            ghosts.add(key(0), false);
            (0..age).for_each(|_| ghosts.tick(1));
            ghosts.mark_wanted(key(0));
            assert_eq!([1, 2].map(|number| ghosts.add(key(number), false)), [is_reported, false]);
        }
    }
}
