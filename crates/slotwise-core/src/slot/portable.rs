//! The slot hash on any CPU, eight bytes a step: the safe twin of `clmul`.

use std::sync::LazyLock;

use super::{Slot, hash_tag};

/// `TABLES[i][b]` is the CRC of the byte `b` at position `i` of eight that are otherwise zero.
static TABLES: LazyLock<[[u16; 256]; 8]> = LazyLock::new(|| {
    std::array::from_fn(|position| {
        std::array::from_fn(|byte| {
            let mut word = [0; 8];
            word[position] = byte as u8;
            crc16::State::<crc16::XMODEM>::calculate(&word)
        })
    })
});

/// The slot of a key, without the CPU's help.
#[cfg_attr(target_arch = "x86_64", cold)]
pub fn slot_of(key: &[u8]) -> Slot {
    let tables = &*TABLES;
    let step = |crc: u16, word: u64| {
        let bytes = (word ^ u64::from(crc) << 48).to_be_bytes();
        bytes.iter().zip(tables).fold(0, |crc, (&byte, table)| crc ^ table[usize::from(byte)])
    };
    // `contains` reads a word at a time, and most keys have no brace.
    let tag = if key.contains(&b'{') { hash_tag(key) } else { None };
    // The CRC starts at zero, so padding the odd bytes with leading zeros changes nothing.
    let (odd, words) = tag.unwrap_or(key).as_rchunks::<8>();
    let first = step(0, odd.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    Slot::wrapping(words.iter().fold(first, |crc, word| step(crc, u64::from_be_bytes(*word))))
}

/// Sixteen bytes, where the CPU's own vectors are not used.
#[cfg(not(target_arch = "x86_64"))]
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Vector(u128);

#[cfg(not(target_arch = "x86_64"))]
impl Vector {
    #[inline(always)]
    pub(super) fn new(bits: u128) -> Self {
        Self(bits)
    }

    #[inline(always)]
    pub(super) fn load(bytes: &[u8; 16]) -> Self {
        Self(u128::from_le_bytes(*bytes))
    }

    #[inline(always)]
    pub(super) fn kept_whole(self) -> Self {
        self
    }

    #[inline(always)]
    pub(super) fn to_bytes(self) -> [u8; 16] {
        self.0.to_le_bytes()
    }

    #[inline(always)]
    pub(super) fn pairs_are_equal(a: [Self; 2], b: [Self; 2]) -> bool {
        (a[0] == b[0]) & (a[1] == b[1])
    }
}
