//! The envelope of DUMP and RESTORE: a type byte, the value, an RDB version and a checksum.

use super::crc64::crc64;
use crate::{
    Codec, Error, ErrorKind, Result,
    rdb::{self, Reader},
};

/// Appends the payload of `value` to `out`, which an error leaves as it was.
pub fn write<V>(codec: &impl Codec<V>, value: &V, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    codec.write_rdb(value, out).inspect_err(|_| out.truncate(start))?;
    seal(out, start, out.get(start).map_or(rdb::VERSION, |&it| rdb::version_of(it)));
    Ok(())
}

/// The value in a payload. Spare bytes after it are ignored, as real servers ignore them.
pub fn read<V>(codec: &impl Codec<V>, payload: &[u8]) -> Result<V> {
    read_body(codec, open(payload)?)
}

#[inline]
pub(super) fn read_body<V>(codec: &impl Codec<V>, body: &[u8]) -> Result<V> {
    let mut reader = Reader::new(body);
    codec.read_rdb(reader.byte()?, &mut reader)
}

/// Makes a payload of the type byte and value in `out[start..]`.
pub fn seal(out: &mut Vec<u8>, start: usize, version: u16) {
    out.extend_from_slice(&version.to_le_bytes());
    append_checksum(out, start);
}

pub(super) fn append_checksum(out: &mut Vec<u8>, start: usize) {
    out.extend_from_slice(&crc64(0, &out[start..]).to_le_bytes());
}

/// Checks a payload's checksum, and returns its type byte and value.
pub fn open(payload: &[u8]) -> Result<&[u8]> {
    split_version(split_checksum(payload)?)
}

/// Checks the checksum that `payload` ends in, and returns what comes before it.
pub(super) fn split_checksum(payload: &[u8]) -> Result<&[u8]> {
    let (checked, checksum) = payload.split_last_chunk().ok_or_else(too_short)?;
    if crc64(0, checked) != u64::from_le_bytes(*checksum) {
        let message = "the payload's checksum is wrong: it is damaged, cut short, or not from DUMP";
        return Err(Error::new(ErrorKind::Corrupt, message));
    }
    Ok(checked)
}

/// Returns what comes before the RDB version that `bytes` ends in.
///
/// Any version is accepted. Servers give each new layout a new type byte, so that byte alone
/// decides whether a value can be read.
#[inline]
pub(super) fn split_version(bytes: &[u8]) -> Result<&[u8]> {
    match bytes.split_last_chunk::<2>() {
        None | Some(([], _)) => Err(too_short()),
        Some((body, _)) => Ok(body),
    }
}

#[cold]
fn too_short() -> Error {
    Error::new(ErrorKind::Corrupt, "the payload is too short to have come from DUMP")
}
