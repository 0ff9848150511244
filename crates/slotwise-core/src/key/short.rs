//! Keys of up to 16 bytes, held in registers.

/// A key of up to 16 bytes, which the cache can hash and compare without reading memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortKey {
    /// The key's first byte is the lowest. Bytes past the key are zero.
    pub bytes: u128,
    /// At most 16.
    pub len: usize,
}
