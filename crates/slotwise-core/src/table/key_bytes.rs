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
    let (mut bytes, len) = ([0; SHORT_KEY], key.len());
    let mut copy_ends = |size: usize| {
        bytes[..size].copy_from_slice(&key[..size]);
        bytes[len - size..len].copy_from_slice(&key[len - size..]);
    };
    match len {
        16.. => copy_ends(16),
        8.. => copy_ends(8),
        4.. => copy_ends(4),
        _ => copy_ends(len),
    }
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
