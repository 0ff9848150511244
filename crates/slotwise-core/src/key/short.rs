//! Numbers as keys, held in registers.

/// Fewer than 16 digits, which the cache can hash and compare without reading memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortKey {
    /// The first digit is the lowest byte. Bytes past the last are zero.
    pub(crate) bytes: u128,
    pub(crate) len: usize,
}
