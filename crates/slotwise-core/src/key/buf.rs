use std::{
    borrow::Borrow,
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
};

use super::{Key, ShortKey, escape::Escapes};

const INLINE: usize = 64;

/// An owned key. Up to 64 bytes, it allocates nothing.
// Not a `SmallVec`, whose every append branches three times and calls `memmove`.
#[derive(Clone)]
pub struct KeyBuf {
    len: usize,
    inline: [u8; INLINE],
    /// The whole key if it is longer than `inline`, and otherwise empty.
    spilled: Vec<u8>,
}

impl KeyBuf {
    /// The empty key.
    #[inline]
    pub fn new() -> Self {
        Self { len: 0, inline: [0; INLINE], spilled: Vec::new() }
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
        match self.inline.get_mut(self.len..).and_then(|room| room.get_mut(..bytes.len())) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.len += bytes.len();
            }
            None => self.spill(bytes),
        }
    }

    /// It stores all 16 bytes, which takes no call to the C library.
    #[inline(always)]
    pub(super) fn push_digits(&mut self, ShortKey { bytes, len }: ShortKey) {
        match self.inline.get_mut(self.len..).and_then(<[u8]>::first_chunk_mut) {
            Some(room) => {
                *room = bytes.to_le_bytes();
                self.len += len;
            }
            None => self.extend_from_slice(&bytes.to_le_bytes()[..len]),
        }
    }

    #[cold]
    fn spill(&mut self, bytes: &[u8]) {
        if let Some(inline) = self.inline.get(..self.len) {
            self.spilled.reserve((inline.len() + bytes.len()).max(2 * INLINE));
            self.spilled.extend_from_slice(inline);
        }
        self.spilled.extend_from_slice(bytes);
        self.len = self.spilled.len();
    }

    /// Appends a key, escaped.
    #[inline(always)]
    pub(super) fn push_escaped(&mut self, key: &(impl Key + ?Sized), escapes: &Escapes) {
        match key.short_key() {
            Some(digits) => self.push_digits(digits),
            None => self.push_text(key, escapes),
        }
    }

    #[inline]
    fn push_text(&mut self, key: &(impl Key + ?Sized), escapes: &Escapes) {
        let start = self.len;
        key.write_key(self);
        if self[start..].iter().any(|&byte| escapes.of(byte).is_some()) {
            self.escape_from(start, escapes);
        }
    }

    fn escape_from(&mut self, start: usize, escapes: &Escapes) {
        let plain = Self::of(&self[start..]);
        // Spilling leaves `inline` as it was, so a key that becomes short again is still there.
        self.spilled.truncate(if start > INLINE { start } else { 0 });
        self.len = start;
        for &byte in plain.iter() {
            match escapes.of(byte) {
                Some(escaped) => self.extend_from_slice(escaped),
                None => self.extend_from_slice(&[byte]),
            }
        }
    }
}

impl Default for KeyBuf {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for KeyBuf {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.inline.get(..self.len).unwrap_or(&self.spilled)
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

impl PartialEq for KeyBuf {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for KeyBuf {}

impl PartialOrd for KeyBuf {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for KeyBuf {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
    }
}

impl Hash for KeyBuf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for KeyBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}
