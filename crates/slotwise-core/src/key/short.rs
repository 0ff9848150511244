//! Keys of up to 16 bytes, held in registers.

/// A key of up to 16 bytes, which the cache can hash and compare without reading memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortKey {
    /// The key's first byte is the lowest. Bytes past the key are zero.
    pub bytes: u128,
    /// At most 16.
    pub len: usize,
}

/// The first 16 bytes of a key, as [`ShortKey::bytes`] holds them.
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
