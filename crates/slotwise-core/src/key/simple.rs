//! Keys for the standard library's small types.

use std::{marker::PhantomData, num::NonZero, time::Duration};

use super::{
    FromKey, Key, KeyBuf,
    from_key::{exactly, from_text, not_a_key_of, parse, parsed_from_keys},
};
use crate::Result;

impl Key for () {
    #[inline]
    fn write_key(&self, _: &mut KeyBuf) {}
}

impl FromKey for () {
    fn from_key(key: &[u8]) -> Result<Self> {
        exactly(key, Some(()))
    }
}

impl<T: ?Sized> Key for PhantomData<T> {
    #[inline]
    fn write_key(&self, _: &mut KeyBuf) {}
}

impl<T: ?Sized> FromKey for PhantomData<T> {
    fn from_key(key: &[u8]) -> Result<Self> {
        exactly(key, Some(Self))
    }
}

impl Key for bool {
    #[inline]
    fn write_key(&self, out: &mut KeyBuf) {
        out.extend_from_slice(if *self { b"true" } else { b"false" });
    }
}

impl Key for char {
    #[inline]
    fn write_key(&self, out: &mut KeyBuf) {
        self.encode_utf8(&mut [0; 4]).write_key(out);
    }
}

parsed_from_keys!(bool, char);

/// `None` is `-`, and `Some` is `+` before the key that it holds.
impl<K: Key> Key for Option<K> {
    #[inline]
    fn write_key(&self, out: &mut KeyBuf) {
        match self {
            None => out.extend_from_slice(b"-"),
            Some(key) => {
                out.extend_from_slice(b"+");
                key.write_key(out);
            }
        }
    }
}

impl<K: FromKey> FromKey for Option<K> {
    fn from_key(key: &[u8]) -> Result<Self> {
        match key {
            b"-" => Ok(None),
            [b'+', inner @ ..] => K::from_key(inner).map(Some),
            _ => Err(not_a_key_of::<Self>(key)),
        }
    }
}

macro_rules! nonzero_integers_are_keys {
    ($($type:ty),*) => {$(
        impl Key for NonZero<$type> {
            #[inline]
            fn write_key(&self, out: &mut KeyBuf) {
                self.get().write_key(out);
            }
        }

        parsed_from_keys!(NonZero<$type>);
    )*};
}
nonzero_integers_are_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

/// Exact seconds, such as `90s` or `0.25s`.
impl Key for Duration {
    fn write_key(&self, out: &mut KeyBuf) {
        self.as_secs().write_key(out);
        let (mut nanos, mut place) = (self.subsec_nanos(), 100_000_000);
        if nanos > 0 {
            out.extend_from_slice(b".");
        }
        while nanos > 0 {
            out.extend_from_slice(&[b'0' + (nanos / place) as u8]);
            (nanos, place) = (nanos % place, place / 10);
        }
        out.extend_from_slice(b"s");
    }
}

impl FromKey for Duration {
    fn from_key(key: &[u8]) -> Result<Self> {
        from_text(key, |text| {
            let number = text.strip_suffix('s')?;
            let (seconds, fraction) = number.split_once('.').unwrap_or((number, "0"));
            let scale = 10_u32.pow(9_usize.checked_sub(fraction.len())? as u32);
            Some(Self::new(parse(seconds)?, parse::<u32>(fraction)? * scale))
        })
    }
}
