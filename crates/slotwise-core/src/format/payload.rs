//! The envelope of DUMP and RESTORE: a type byte, the value, an RDB version and a checksum.

use super::{
    crc64::crc64,
    rdb::{self, Reader},
};
use crate::{Codec, Error, ErrorKind, Result};

/// Appends the payload of `value` to `out`, which an error leaves as it was.
pub fn write<V>(codec: &impl Codec<V>, value: &V, out: &mut Vec<u8>) -> Result<()> {
    let start = out.len();
    codec.write_rdb(value, out).inspect_err(|_| out.truncate(start))?;
    seal(out, start, rdb::VERSION);
    Ok(())
}

/// The value in a payload. Spare bytes after it are ignored, as real servers ignore them.
pub fn read<V>(codec: &impl Codec<V>, payload: &[u8]) -> Result<V> {
    let mut reader = Reader::new(open(payload)?);
    codec.read_rdb(reader.byte()?, &mut reader)
}

/// Makes a payload of the type byte and value in `out[start..]`.
pub fn seal(out: &mut Vec<u8>, start: usize, version: u16) {
    out.extend_from_slice(&version.to_le_bytes());
    out.extend_from_slice(&crc64(0, &out[start..]).to_le_bytes());
}

/// Checks a payload's checksum and version, and returns its type byte and value.
pub fn open(payload: &[u8]) -> Result<&[u8]> {
    let corrupt = |message| Error::new(ErrorKind::Corrupt, message);
    let Some((checked @ [body @ .., low, high], checksum)) = payload.split_last_chunk() else {
        return Err(corrupt("this is too short to be a DUMP payload"));
    };
    if crc64(0, checked) != u64::from_le_bytes(*checksum) {
        return Err(corrupt(
            "the payload's checksum is wrong: it is damaged, cut short, or not from DUMP",
        ));
    }
    let version = u16::from_le_bytes([*low, *high]);
    if !rdb::is_known_version(version) {
        let message = format!(
            "the payload has RDB version {version}, and this slotwise reads 1 to 14 and 80: \
             if a newer server wrote it, upgrade slotwise"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(body)
}
