//! The codec that stores a [`Value`] as Redis does.

use slotwise_core::{
    Codec, CodecId, Error, ErrorKind, Result,
    raw::{
        Edit as _, payload,
        rdb::{Reader, version_of, write_length, write_string},
    },
};

use super::{decode, stream, timed_hash, types};
use crate::{Value, value::Edit};

/// The codec for [`Value`]: each value is stored as its own Redis type, with no header.
///
/// Real servers accept the payloads it writes, and it reads theirs in every encoding. A module's
/// value is refused by name. A hash with deadlines on its fields is written as Valkey 9 writes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rdb;

impl Codec<Value> for Rdb {
    fn id(&self) -> CodecId<'static> {
        CodecId::headerless("Redis values")
    }

    fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        let Value::String(bytes) = value else {
            let message = format!("a {} has no form as a Redis string", value.type_name());
            return Err(Error::new(ErrorKind::Codec, message));
        };
        out.extend_from_slice(bytes);
        Ok(())
    }

    fn decode(&self, bytes: &[u8]) -> Result<Value> {
        Ok(bytes.into())
    }

    fn edit_reader(&self) -> Option<fn(&[u8], &mut Value) -> Result<()>> {
        Some(|bytes, value| Edit::read_bytes(bytes).map(|edit| edit.apply(value)))
    }

    fn write_rdb(&self, value: &Value, out: &mut Vec<u8>) -> Result<()> {
        if value.is_empty_collection() {
            let name = value.type_name();
            let message = format!("Redis has no empty {name}: remove the key instead");
            return Err(Error::new(ErrorKind::Codec, message));
        }
        let mut start = |rdb_type, len: usize| {
            out.push(rdb_type);
            write_length(out, len as u64);
        };
        match value {
            Value::String(bytes) => {
                out.push(types::STRING);
                write_string(out, bytes);
            }
            Value::List(list) => {
                start(types::LIST, list.len());
                list.iter().for_each(|element| write_string(out, element));
            }
            Value::Set(set) => {
                start(types::SET, set.len());
                set.iter().for_each(|member| write_string(out, member));
            }
            Value::Stream(stream) => stream::write(stream, stream::type_of(stream), out),
            Value::Hash(hash) if hash.earliest_deadline().is_some() => {
                timed_hash::write(hash, types::VALKEY_TIMED_HASH, out);
            }
            Value::Hash(hash) => {
                start(types::HASH, hash.len());
                for (field, value) in hash.iter() {
                    write_string(out, field);
                    write_string(out, value);
                }
            }
            Value::SortedSet(sorted) => {
                start(types::ZSET, sorted.len());
                // Highest first, so that a server adds each member at the head of its skip list.
                for (member, score) in sorted.iter().rev() {
                    write_string(out, member);
                    out.extend_from_slice(&score.get().to_le_bytes());
                }
            }
        }
        Ok(())
    }

    fn read_rdb(&self, rdb_type: u8, reader: &mut Reader<'_>) -> Result<Value> {
        let value = decode::value(rdb_type, reader)?;
        if value.is_empty_collection() {
            return Err(reader.corrupt(format_args!("a {} is empty", value.type_name())));
        }
        Ok(value)
    }
}

/// Appends a value for a server that does not take [`Rdb`]'s form of it. False if there is no other.
///
/// A hash with deadlines takes Redis's form. A stream takes that of Redis 7.0, and so forgets when
/// each consumer last got an entry.
pub(super) fn write_older(value: &Value, out: &mut Vec<u8>) -> bool {
    match value {
        Value::Hash(hash) if hash.earliest_deadline().is_some() => {
            timed_hash::write(hash, types::TIMED_HASH, out)
        }
        Value::Stream(it) if stream::type_of(it) == types::STREAM_3 => {
            stream::write(it, types::STREAM_2, out)
        }
        _ => return false,
    }
    true
}

/// The payload to try on a server that has refused this one, if there is one.
pub fn older_payload(refused: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    write_older(&payload::read(&Rdb, refused).ok()?, &mut out).then_some(())?;
    let version = version_of(out[0]);
    payload::seal(&mut out, 0, version);
    Some(out)
}
