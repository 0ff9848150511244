//! Where a slot's entries lie in memory, readable without the slot's lock.
//!
//! The address is only ever prefetched, so one that is stale, or a change in hashbrown's layout,
//! costs speed alone.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Entry, segment::widen};
use crate::sync::prefetch;

/// An address, with the logarithm of a hashbrown table's size in the low bits, or else zeros.
#[derive(Clone, Copy, Default)]
pub(crate) struct Landmark(usize);

const SIZE_BITS: usize = 0b1111;

impl Landmark {
    /// Of an array of entries.
    #[inline]
    pub(super) fn few(first: usize) -> Self {
        Self(first & !SIZE_BITS)
    }

    /// Of a hashbrown table, which keeps bucket `i` at `i + 1` entries below its control bytes.
    pub(super) fn table<V>(entry: &Entry<V>, bucket: usize, buckets: usize) -> Self {
        let control = std::ptr::from_ref(entry).addr() + (bucket + 1) * size_of::<Entry<V>>();
        Self(control & !SIZE_BITS | buckets.ilog2() as usize & SIZE_BITS)
    }
}

#[derive(Default)]
pub(crate) struct Hint(AtomicUsize);

impl Hint {
    #[inline]
    pub(crate) fn set(&self, landmark: Landmark) {
        self.0.store(landmark.0, Relaxed);
    }

    /// Starts loading the control bytes for `hash` and the bucket where its entry most likely is,
    /// so that a lookup waits for memory once and not twice.
    #[inline(always)]
    pub(crate) fn prefetch<V>(&self, hash: u32) {
        let hint = self.0.load(Relaxed);
        if hint & SIZE_BITS == 0 {
            prefetch(hint);
            return prefetch(hint + 64);
        }
        let control = hint & !SIZE_BITS;
        let bucket = widen(hash) as usize & ((1 << (hint & SIZE_BITS)) - 1);
        let entry = control.wrapping_sub((bucket + 1) * size_of::<Entry<V>>());
        prefetch(control + bucket);
        // A collision puts an entry in the next bucket, which lies below.
        prefetch(entry.wrapping_add(size_of::<Entry<u64>>() - 1));
        prefetch(entry.wrapping_sub(24));
    }
}
