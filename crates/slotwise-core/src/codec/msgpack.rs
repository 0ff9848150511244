//! The self-describing codec.

use rmp_serde::{Deserializer, Serializer, decode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Codec, CodecId, guard};
use crate::Result;

/// A self-describing codec for any serde type, larger and slower than [`Bincode`](super::Bincode).
/// It needs the feature `msgpack`.
///
/// It writes the names of fields and variants, so `flatten`, `tag`, `untagged` and
/// `skip_serializing_if` work, and a type may gain fields that have defaults. As in JSON,
/// `Some(None)` and `Some(())` come back as `None`. A value may nest 256 levels deep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MessagePack {
    version: u32,
    skips_read_back: bool,
}

impl MessagePack {
    /// The codec for this version of the app's values, which refuses data of any other.
    /// The default is 0.
    pub const fn with_version(version: u32) -> Self {
        Self { version, skips_read_back: false }
    }
}

impl<V: Serialize + DeserializeOwned> Codec<V> for MessagePack {
    fn id(&self) -> CodecId<'static> {
        CodecId::new("msgpack", self.version)
    }

    fn encode(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        guard::write_and_read_back(
            out,
            |out| write(value, out),
            (!self.skips_read_back).then_some(read::<V>),
        )
    }

    fn decode(&self, bytes: &[u8]) -> Result<V> {
        read(bytes).map_err(|cause| guard::failure::<V>("decode", cause))
    }

    fn without_read_back(&self) -> Option<Self> {
        Some(Self { skips_read_back: true, ..*self })
    }
}

// Inside `flatten` and `untagged`, serde always reads addresses, UUIDs and the like in their
// human-readable forms, so those are the forms to write.
fn write<V: Serialize>(value: &V, out: &mut Vec<u8>) -> Result<(), String> {
    let mut format = Serializer::new(out).with_struct_map().with_human_readable();
    guard::Writable::by_name(value).serialize(&mut format).map_err(|cause| cause.to_string())
}

fn read<V: DeserializeOwned>(bytes: &[u8]) -> Result<V, String> {
    let mut format = Deserializer::from_read_ref(bytes).with_human_readable();
    let value = guard::read(&mut format, bytes.len()).map_err(|cause| cause.to_string())?;
    // The decoder does not say how far it has read, but it must not find another marker.
    match u8::deserialize(&mut format) {
        Err(decode::Error::InvalidMarkerRead(_)) => Ok(value),
        _ => Err(guard::LEFT_OVER.into()),
    }
}
