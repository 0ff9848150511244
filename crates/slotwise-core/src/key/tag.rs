//! Hash tags: groups of keys that share a slot.

use super::{Key, KeyBuf, push_tag};
use crate::slot::{Slot, hash_tag};

/// A group of keys that share a slot, and so can share a transaction or be invalidated together.
///
/// ```
/// # use slotwise_core::{Slot, Tag};
/// let cart = Tag("user:7").key("cart");
/// assert_eq!(&*cart, b"{user:7}:cart");
/// assert_eq!(Slot::of(&cart), Tag("user:7").slot());
/// ```
///
/// Any text is safe as a tag: one that is empty or holds braces is escaped, here and in every call
/// that takes a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag<T>(pub T);

impl<T: Key> Tag<T> {
    /// The key `{tag}:name`.
    #[inline]
    pub fn key(&self, name: impl Key) -> KeyBuf {
        let mut key = KeyBuf::of("{");
        push_tag(&mut key, &self.0);
        key.extend_from_slice(b"}:");
        name.write_key(&mut key);
        key
    }

    /// The slot of this group's keys.
    pub fn slot(&self) -> Slot {
        HashedTag::new(&self.0).slot()
    }
}

/// A tag as it stands between the braces of its keys, and its slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HashedTag {
    escaped: KeyBuf,
    slot: Slot,
}

impl HashedTag {
    /// Escapes and hashes a user's tag.
    pub fn new(tag: impl Key) -> Self {
        let mut escaped = KeyBuf::new();
        push_tag(&mut escaped, &tag);
        // It holds no `}`, so it hashes whole.
        Self { slot: Slot::of_bytes(&escaped), escaped }
    }

    /// The slot of the tag's keys.
    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// The tag, escaped.
    pub fn bytes(&self) -> &[u8] {
        &self.escaped
    }

    /// Whether this is the hash tag of `key`.
    pub fn covers(&self, key: &[u8]) -> bool {
        hash_tag(key) == Some(self.bytes())
    }
}
