//! Comparing and copying the usual lengths of key with no call to the C library.

use crate::slot::{
    Ends,
    short::{LONG_KEY, SHORT_KEY},
};

/// `a == b`, for slices of one length.
#[inline(always)]
pub(super) fn same(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        // Three loads that overlap cover any of these lengths.
        len @ 16..=LONG_KEY => {
            let same_at = |start: usize| a[start..][..16] == b[start..][..16];
            same_at(0) & same_at(len / 2 - 8) & same_at(len - 16)
        }
        _ => a == b,
    }
}

/// A short key, padded with zeros.
#[inline(always)]
pub(super) fn padded(key: &[u8], ends: Ends) -> [u8; SHORT_KEY] {
    // The shift drops the bytes that the last load shares with the first.
    let rest = key.last_chunk().filter(|_| key.len() > 16);
    let rest = rest.map_or(0, |last| u128::from_le_bytes(*last) >> (8 * (32 - key.len())));
    let mut bytes = [0; SHORT_KEY];
    bytes[..16].copy_from_slice(&ends.first());
    bytes[16..].copy_from_slice(&rest.to_le_bytes()[..SHORT_KEY - 16]);
    bytes
}
