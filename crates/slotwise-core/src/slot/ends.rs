//! The two ends of a key, which stay in vector registers from its hashing to its comparison.

#[cfg(not(target_arch = "x86_64"))]
use super::portable::Vector;
use super::short::first_bytes;
#[cfg(target_arch = "x86_64")]
use super::vector::Vector;

/// A key's first 16 bytes and its last 16. A shorter key is padded with zeros, and is both.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ends {
    pub(super) first: Vector,
    pub(super) last: Vector,
}

impl Ends {
    #[inline(always)]
    pub(crate) fn of(key: &[u8]) -> Self {
        match (key.first_chunk(), key.last_chunk()) {
            (Some(first), Some(last)) => Self {
                first: Vector::load(first).kept_whole(),
                last: Vector::load(last).kept_whole(),
            },
            _ => Self::of_short(first_bytes(key)),
        }
    }

    #[inline(always)]
    pub(crate) fn of_short(padded: u128) -> Self {
        let both = Vector::new(padded).kept_whole();
        Self { first: both, last: both }
    }

    #[inline(always)]
    pub(crate) fn load(first: &[u8; 16], last: &[u8; 16]) -> Self {
        Self { first: Vector::load(first), last: Vector::load(last) }
    }

    #[inline(always)]
    pub(crate) fn first(self) -> [u8; 16] {
        self.first.to_bytes()
    }
}

impl PartialEq for Ends {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        Vector::pairs_are_equal([self.first, self.last], [other.first, other.last])
    }
}
