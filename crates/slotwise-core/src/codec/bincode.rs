//! The default codec.

use bincode::{
    config,
    error::{DecodeError, EncodeError},
    serde::BorrowedSerdeDecoder,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Codec, CodecId, guard};
use crate::Result;

/// The default codec: serde types, compact and fast.
///
/// It writes no names, so it cannot hold serde's `flatten`, `tag`, `untagged` or
/// `skip_serializing_if`, or types such as `serde_json::Value`. Such a value is refused when it
/// is written. `MessagePack`, behind the feature `msgpack`, takes them all.
///
/// Nor can it tell that a type has changed: raise the [version](Self::with_version) when one does.
/// A value may nest 256 levels deep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bincode {
    version: u32,
    skips_read_back: bool,
}

impl Bincode {
    /// The codec for this version of the app's values, which refuses data of any other.
    /// The default is 0.
    pub const fn with_version(version: u32) -> Self {
        Self { version, skips_read_back: false }
    }
}

impl<V: Serialize + DeserializeOwned> Codec<V> for Bincode {
    #[inline]
    fn id(&self) -> CodecId<'static> {
        CodecId::new("bincode", self.version)
    }

    #[inline]
    fn encode(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        guard::write_and_read_back(
            out,
            |out| write(value, out),
            (!self.skips_read_back).then_some(read::<V>),
        )
    }

    #[inline]
    fn decode(&self, bytes: &[u8]) -> Result<V> {
        read(bytes).map_err(|cause| guard::failure::<V>("decode", cause))
    }

    fn without_read_back(&self) -> Option<Self> {
        Some(Self { skips_read_back: true, ..*self })
    }
}

const NEEDS_NAMES: &str = "bincode cannot hold serde's `flatten`, `tag` or `untagged`, or other \
                           types whose shape is not fixed: use the MessagePack codec";

#[inline]
fn write<V: Serialize>(value: &V, out: &mut Vec<u8>) -> Result<(), String> {
    let value = guard::Writable::by_position(value);
    match bincode::serde::encode_into_std_write(value, out, config::standard()) {
        Ok(_) => Ok(()),
        Err(EncodeError::Serde(_)) => Err(NEEDS_NAMES.into()),
        Err(EncodeError::OtherString(cause)) => Err(cause),
        Err(cause) => Err(cause.to_string()),
    }
}

#[inline]
fn read<V: DeserializeOwned>(bytes: &[u8]) -> Result<V, String> {
    let mut decoder = BorrowedSerdeDecoder::from_slice(bytes, config::standard(), ());
    let value = guard::read(decoder.as_deserializer(), bytes.len()).map_err(explain)?;
    // The decoder does not say how far it has read, but it must not find another byte.
    match u8::deserialize(decoder.as_deserializer()) {
        Ok(_) => Err(guard::LEFT_OVER.into()),
        Err(_) => Ok(value),
    }
}

#[cold]
fn explain(error: DecodeError) -> String {
    match error {
        DecodeError::Serde(_) => NEEDS_NAMES.into(),
        DecodeError::UnexpectedEnd { additional } => format!(
            "its bytes end {additional} too early: they are damaged, or are of another type"
        ),
        DecodeError::OtherString(cause) => cause,
        cause => format!("its bytes are damaged, or are of another type ({cause})"),
    }
}
