//! How the policies refer to entries.

use crate::{Slot, key::Position, table::Stamp};

/// Names an entry. A removal leaves its handle behind, so the entry may be gone.
///
/// From the low end: 46 bits of position, 12 of stamp and 6 for the weight's logarithm.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Handle(u64);

impl Handle {
    #[inline(always)]
    pub(super) fn new(position: Position, stamp: Stamp, weight: u64) -> Self {
        let scale = u64::from(weight.max(1).ilog2().min(32));
        Self(position.to_bits() | u64::from(stamp.get()) << 46 | scale << 58)
    }

    /// With no stamp, and a weight of one.
    #[inline(always)]
    pub(super) fn bare(position: Position) -> Self {
        Self(position.to_bits())
    }

    #[inline(always)]
    pub(crate) fn position(self) -> Position {
        Position::new(self.slot(), self.hash())
    }

    #[inline(always)]
    pub(crate) fn hash(self) -> u32 {
        self.0 as u32
    }

    #[inline(always)]
    pub(crate) fn slot(self) -> Slot {
        Slot::wrapping((self.0 >> 32) as u16)
    }

    #[inline(always)]
    pub(crate) fn stamp(self) -> Stamp {
        Stamp::wrapping((self.0 >> 46) as u16)
    }

    /// The entry's weight when it was queued, rounded down to a power of two.
    #[inline(always)]
    pub(super) fn weight(self) -> u64 {
        1 << (self.0 >> 58)
    }
}
