//! A key's two hashes: the slot, and the hash that finds it in a table.

use std::hash::Hasher;

use foldhash::{SharedSeed, fast::FoldHasher};

use crate::slot::{
    Slot, SlotHasher,
    short::{LONG_KEY, SHORT_KEY, first_bytes},
};

/// A key's slot and hash. Scans go in this order, which no growth or move changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

impl Position {
    /// The position of this hash in this slot.
    #[inline(always)]
    pub fn new(slot: Slot, hash: u32) -> Self {
        Self(u64::from(slot.index()) << 32 | u64::from(hash))
    }

    /// The slot.
    #[inline(always)]
    pub fn slot(self) -> Slot {
        Slot::wrapping((self.0 >> 32) as u16)
    }

    /// The hash.
    #[inline(always)]
    pub fn hash(self) -> u32 {
        self.0 as u32
    }

    /// A number of 46 bits.
    #[inline(always)]
    pub(crate) fn to_bits(self) -> u64 {
        self.0
    }

    /// `None` past the last slot.
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        (bits >> 32 < Slot::COUNT as u64).then_some(Self(bits))
    }
}

/// A key with everything needed to find it in the stores that share one configuration.
#[derive(Clone, Copy, Debug)]
pub struct HashedKey<'a> {
    bytes: &'a [u8],
    /// All of a key of up to 16 bytes, so that it is compared in registers. Otherwise zero.
    short: u128,
    slot: Slot,
    hash: u32,
}

impl<'a> HashedKey<'a> {
    /// The key itself.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// The key's slot.
    #[inline(always)]
    pub fn slot(self) -> Slot {
        self.slot
    }

    /// The key's hash within its slot.
    #[inline(always)]
    pub fn hash(self) -> u32 {
        self.hash
    }

    #[inline(always)]
    pub(crate) fn position(self) -> Position {
        Position::new(self.slot, self.hash)
    }

    #[inline(always)]
    pub(crate) fn first_bytes(self) -> u128 {
        if self.bytes.len() <= 16 { self.short } else { first_bytes(self.bytes) }
    }

    #[inline]
    pub(crate) fn from_parts(bytes: &'a [u8], position: Position) -> Self {
        let short = if bytes.len() <= 16 { first_bytes(bytes) } else { 0 };
        Self { bytes, short, slot: position.slot(), hash: position.hash() }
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
    pub(crate) fn key<'a>(&self, bytes: &'a [u8]) -> HashedKey<'a> {
        // Branching on the length once lets each arm leave out the others' code.
        let (slot, hash) = match bytes.len() {
            ..=16 => return self.short_key(bytes, first_bytes(bytes)),
            ..=SHORT_KEY => self.slot_and_hash(bytes, first_bytes(bytes)),
            _ => self.slot_and_hash_of_long(bytes),
        };
        HashedKey { bytes, short: 0, slot, hash }
    }

    /// [`key`](Self::key) for up to 16 bytes, which the caller also has in registers.
    #[inline(always)]
    pub(crate) fn short_key<'a>(&self, bytes: &'a [u8], short: u128) -> HashedKey<'a> {
        let (slot, hash) = self.slot_and_hash(bytes, short);
        HashedKey { bytes, short, slot, hash }
    }

    #[inline(always)]
    fn slot_and_hash(&self, key: &[u8], first: u128) -> (Slot, u32) {
        (self.slots.slot_of(key, first), self.fingerprint_starting(key, first).hash())
    }

    #[inline(never)]
    fn slot_and_hash_of_long(&self, key: &[u8]) -> (Slot, u32) {
        self.slot_and_hash(key, first_bytes(key))
    }

    #[inline(always)]
    pub(crate) fn fingerprint(&self, key: &[u8]) -> Fingerprint {
        self.fingerprint_starting(key, first_bytes(key))
    }

    #[inline(always)]
    pub(crate) fn fingerprint_starting(&self, key: &[u8], first: u128) -> Fingerprint {
        let len = key.len();
        let mut hasher = FoldHasher::with_seed(self.seed.rotate_left(len as u32), &self.shared);
        let hash = match key.last_chunk() {
            Some(_) if len > SHORT_KEY => self.hash_long(key),
            Some(&last) if len > 16 => {
                hasher.write_u128(first);
                hasher.write_u128(u128::from_le_bytes(last));
                hasher.finish()
            }
            _ => {
                hasher.write_u128(first);
                hasher.finish()
            }
        };
        // One round of foldhash leaves patterns among similar keys, which would crowd a few tables.
        Fingerprint(hash.wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    #[inline(never)]
    fn hash_long(&self, key: &[u8]) -> u64 {
        let len = key.len();
        let mut hasher = FoldHasher::with_seed(self.seed.rotate_left(len as u32), &self.shared);
        if (SHORT_KEY..=LONG_KEY).contains(&len) {
            for start in [0, len / 2 - 8, len - 16] {
                hasher.write_u128(first_bytes(&key[start..]));
            }
        } else {
            hasher.write(key);
        }
        hasher.finish()
    }
}
