//! Hashes with deadlines on fields. Valkey and Redis each have their own types for them.

use slotwise_core::{
    Result,
    raw::rdb::{Reader, write_length, write_string},
};

use super::{packed::Packing, types::*};
use crate::Hash;

pub fn write(hash: &Hash, rdb_type: u8, out: &mut Vec<u8>) {
    let (fields, earliest) = (hash.stored(), hash.earliest_deadline().unwrap_or(0));
    out.push(rdb_type);
    if rdb_type == TIMED_HASH {
        out.extend(earliest.to_le_bytes());
    }
    write_length(out, fields.len() as u64);
    for (field, value) in fields.iter() {
        let deadline = fields.deadline(field);
        if rdb_type == TIMED_HASH {
            write_length(out, deadline.map_or(0, |it| it - earliest + 1));
        }
        write_string(out, field);
        write_string(out, value);
        if rdb_type == VALKEY_TIMED_HASH {
            out.extend(deadline.unwrap_or(u64::MAX).to_le_bytes());
        }
    }
}

pub fn read(rdb_type: u8, reader: &mut Reader<'_>) -> Result<Hash> {
    let (mut hash, start) = (Hash::new(), reader.clone());
    let mut add = |field: &[u8], value: &[u8], deadline: Option<u64>| {
        let is_new = hash.replace(field, value).is_none();
        hash.set_deadline(field, deadline);
        is_new.then_some(()).ok_or_else(|| start.corrupt("a hash repeats a field"))
    };
    let earliest =
        if rdb_type == VALKEY_TIMED_HASH { 0 } else { u64::from_le_bytes(reader.array()?) };
    if rdb_type == TIMED_LISTPACK {
        let (pack, malformed) =
            (reader.string()?, || start.corrupt("the listpack here is malformed"));
        let elements = Packing::Listpack.unpack(&pack).ok_or_else(malformed)?;
        let (triples, []) = elements.as_chunks() else { return Err(malformed()) };
        for [field, value, deadline] in triples {
            let deadline = str::from_utf8(deadline).ok().and_then(|it| it.parse().ok());
            add(field, value, Some(deadline.ok_or_else(malformed)?).filter(|&it| it != 0))?;
        }
        return Ok(hash);
    }
    for _ in 0..reader.count()? {
        let after = if rdb_type == TIMED_HASH { reader.length()?.checked_sub(1) } else { None };
        let (field, value) = (reader.string()?, reader.string()?);
        let deadline = match rdb_type {
            TIMED_HASH => after.map(|after| earliest.saturating_add(after)),
            _ => i64::from_le_bytes(reader.array()?).try_into().ok(),
        };
        add(&field, &value, deadline)?;
    }
    Ok(hash)
}
