//! The default codec.

use bincode::config;
use serde::{Serialize, de::DeserializeOwned};

use super::{Codec, CodecId};
use crate::{Error, ErrorKind, Result};

/// The default codec: any serde type, compact and fast.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bincode {
    version: u32,
}

impl Bincode {
    /// The codec for this version of the app's values. The default is 0.
    pub const fn version(version: u32) -> Self {
        Self { version }
    }
}

impl<V: Serialize + DeserializeOwned> Codec<V> for Bincode {
    fn id(&self) -> CodecId<'static> {
        CodecId::new("bincode", self.version)
    }

    fn encode(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        bincode::serde::encode_into_std_write(value, out, config::standard())
            .map(drop)
            .map_err(|cause| Error::new(ErrorKind::Codec, cause.to_string()))
    }

    fn decode(&self, bytes: &[u8]) -> Result<V> {
        bincode::serde::borrow_decode_from_slice(bytes, config::standard())
            .map(|(value, _)| value)
            .map_err(|cause| Error::new(ErrorKind::Codec, cause.to_string()))
    }
}
