//! How values become bytes, and come back.

mod bincode;
mod guard;
mod id;
#[cfg(feature = "msgpack")]
mod msgpack;
mod plain;
mod read_back;
#[cfg(test)]
mod tests;

#[cfg(feature = "msgpack")]
pub use self::msgpack::MessagePack;
pub use self::{
    bincode::Bincode,
    id::CodecId,
    plain::{RawBytes, Text},
};
pub(crate) use read_back::TwoStep;

use crate::{
    Error, ErrorKind, Result,
    rdb::{self, Reader},
};

/// Turns values into bytes and back, for DUMP payloads, snapshots and remote shards.
///
/// A cache needs one only for the calls that serialize. [`Bincode`] is the default.
///
/// ```
/// # use slotwise_core::{Codec, CodecId, Error, ErrorKind, Result};
/// struct BigEndian;
///
/// impl Codec<u32> for BigEndian {
///     fn id(&self) -> CodecId<'static> {
///         CodecId::new("big-endian", 1)
///     }
///
///     fn encode(&self, value: &u32, out: &mut Vec<u8>) -> Result<()> {
///         out.extend(value.to_be_bytes());
///         Ok(())
///     }
///
///     fn decode(&self, bytes: &[u8]) -> Result<u32> {
///         let wrong_length = |cause| Error::with_source(ErrorKind::Codec, "not 4 bytes", cause);
///         bytes.try_into().map(u32::from_be_bytes).map_err(wrong_length)
///     }
/// }
/// ```
pub trait Codec<V>: Send + Sync + 'static {
    /// The name and app version that go into stored data, and are checked when it is read.
    fn id(&self) -> CodecId<'static>;

    /// Appends the bytes of `value` to `out`, leaving what is there as it is.
    ///
    /// It runs under the slot's lock, so it must not call the cache.
    fn encode(&self, value: &V, out: &mut Vec<u8>) -> Result<()>;

    /// The value of exactly these bytes, which may be damaged or hostile.
    fn decode(&self, bytes: &[u8]) -> Result<V>;

    /// If `encode` reads back what it writes, a copy of this codec that leaves that to its caller.
    #[doc(hidden)]
    fn without_read_back(&self) -> Option<Self>
    where
        Self: Sized,
    {
        None
    }

    /// If this codec's values have edits, what applies one that has been written as bytes.
    #[doc(hidden)]
    #[allow(clippy::type_complexity)]
    fn edit_reader(&self) -> Option<fn(&[u8], &mut V) -> Result<()>> {
        None
    }

    /// Appends an RDB type byte and the value in that type: by default, a string.
    #[doc(hidden)]
    #[inline]
    fn write_rdb(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        out.push(rdb::STRING);
        rdb::write_string_with(out, |out| write_redis_string(self, value, out))
    }

    /// Reads one value of this RDB type, and leaves `reader` just past it.
    #[doc(hidden)]
    #[inline]
    fn read_rdb(&self, rdb_type: u8, reader: &mut Reader<'_>) -> Result<V> {
        if rdb_type != rdb::STRING {
            let (found, id) = (rdb::type_name(rdb_type), self.id());
            let message = format!(
                "the data holds {found} (RDB type {rdb_type}), and the codec {id} reads only strings"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        read_redis_string(self, &reader.string()?)
    }
}

/// Appends `value` as GET shows it: the codec's header, if it has one, and the encoding.
#[inline]
fn write_redis_string<V, C>(codec: &C, value: &V, out: &mut Vec<u8>) -> Result<()>
where
    C: Codec<V> + ?Sized,
{
    codec.id().write_header(out);
    codec.encode(value, out)
}

/// The reverse of [`write_redis_string`]. Refuses a string of another codec or app version.
#[inline]
fn read_redis_string<V, C>(codec: &C, string: &[u8]) -> Result<V>
where
    C: Codec<V> + ?Sized,
{
    codec.decode(codec.id().strip_header(string)?)
}
