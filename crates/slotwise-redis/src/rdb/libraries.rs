//! The code of function libraries: as the payload of `FUNCTION DUMP`, and as a folder's file.

use slotwise_core::{
    Error, ErrorKind, Result,
    raw::{
        payload,
        rdb::{Reader, write_length, write_string},
    },
};

use super::opcodes::FUNCTION_LIBRARY;

/// The first RDB version with libraries.
pub(super) const SINCE: u16 = 10;

const MAGIC: &[u8] = b"SLOTFUNC";
const FILE_VERSION: u16 = 1;

/// The name in the first line of a library that a server has accepted.
pub fn name_of(code: &[u8]) -> &[u8] {
    let words = code
        .split(|&byte| byte == b'\n')
        .take(1)
        .flat_map(|line| line.split(u8::is_ascii_whitespace));
    let name = words
        .filter_map(|word| word.split_at_checked(5))
        .find(|(key, _)| key.eq_ignore_ascii_case(b"name="));
    name.and_then(|(_, name)| {
        name.split(|byte| b"\"'".contains(byte)).find(|part| !part.is_empty())
    })
    .unwrap_or_default()
}

/// What `FUNCTION RESTORE` takes.
pub fn to_payload(libraries: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    let mut out = Vec::new();
    for code in libraries {
        out.push(FUNCTION_LIBRARY);
        write_string(&mut out, code.as_ref());
    }
    payload::seal(&mut out, 0, SINCE);
    out
}

/// Reads what `FUNCTION DUMP` gives.
pub fn of_payload(dump: &[u8]) -> Result<Vec<Vec<u8>>> {
    // With no library, nothing comes before the version.
    let is_empty = dump.first_chunk().is_some_and(|&version| {
        let mut empty = Vec::new();
        payload::seal(&mut empty, 0, u16::from_le_bytes(version));
        empty == dump
    });
    let (mut reader, mut libraries) =
        (Reader::new(if is_empty { &[] } else { payload::open(dump)? }), Vec::new());
    while !reader.rest().is_empty() {
        if reader.byte()? != FUNCTION_LIBRARY {
            return Err(reader.corrupt("this is not a function library"));
        }
        libraries.push(reader.string()?.into_owned());
    }
    Ok(libraries)
}

/// A folder's file, from each library with the number of its shard.
pub fn to_file<'a>(libraries: impl IntoIterator<Item = (u64, &'a [u8])>) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    for (shard, code) in libraries {
        write_length(&mut out, shard);
        write_string(&mut out, code);
    }
    payload::seal(&mut out, 0, FILE_VERSION);
    out
}

/// Reads that file.
pub fn of_file(file: &[u8]) -> Result<Vec<(u64, Vec<u8>)>> {
    let body = payload::open(file).ok().and_then(|body| body.strip_prefix(MAGIC));
    let body = body
        .ok_or_else(|| Error::new(ErrorKind::Corrupt, "the folder's file functions is damaged"))?;
    if !file[MAGIC.len() + body.len()..].starts_with(&FILE_VERSION.to_le_bytes()) {
        return Err(Error::new(
            ErrorKind::Unsupported,
            "the folder's file functions has a newer format: upgrade",
        ));
    }
    let (mut reader, mut libraries) = (Reader::at(MAGIC.len(), body), Vec::new());
    while !reader.rest().is_empty() {
        libraries.push((reader.length()?, reader.plain_string()?.to_vec()));
    }
    Ok(libraries)
}
