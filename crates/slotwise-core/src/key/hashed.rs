//! A key's two hashes: the slot, and the place in that slot's table.

use std::hash::Hasher;

use foldhash::{SharedSeed, fast::FoldHasher};

use super::{LONG_KEY, SHORT_KEY};
use crate::slot::{Slot, SlotHasher};

/// A key with everything needed to find it in the stores of one family.
#[derive(Clone, Copy, Debug)]
pub struct HashedKey<'a> {
    bytes: &'a [u8],
    /// The slot above the hash. As two fields they would be stored apart and then copied as one
    /// word, which stalls the CPU.
    place: u64,
}

impl<'a> HashedKey<'a> {
    /// The key itself.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The key's slot.
    #[inline]
    pub fn slot(self) -> Slot {
        Slot::wrapping((self.place >> 32) as u16)
    }

    /// The key's position within its slot.
    #[inline]
    pub fn hash(self) -> u32 {
        self.place as u32
    }

    #[inline]
    pub(crate) fn from_parts(bytes: &'a [u8], slot: Slot, hash: u32) -> Self {
        Self { bytes, place: u64::from(slot.index()) << 32 | u64::from(hash) }
    }
}

/// All 64 bits of a key's hash. Among 100,000 keys, two are likely to share the tables' 32.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    #[inline(always)]
    pub(crate) fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// The tables' hash. It is seeded, and independent of the CRC, which the keys of a slot share.
#[derive(Debug)]
pub struct KeyHasher {
    seed: u64,
    shared: SharedSeed,
    slots: SlotHasher,
}

impl KeyHasher {
    pub(crate) fn new(seed: u64) -> Self {
        // Spreads a small seed, such as a test's, over all the bits.
        let spread = (!seed).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29);
        Self { seed: spread, shared: SharedSeed::from_u64(seed), slots: SlotHasher::detect() }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, key: &[u8]) -> u32 {
        self.fingerprint(key).hash()
    }

    #[inline(always)]
    pub(crate) fn fingerprint(&self, key: &[u8]) -> Fingerprint {
        let mut hasher = FoldHasher::with_seed(self.seed, &self.shared);
        // Foldhash keeps its loop for long input out of line, and most keys need three steps at most.
        match (key.first_chunk::<16>(), key.last_chunk::<16>()) {
            (Some(first), Some(last)) if key.len() <= LONG_KEY => {
                hasher =
                    FoldHasher::with_seed(self.seed.rotate_left(key.len() as u32), &self.shared);
                hasher.write(first);
                if key.len() > SHORT_KEY {
                    hasher.write(&key[key.len() / 2 - 8..][..16]);
                }
                hasher.write(last);
            }
            _ => hasher.write(key),
        }
        // One round of foldhash leaves patterns among similar keys, which would crowd a few tables.
        Fingerprint(hasher.finish().wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    #[inline(always)]
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> HashedKey<'a> {
        HashedKey::from_parts(bytes, self.slots.slot_of(bytes), self.hash(bytes))
    }
}
