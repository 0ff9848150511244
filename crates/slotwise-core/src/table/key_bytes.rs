//! Comparing and copying the usual lengths of key with no call to the C library.
//!
//! Two loads that overlap in the middle cover any length from theirs to twice that.

use crate::key::{LONG_KEY, SHORT_KEY};

/// `a == b`, for slices of one length.
#[inline(always)]
pub(super) fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    match a.len() {
        16..=SHORT_KEY => same_ends::<16>(a, b),
        8..16 => same_ends::<8>(a, b),
        4..8 => same_ends::<4>(a, b),
        len @ 16..=LONG_KEY => {
            same_ends::<16>(a, b) & (a[len / 2 - 8..][..16] == b[len / 2 - 8..][..16])
        }
        _ => a == b,
    }
}

/// A short key, padded with zeros.
#[inline(always)]
pub(super) fn padded(key: &[u8]) -> [u8; SHORT_KEY] {
    let len = key.len();
    // Shifting the last load drops the bytes that it shares with the first.
    let (low, high) = if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        (u128::from_le_bytes(*first), u128::from_le_bytes(*last) >> 8 >> (8 * (31 - len)))
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        let rest = u64::from_le_bytes(*last) >> 8 >> (8 * (15 - len));
        (u128::from(rest) << 64 | u128::from(u64::from_le_bytes(*first)), 0)
    } else {
        (key.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)).into(), 0)
    };
    let mut bytes = [0; SHORT_KEY];
    bytes[..16].copy_from_slice(&low.to_le_bytes());
    bytes[16..].copy_from_slice(&high.to_le_bytes()[..SHORT_KEY - 16]);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_any_one_byte_are_different() {
        for len in 0..70 {
            let key = vec![7; len];
            assert!(same(&key, &key.clone()));
            for position in 0..len {
                let mut other = key.clone();
                other[position] = 8;
                assert!(!same(&key, &other), "{position} of {len}");
            }
        }
    }
}
