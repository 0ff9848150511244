//! Tuples as keys: the parts, percent-escaped and joined with `:`.

use super::{Key, KeyBuf};

/// Braces are escaped too, so that a part from a user cannot choose the key's slot or tag.
fn escape(byte: u8) -> Option<&'static [u8]> {
    match byte {
        b'%' => Some(b"%25"),
        b':' => Some(b"%3A"),
        b'{' => Some(b"%7B"),
        b'}' => Some(b"%7D"),
        _ => None,
    }
}

macro_rules! tuples_are_keys {
    ($(($($part:ident $index:tt),*))*) => {$(
        impl<A: Key, $($part: Key),*> Key for (A, $($part),*) {
            #[inline]
            fn write_key(&self, out: &mut KeyBuf) {
                out.push_escaped(&self.0, escape);
                $(
                    out.extend_from_slice(b":");
                    out.push_escaped(&self.$index, escape);
                )*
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
