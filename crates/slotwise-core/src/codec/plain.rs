//! Codecs that add nothing to a value, so that any Redis client can read and write it.

use super::{Codec, CodecId};
use crate::{Error, ErrorKind, Result};

/// Stores bytes as they are: `Vec<u8>`, `Box<[u8]>`, `Arc<[u8]>`, `bytes::Bytes` and the like.
///
/// It reads any Redis string, whoever wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawBytes;

impl<V: AsRef<[u8]> + From<Vec<u8>>> Codec<V> for RawBytes {
    fn id(&self) -> CodecId<'static> {
        CodecId::headerless("raw bytes")
    }

    fn encode(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(value.as_ref());
        Ok(())
    }

    fn decode(&self, bytes: &[u8]) -> Result<V> {
        Ok(bytes.to_vec().into())
    }
}

/// Stores text as UTF-8: `String`, `Box<str>`, `Arc<str>` and the like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text;

const TEXT: CodecId<'static> = CodecId::headerless("text");

impl<V: AsRef<str> + From<String>> Codec<V> for Text {
    fn id(&self) -> CodecId<'static> {
        TEXT
    }

    fn encode(&self, value: &V, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(value.as_ref().as_bytes());
        Ok(())
    }

    fn decode(&self, bytes: &[u8]) -> Result<V> {
        let text = str::from_utf8(bytes).map_err(|cause| match CodecId::split_header(bytes) {
            Some((writer, _)) => TEXT.refuse(Some(writer)),
            None => {
                let message = format!("the value is not text ({cause}): read it with RawBytes");
                Error::with_source(ErrorKind::Codec, message, cause)
            }
        })?;
        Ok(text.to_owned().into())
    }
}
