//! A key's two hashes: the slot, and the hash that finds it in a table.

use std::hash::Hasher;

use foldhash::{SharedSeed, fast::FoldHasher};

use crate::slot::{
    Ends, Slot, SlotHasher,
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
    ends: Ends,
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
    pub(crate) fn ends(self) -> Ends {
        self.ends
    }

    #[inline]
    pub(crate) fn from_parts(bytes: &'a [u8], position: Position) -> Self {
        Self { bytes, ends: Ends::of(bytes), slot: position.slot(), hash: position.hash() }
    }
}

/// All 64 bits of a key's hash. Among 100,000 keys, two are likely to share the tables' 32.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    /// One round of foldhash leaves patterns among similar keys, which would crowd a few tables.
    #[inline(always)]
    fn finish(hasher: &FoldHasher<'_>) -> Self {
        Self(hasher.finish().wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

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
        if bytes.len() < 16 {
            self.short_key(bytes, first_bytes(bytes))
        } else if bytes.len() <= SHORT_KEY {
            self.any_key(bytes)
        } else {
            HashedKey::from_parts(bytes, self.position_of_long(bytes))
        }
    }

    /// [`key`](Self::key) for fewer than 16 bytes, which the caller also has in registers.
    #[inline(always)]
    pub(crate) fn short_key<'a>(&self, bytes: &'a [u8], padded: u128) -> HashedKey<'a> {
        let (ends, hash) = (Ends::of_short(padded), self.mix(bytes.len(), [padded]).hash());
        HashedKey { bytes, ends, slot: self.slots.slot_of(bytes, ends), hash }
    }

    #[inline(always)]
    fn any_key<'a>(&self, bytes: &'a [u8]) -> HashedKey<'a> {
        let (ends, hash) = (Ends::of(bytes), self.fingerprint(bytes).hash());
        HashedKey { bytes, ends, slot: self.slots.slot_of(bytes, ends), hash }
    }

    #[inline(never)]
    fn position_of_long(&self, key: &[u8]) -> Position {
        self.any_key(key).position()
    }

    #[inline(always)]
    pub(crate) fn fingerprint(&self, key: &[u8]) -> Fingerprint {
        let (len, block) = (key.len(), |start: usize| first_bytes(&key[start..]));
        match len {
            0..16 => self.mix(len, [block(0)]),
            16..=SHORT_KEY => self.mix(len, [block(0), block(len - 16)]),
            _ if len <= LONG_KEY => self.mix(len, [block(0), block(len / 2 - 8), block(len - 16)]),
            _ => self.fingerprint_in_a_loop(key),
        }
    }

    /// Hashes blocks that cover a key of `len` bytes.
    #[inline(always)]
    fn mix<const N: usize>(&self, len: usize, blocks: [u128; N]) -> Fingerprint {
        let mut hasher = FoldHasher::with_seed(self.seed.rotate_left(len as u32), &self.shared);
        blocks.into_iter().for_each(|block| hasher.write_u128(block));
        Fingerprint::finish(&hasher)
    }

    #[inline(never)]
    fn fingerprint_in_a_loop(&self, key: &[u8]) -> Fingerprint {
        let mut hasher = FoldHasher::with_seed(self.seed, &self.shared);
        hasher.write(key);
        Fingerprint::finish(&hasher)
    }
}
