//! How the queues refer to entries.

use crate::Slot;

/// Tells an entry from an earlier one of the same key, whose handle may still be queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stamp(u16);

impl Stamp {
    #[inline]
    pub(crate) fn wrapping(bits: u16) -> Self {
        Self(bits % (1 << 12))
    }

    #[inline]
    pub(crate) fn get(self) -> u16 {
        self.0
    }
}

/// A hint at an entry. A removal leaves its handle behind, so the entry may be gone.
///
/// From the low end: 32 bits of hash, 14 of slot, 12 of stamp and 6 for the weight's logarithm.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handle(u64);

impl Handle {
    #[inline]
    pub(super) fn new(slot: Slot, hash: u32, stamp: Stamp, weight: u64) -> Self {
        let (slot, stamp) = (u64::from(slot.index()), u64::from(stamp.0));
        let scale = u64::from(weight.max(1).ilog2().min(32));
        Self(u64::from(hash) | slot << 32 | stamp << 46 | scale << 58)
    }

    #[inline]
    pub(crate) fn hash(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(crate) fn slot(self) -> Slot {
        Slot::wrapping((self.0 >> 32) as u16)
    }

    #[inline]
    pub(crate) fn stamp(self) -> Stamp {
        Stamp::wrapping((self.0 >> 46) as u16)
    }

    /// The bits that depend on the key alone.
    #[inline]
    pub(super) fn identity(self) -> u64 {
        self.0 % (1 << 46)
    }

    /// The entry's weight when it was queued, rounded down to a power of two.
    #[inline]
    pub(super) fn weight(self) -> u64 {
        1 << (self.0 >> 58)
    }
}
