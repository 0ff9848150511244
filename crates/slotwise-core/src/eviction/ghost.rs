//! Fingerprints of the keys that probation dropped, newest first.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Handle;
use crate::sync::prefetch;

/// Thirty-two fingerprints of 16 bits in one cache line. Zero is empty.
///
/// Stripes share the rows without a lock: a race can only lose or repeat a fingerprint.
#[derive(Default)]
#[repr(align(64))]
struct Row([AtomicU64; 8]);

pub(super) struct Ghosts {
    rows: Box<[Row]>,
    /// The number of entries it was sized for.
    pub(super) entries: u64,
}

/// The lowest bit of each of a word's four fingerprints.
const LANES: u64 = 0x0001_0001_0001_0001;

impl Ghosts {
    pub(super) fn new(entries: u64) -> Self {
        Self { rows: (0..entries.div_ceil(10).max(1)).map(|_| Row::default()).collect(), entries }
    }

    /// About how many ghosts were added after this key's, if it has one.
    #[inline]
    pub(super) fn age(&self, key: Handle) -> Option<usize> {
        let (row, fingerprint) = self.locate(key);
        row.0.iter().enumerate().find_map(|(index, word)| {
            let differences = word.load(Relaxed) ^ (fingerprint * LANES);
            let zero_lanes = differences.wrapping_sub(LANES) & !differences & LANES << 15;
            let position = index * 4 + zero_lanes.trailing_zeros() as usize / 16;
            (zero_lanes != 0).then_some(position * self.rows.len())
        })
    }

    #[inline]
    pub(super) fn add(&self, key: Handle) {
        let (row, mut carry) = self.locate(key);
        for word in &row.0 {
            let old = word.load(Relaxed);
            word.store(old << 16 | carry, Relaxed);
            carry = old >> 48;
        }
    }

    #[inline]
    pub(super) fn prefetch(&self, key: Handle) {
        prefetch(std::ptr::from_ref(self.locate(key).0).addr());
    }

    #[inline]
    fn locate(&self, key: Handle) -> (&Row, u64) {
        let mixed = key.identity().wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let row = ((mixed >> 32) * self.rows.len() as u64) >> 32;
        (&self.rows[row as usize], (mixed >> 16 & 0xFFFF).max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Slot, eviction::Stamp};

    #[test]
    fn a_row_remembers_its_last_32_keys_in_order() {
        let key = |n: u32| Handle::new(Slot::wrapping(5), n + 1, Stamp::default(), 1);
        let ghosts = Ghosts::new(10);
        (0..40).for_each(|n| ghosts.add(key(n)));
        for n in 0..40 {
            assert_eq!(ghosts.age(key(n)), (n >= 8).then(|| 39 - n as usize));
        }
    }
}
