//! Limits laid over a serde format, which has none that hostile input would respect.

mod read;
mod write;

use std::{any::type_name, fmt::Display};

pub(super) use self::{read::read, write::Writable};
use crate::{Error, ErrorKind, Result};

/// How deep a value may nest. Each struct, collection, enum, `Some` and newtype is a level.
const MAX_DEPTH: u16 = 256;

/// How many elements a value's collections may have beyond one for each byte of its encoding.
/// Only elements that encode to nothing, such as `()`, can reach this.
const SPARE_ELEMENTS: usize = 4096;

const TOO_DEEP: &str = "it nests more than 256 levels deep";

pub(super) const LEFT_OVER: &str = "bytes are left over: they are damaged, or are of another type";

/// Runs `write`, and then any `read` on what it appended to `out`.
///
/// serde does not tell a format that a type is `untagged`, or that its two impls disagree.
/// Reading back is the one way to learn it while the value still exists.
#[inline]
pub(super) fn write_and_read_back<V>(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
    read: Option<impl FnOnce(&[u8]) -> Result<V, String>>,
) -> Result<()> {
    let start = out.len();
    write(out).map_err(|cause| failure::<V>("encode", cause))?;
    match read.and_then(|read| read(&out[start..]).err()) {
        None => Ok(()),
        Some(cause) => Err(failure::<V>("encode", format!("it would not read back, as {cause}"))),
    }
}

#[cold]
pub(super) fn failure<V>(verb: &str, cause: impl Display) -> Error {
    // serde's messages quote the input, at any length and with any characters.
    let printable = |character: char| if character.is_control() { '\u{FFFD}' } else { character };
    let cause: String = cause.to_string().chars().take(400).map(printable).collect();
    Error::new(ErrorKind::Codec, format!("cannot {verb} a {}: {cause}", type_name::<V>()))
}
