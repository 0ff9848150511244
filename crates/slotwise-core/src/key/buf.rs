use std::{borrow::Borrow, fmt, ops::Deref};

use smallvec::SmallVec;

use super::Key;

/// An owned key. Up to 64 bytes, it allocates nothing.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyBuf(SmallVec<[u8; 64]>);

impl KeyBuf {
    /// The empty key.
    #[inline]
    pub fn new() -> Self {
        Self(SmallVec::new())
    }

    /// A copy of the bytes of any key.
    #[inline]
    pub fn of(key: impl Key) -> Self {
        let mut buf = Self::new();
        key.write_key(&mut buf);
        buf
    }

    /// Appends bytes as they are.
    #[inline]
    pub fn extend_from_slice(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Appends a key, with each byte that `escape` knows replaced.
    #[inline]
    pub(super) fn push_escaped(
        &mut self,
        key: &(impl Key + ?Sized),
        escape: impl Fn(u8) -> Option<&'static [u8]>,
    ) {
        let start = self.len();
        key.write_key(self);
        if self[start..].iter().any(|&byte| escape(byte).is_some()) {
            let plain = Self::of(&self[start..]);
            self.0.truncate(start);
            for &byte in plain.iter() {
                self.extend_from_slice(escape(byte).unwrap_or(&[byte]));
            }
        }
    }
}

impl Deref for KeyBuf {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for KeyBuf {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for KeyBuf {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for KeyBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}
