//! Writes the fields of a tuple or a derived key.

use super::{
    Key, KeyBuf,
    escape::{BRACES, PERCENT},
};

/// Appends a field that is not the tag.
#[inline(always)]
pub fn push_field<K: Key + ?Sized>(out: &mut KeyBuf, field: &K) {
    out.push_escaped(field, &PERCENT);
}

/// Appends a tag without the braces around it. Redis ignores an empty tag, so that becomes `{`.
#[inline(always)]
pub fn push_tag<K: Key + ?Sized>(out: &mut KeyBuf, tag: &K) {
    let start = out.len();
    out.push_escaped(tag, &BRACES);
    if out.len() == start {
        out.extend_from_slice(b"{");
    }
}
