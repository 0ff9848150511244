//! Where a table's entries lie in memory, readable without its lock.
//!
//! The address is only ever prefetched, so one that is stale, or a change in hashbrown's layout,
//! costs speed alone.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Entry;
use crate::sync::prefetch;

/// Hashbrown takes its bucket from the low bits and its tag from the top seven. The keys of a
/// segment share the top bits of their own hash, so the tag gets those above the bucket's eleven.
#[inline(always)]
pub(super) fn widen(hash: u32) -> u64 {
    u64::from(hash) << 46 | u64::from(hash)
}

/// The low bits of a table's address, shifted up to make room for the mask of its buckets.
/// The default stands for a table that is not worth prefetching.
#[derive(Clone, Copy, Default)]
pub(crate) struct PrefetchAddress(u64);

impl PrefetchAddress {
    /// Of an array of entries: as of a table of one bucket, which is the first of them.
    #[inline]
    pub(super) fn array<T>(first: *const T) -> Self {
        Self((first.wrapping_add(1).addr() as u64) << u16::BITS)
    }

    /// Of a hashbrown table, which keeps bucket `i` at `i + 1` entries below its control bytes.
    pub(super) fn table<V>(entry: &Entry<V>, bucket: usize, buckets: usize) -> Self {
        let control = std::ptr::from_ref(entry).wrapping_add(bucket + 1).addr();
        Self((control as u64) << u16::BITS | u64::from((buckets - 1) as u16))
    }

    /// Starts loading the control bytes for `hash` and the bucket where its entry most likely is,
    /// so that a lookup waits for memory once and not twice. Returns that bucket's address.
    #[inline(always)]
    pub(super) fn prefetch<V>(self, hash: u32) -> Option<usize> {
        let bits = Some(self.0).filter(|&bits| bits != 0)?;
        let (control, bucket) =
            ((bits >> u16::BITS) as usize, usize::from((widen(hash) & bits) as u16));
        let entry = control.wrapping_sub((bucket + 1) * size_of::<Entry<V>>());
        let end = entry.wrapping_add(size_of::<Entry<u64>>() - 1);
        prefetch(control.wrapping_add(bucket));
        prefetch(end);
        // A collision puts an entry in the next bucket, which lies below.
        prefetch(end.wrapping_sub(64));
        Some(entry)
    }
}

#[derive(Default)]
pub(crate) struct Hint(AtomicU64);

impl Hint {
    #[inline]
    pub(crate) fn set(&self, address: PrefetchAddress) {
        self.0.store(address.0, Relaxed);
    }

    /// [`PrefetchAddress::prefetch`] with the latest address.
    #[inline(always)]
    pub(crate) fn prefetch<V>(&self, hash: u32) -> Option<usize> {
        PrefetchAddress(self.0.load(Relaxed)).prefetch::<V>(hash)
    }
}
