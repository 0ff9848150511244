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
