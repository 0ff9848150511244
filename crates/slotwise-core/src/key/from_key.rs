//! The way back from a key's bytes to an app's type.

use std::{
    any::type_name,
    borrow::Cow,
    path::{Path, PathBuf},
    rc::Rc,
    str::{self, FromStr},
    sync::Arc,
};

use super::{Key, KeyBuf};
use crate::error::quoted;
use crate::{Error, ErrorKind, Result};

/// A type that can be read back from the bytes that its [`Key`] wrote.
///
/// Listeners, events, `iter` and `retain` give a key as bytes, and this gives the typed key. Every
/// owned type that slotwise makes a `Key` has it. The feature `derive` adds `#[derive(FromKey)]`.
///
/// ```
/// # use slotwise_core::FromKey;
/// assert_eq!(<(String, u32)>::from_key(b"a%3Ab:7")?, ("a:b".to_owned(), 7));
/// assert!(u32::from_key(b"007").is_err()); // no `u32` is written that way
/// # Ok::<_, slotwise_core::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read back from a key",
    note = "for a type of your own, write `#[derive(FromKey)]` (the feature `derive`) or `impl FromKey`",
    note = "a borrowed type cannot be read back: write `String` or `Cow<str>` in place of `&str`"
)]
pub trait FromKey: Sized {
    /// The value whose key is exactly these bytes.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidArgument`] if no value of this type has that key, as when the key is of
    /// another type, or if derived types and tuples nest more than 128 deep in it.
    fn from_key(key: &[u8]) -> Result<Self>;
}

#[cold]
pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

#[cold]
pub(super) fn not_a_key_of<T>(key: &[u8]) -> Error {
    invalid(format!("{} is not a key of type {}", quoted(key), type_name::<T>()))
}

/// Accepts `parsed` only if it is written as `key`. Parsers also take forms such as `+7` and `007`,
/// and those name other entries.
pub(super) fn exactly<T: Key>(key: &[u8], parsed: Option<T>) -> Result<T> {
    parsed.filter(|value| *KeyBuf::of(value) == *key).ok_or_else(|| not_a_key_of::<T>(key))
}

/// [`exactly`], for a type that is written as UTF-8.
pub(super) fn from_text<T: Key>(key: &[u8], parse: impl FnOnce(&str) -> Option<T>) -> Result<T> {
    exactly(key, str::from_utf8(key).ok().and_then(parse))
}

pub(super) fn parse<T: FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

/// Implements [`FromKey`] for types whose `FromStr` reads their key.
macro_rules! parsed_from_keys {
    ($($type:ty),*) => {$(
        impl $crate::FromKey for $type {
            fn from_key(key: &[u8]) -> $crate::Result<Self> {
                $crate::key::from_key::from_text(key, $crate::key::from_key::parse)
            }
        }
    )*};
}
pub(super) use parsed_from_keys;
parsed_from_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

impl FromKey for String {
    fn from_key(key: &[u8]) -> Result<Self> {
        let text = str::from_utf8(key);
        text.map(Self::from).map_err(|_| invalid(format!("{} is not UTF-8", quoted(key))))
    }
}

impl FromKey for Vec<u8> {
    fn from_key(key: &[u8]) -> Result<Self> {
        Ok(key.to_vec())
    }
}

impl FromKey for KeyBuf {
    fn from_key(key: &[u8]) -> Result<Self> {
        Ok(Self::of(key))
    }
}

impl<const N: usize> FromKey for [u8; N] {
    fn from_key(key: &[u8]) -> Result<Self> {
        key.try_into().map_err(|_| not_a_key_of::<Self>(key))
    }
}

impl<K: ToOwned<Owned: FromKey> + ?Sized> FromKey for Cow<'_, K> {
    fn from_key(key: &[u8]) -> Result<Self> {
        K::Owned::from_key(key).map(Cow::Owned)
    }
}

macro_rules! pointers_from_keys {
    ($($pointer:ident),*) => {$(
        pointers_from_keys!([K: FromKey] $pointer<K>, K);
        pointers_from_keys!([] $pointer<str>, String);
        pointers_from_keys!([] $pointer<[u8]>, Vec<u8>);
        pointers_from_keys!([] $pointer<Path>, PathBuf);
    )*};
    ([$($generics:tt)*] $type:ty, $owned:ty) => {
        impl<$($generics)*> FromKey for $type {
            fn from_key(key: &[u8]) -> Result<Self> {
                <$owned>::from_key(key).map(Self::from)
            }
        }
    };
}
pointers_from_keys!(Box, Rc, Arc);
