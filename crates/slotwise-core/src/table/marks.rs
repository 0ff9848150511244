//! The sixteen bits that the eviction policy keeps in each entry.

/// Tells an entry from an earlier one of the same key, whose handle may still be queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stamp(u16);

impl Stamp {
    #[inline(always)]
    pub(crate) fn wrapping(bits: u16) -> Self {
        Self(bits % (1 << 12))
    }

    #[inline(always)]
    pub(crate) fn get(self) -> u16 {
        self.0
    }
}

/// From the low end: whether the entry has been hit, a score of two bits, and a [`Stamp`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Marks(pub(super) u16);

impl Marks {
    pub(crate) const MAX_SCORE: u8 = 3;

    /// With no hit.
    #[inline(always)]
    pub(crate) fn new(stamp: Stamp, score: u8) -> Self {
        Self(stamp.0 << 4 | u16::from(score.min(Self::MAX_SCORE)) << 1)
    }

    #[inline(always)]
    pub(crate) fn is_hit(self) -> bool {
        self.0 & 1 != 0
    }

    #[inline(always)]
    pub(crate) fn with_hit(self) -> Self {
        Self(self.0 | 1)
    }

    #[inline(always)]
    pub(crate) fn score(self) -> u8 {
        (self.0 >> 1) as u8 & Self::MAX_SCORE
    }

    /// This also clears the hit.
    #[inline(always)]
    pub(crate) fn with_score(self, score: u8) -> Self {
        Self::new(self.stamp(), score)
    }

    #[inline(always)]
    pub(crate) fn stamp(self) -> Stamp {
        Stamp(self.0 >> 4)
    }

    /// What files store of the marks, from 0 to 3. It becomes the score when they are read.
    #[inline]
    pub(crate) fn hotness(self) -> u8 {
        (self.score() + u8::from(self.is_hit())).min(Self::MAX_SCORE)
    }
}
