//! Reading keys of the usual lengths with a few loads and no loop.

/// The longest key that an entry holds inline.
///
/// Hashing branches at this length too, so that the CPU knows which kind of entry it will find.
pub(crate) const SHORT_KEY: usize = 28;
/// The longest key that three loads of 16 bytes cover.
pub(crate) const LONG_KEY: usize = 48;

/// The first 16 bytes of a key, the first of them lowest, padded with zeros.
#[inline(always)]
pub(crate) fn first_bytes(key: &[u8]) -> u128 {
    let len = key.len();
    // Two loads that overlap in the middle cover any length from theirs to twice that.
    if let Some(first) = key.first_chunk() {
        u128::from_le_bytes(*first)
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        let rest = u64::from_le_bytes(*last) >> 8 >> (8 * (15 - len));
        u128::from(rest) << 64 | u128::from(u64::from_le_bytes(*first))
    } else if let (Some(first), Some(last)) = (key.first_chunk(), key.last_chunk()) {
        let (first, last) = (u32::from_le_bytes(*first), u32::from_le_bytes(*last));
        (u64::from(last) << (8 * (len - 4)) | u64::from(first)).into()
    } else if let (Some(&first), Some(&last)) = (key.first(), key.last()) {
        let middle = u32::from(key[len / 2]) << (8 * (len / 2));
        (u32::from(last) << (8 * (len - 1)) | middle | u32::from(first)).into()
    } else {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_bytes_are_padded_with_zeros_at_every_length() {
        for key in (0..20).map(|len| Vec::from_iter(1..=len)) {
            let padded = [&key[..], &[0; 16]].concat();
            assert_eq!(first_bytes(&key).to_le_bytes(), padded[..16]);
        }
    }
}
