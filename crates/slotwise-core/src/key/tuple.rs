//! Tuples as keys: the parts, percent-escaped and joined with `:`.

use super::{FieldReader, FromKey, Key, KeyBuf, push_field};
use crate::Result;

macro_rules! tuples_are_keys {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<A: Key, $($part: Key),*> Key for (A, $($part),*) {
            #[inline]
            fn write_key(&self, out: &mut KeyBuf) {
                push_field(out, &self.0);
                $(
                    out.extend_from_slice(b":");
                    push_field(out, &self.$index);
                )*
            }
        }

        impl<A: FromKey, $($part: FromKey),*> FromKey for (A, $($part),*) {
            fn from_key(key: &[u8]) -> Result<Self> {
                FieldReader::read(key, std::any::type_name::<Self>(), |fields| {
                    Ok((fields.field("0")?, $(fields.field(stringify!($index))?),*))
                })
            }
        }
    )*};
}
tuples_are_keys! {
    ()
    (B 1)
    (B 1, C 2)
    (B 1, C 2, D 3)
    (B 1, C 2, D 3, E 4)
    (B 1, C 2, D 3, E 4, F 5)
    (B 1, C 2, D 3, E 4, F 5, G 6)
    (B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
