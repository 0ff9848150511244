//! Where a slot's entries lie in memory, readable without the slot's lock.
//!
//! The address is only ever prefetched, so one that is stale, or a change in hashbrown's layout,
//! costs speed alone.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Entry, segment::widen};
use crate::sync::prefetch;

/// The low bits of a table's address, shifted up to make room for the mask of its buckets.
#[derive(Clone, Copy, Default)]
pub(super) struct Landmark(u64);

impl Landmark {
    /// Of an array of entries: as of a table of one bucket, which is the first of them.
    #[inline]
    pub(super) fn few<T>(first: *const T) -> Self {
        Self((first.wrapping_add(1).addr() as u64) << u16::BITS)
    }

    /// Of a hashbrown table, which keeps bucket `i` at `i + 1` entries below its control bytes.
    pub(super) fn table<V>(entry: &Entry<V>, bucket: usize, buckets: usize) -> Self {
        let control = std::ptr::from_ref(entry).wrapping_add(bucket + 1).addr();
        Self((control as u64) << u16::BITS | u64::from((buckets - 1) as u16))
    }
}

#[derive(Default)]
pub(crate) struct Hint(AtomicU64);

impl Hint {
    #[inline]
    pub(super) fn set(&self, landmark: Landmark) {
        self.0.store(landmark.0, Relaxed);
    }

    /// Starts loading the control bytes for `hash` and the bucket where its entry most likely is,
    /// so that a lookup waits for memory once and not twice. Returns that bucket's address.
    #[inline(always)]
    pub(crate) fn prefetch<V>(&self, hash: u32) -> usize {
        let hint = self.0.load(Relaxed);
        let (control, bucket) =
            ((hint >> u16::BITS) as usize, usize::from((widen(hash) & hint) as u16));
        let entry = control.wrapping_sub((bucket + 1) * size_of::<Entry<V>>());
        let end = entry.wrapping_add(size_of::<Entry<u64>>() - 1);
        prefetch(control.wrapping_add(bucket));
        prefetch(end);
        // A collision puts an entry in the next bucket, which lies below.
        prefetch(end.wrapping_sub(64));
        entry
    }
}
