//! Where a slot's table lies in memory, readable without the slot's lock.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Entry, segment::widen};
use crate::sync::prefetch;

/// An entry of a hashbrown table, from which the table's address follows.
pub(crate) struct Landmark<'a, V> {
    pub(super) entry: &'a Entry<V>,
    pub(super) bucket: usize,
    pub(super) buckets: usize,
}

/// The address of a table's control bytes, with the logarithm of its size in the low bits.
///
/// Hashbrown keeps bucket `i` at `i + 1` entries below those bytes. The address is only ever
/// prefetched, so one that is stale, or a change in hashbrown's layout, costs speed alone.
#[derive(Default)]
pub(crate) struct Hint(AtomicUsize);

const SIZE_BITS: usize = 0b1111;

impl Hint {
    pub(crate) fn set<V>(&self, landmark: Option<Landmark<'_, V>>) {
        let hint = landmark.map_or(0, |Landmark { entry, bucket, buckets }| {
            let control = std::ptr::from_ref(entry).addr() + (bucket + 1) * size_of::<Entry<V>>();
            control & !SIZE_BITS | buckets.ilog2() as usize & SIZE_BITS
        });
        self.0.store(hint, Relaxed);
    }

    /// Starts loading the control bytes for `hash` and the bucket where its entry most likely is,
    /// so that a lookup waits for memory once and not twice.
    #[inline(always)]
    pub(crate) fn prefetch<V>(&self, hash: u32) {
        let hint = self.0.load(Relaxed);
        if hint != 0 {
            let control = hint & !SIZE_BITS;
            let bucket = widen(hash) as usize & ((1 << (hint & SIZE_BITS)) - 1);
            let entry = control.wrapping_sub((bucket + 1) * size_of::<Entry<V>>());
            prefetch(control + bucket);
            prefetch(entry);
            prefetch(entry.wrapping_add(size_of::<Entry<u64>>() - 1));
        }
    }
}
