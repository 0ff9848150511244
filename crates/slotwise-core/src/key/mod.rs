//! Keys are bytes. This module turns an app's types into them.

mod buf;
mod escape;
mod field_reader;
mod field_writer;
mod foreign;
mod from_key;
mod hashed;
mod integer;
mod net;
mod path;
mod short;
mod simple;
mod tag;
mod tuple;

use std::{borrow::Cow, rc::Rc, sync::Arc};

pub use buf::KeyBuf;
pub use field_reader::FieldReader;
pub use field_writer::{push_field, push_tag};
pub use from_key::FromKey;
pub(crate) use hashed::Fingerprint;
pub use hashed::{HashedKey, KeyHasher, Position};
pub use short::ShortKey;
pub use tag::{HashedTag, Tag};

use crate::Slot;

/// A type that names an entry by its bytes.
///
/// Two keys with the same bytes are the same key, whatever their types: `7`, `"7"` and `b"7"` all
/// name one entry. Text and bytes stand for themselves, integers are decimal text, and the parts of
/// a tuple are escaped and joined with `:`. Use [`Tag`](crate::Tag) to put keys in one slot.
///
/// For your own types, the feature `derive` adds `#[derive(Key)]`. If you implement it yourself,
/// equal values must write equal bytes, and different values must not. Writing a tuple does that:
///
/// ```
/// # use slotwise_core::{Key, KeyBuf, Slot};
/// struct UserId(u64);
///
/// impl Key for UserId {
///     fn write_key(&self, out: &mut KeyBuf) {
///         ("user", self.0).write_key(out);
///     }
/// }
///
/// assert_eq!(Slot::of(UserId(7)), Slot::of("user:7"));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key",
    note = "for a type of your own, write `#[derive(Key)]` (the feature `derive`) or `impl Key`",
    note = "for `Uuid`, `Url` or `Bytes`, turn on slotwise's feature `uuid`, `url` or `bytes`",
    note = "for a float or another crate's type, write a wrapper with `impl Key`"
)]
pub trait Key {
    /// Appends this key's bytes to `out`.
    fn write_key(&self, out: &mut KeyBuf);

    /// The bytes that [`write_key`](Key::write_key) would append, if the key already holds them
    /// in one piece. This saves a copy.
    #[inline]
    fn borrow_key(&self) -> Option<&[u8]> {
        None
    }

    /// Those bytes, if they are the digits of a number that registers can hold.
    #[doc(hidden)]
    #[inline(always)]
    fn short_key(&self) -> Option<ShortKey> {
        None
    }
}

/// The bytes of a key: its own, or else written to the empty `scratch`.
#[inline(always)]
pub fn bytes_of<'a>(key: &'a (impl Key + ?Sized), scratch: &'a mut KeyBuf) -> &'a [u8] {
    key.borrow_key().unwrap_or_else(|| {
        key.write_key(scratch);
        scratch
    })
}

impl Slot {
    /// The slot of a key: the CRC16 of its hash tag, or of all of it if it has none.
    ///
    /// The hash tag is what stands between the first `{` and the next `}`, unless that is empty.
    #[inline]
    pub fn of(key: impl Key) -> Self {
        Self::of_bytes(bytes_of(&key, &mut KeyBuf::new()))
    }
}

macro_rules! bytes_are_keys {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Key for $type {
            #[inline]
            fn write_key(&self, out: &mut KeyBuf) {
                out.extend_from_slice(self.as_ref());
            }

            #[inline]
            fn borrow_key(&self) -> Option<&[u8]> {
                Some(self.as_ref())
            }
        }
    )*};
}
bytes_are_keys!([] str, [] String, [] [u8], [] Vec<u8>, [] KeyBuf, [const N: usize] [u8; N]);

macro_rules! pointers_are_keys {
    ($($type:ty $(where $bound:path)?),*) => {$(
        impl<K: Key + ?Sized $(+ $bound)?> Key for $type {
            #[inline]
            fn write_key(&self, out: &mut KeyBuf) {
                (**self).write_key(out);
            }

            #[inline]
            fn borrow_key(&self) -> Option<&[u8]> {
                (**self).borrow_key()
            }

            #[inline(always)]
            fn short_key(&self) -> Option<ShortKey> {
                (**self).short_key()
            }
        }
    )*};
}
pointers_are_keys!(&K, &mut K, Box<K>, Rc<K>, Arc<K>, Cow<'_, K> where ToOwned);

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::slot::hash_tag;

    fn text(key: impl Key) -> String {
        String::from_utf8(KeyBuf::of(key).to_vec()).unwrap()
    }

    /// Every string of up to three of the bytes that the encodings treat specially.
    fn awkward_parts() -> Vec<String> {
        let symbols = ["", ":", "%", "{", "}", "(", ")", "3A", "25"];
        let pairs = symbols.iter().flat_map(|a| symbols.map(|b| format!("{a}{b}")));
        let triples = pairs.flat_map(|pair| symbols.map(|c| format!("{pair}{c}")));
        triples.collect::<HashSet<_>>().into_iter().collect()
    }

    #[test]
    fn encodings_are_the_documented_ones() {
        assert_eq!(text(-42_i8), "-42");
        assert_eq!(text(u128::MAX), "340282366920938463463374607431768211455");
        assert_eq!(text(("user", 7, b"cart")), "user:7:cart");
        assert_eq!(text(("a:b", "50%", "{x}")), "a%3Ab:50%25:%7Bx%7D");
        assert_eq!(text((("a", "b"), "c")), "a%3Ab:c");
        assert_eq!(text(Tag("acct:7").key("cart")), "{acct:7}:cart");
        assert_eq!(text(Tag("a{b}").key(("x", 1))), "{a{(b{)}:x:1");
        assert_eq!(text(Tag("").key("cart")), "{{}:cart");
    }

    #[test]
    fn different_tuples_never_collide() {
        let parts = awkward_parts();
        let mut seen = HashSet::new();
        for a in &parts {
            assert!(seen.insert(text((a,))));
            assert!(parts.iter().step_by(7).all(|b| seen.insert(text((a, b)))));
        }
    }

    #[test]
    fn any_tag_keeps_its_keys_in_a_group_of_their_own() {
        let mut groups = HashSet::new();
        for tag in awkward_parts() {
            let (one, other) = (Tag(&tag).key("cart"), Tag(&tag).key("}{x}"));
            assert_eq!(hash_tag(&one), hash_tag(&other));
            assert_eq!(Slot::of(&one), Tag(&tag).slot());
            assert!(groups.insert(hash_tag(&one).unwrap().to_vec()));
        }
    }
}
