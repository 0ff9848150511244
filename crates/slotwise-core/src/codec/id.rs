//! Which codec wrote some data, and the header that records it.

use std::fmt;

use crate::{
    Error, ErrorKind, Result,
    rdb::{self, Reader},
};

/// No UTF-8 text starts with `FF`.
const MAGIC: &[u8] = b"\xFFSW";

/// A codec's name and the app's version of its values.
///
/// Both are stored with the data, so that what another codec or another build of the app wrote
/// is refused rather than misread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodecId<'a> {
    name: &'a str,
    version: Option<u32>,
}

impl<'a> CodecId<'a> {
    /// The id of a codec whose values carry a header with this name and version.
    pub const fn new(name: &'a str, version: u32) -> Self {
        Self { name, version: Some(version) }
    }

    /// The id of a codec whose values carry no header, so that any Redis client can read them.
    /// Nothing is recorded or checked; the name appears only in errors.
    pub const fn headerless(name: &'a str) -> Self {
        Self { name, version: None }
    }

    /// The codec's name.
    pub const fn name(self) -> &'a str {
        self.name
    }

    /// The app's version of its values, or `None` for a headerless codec.
    pub const fn version(self) -> Option<u32> {
        self.version
    }

    #[inline]
    pub(crate) fn write_header(self, out: &mut Vec<u8>) {
        if let Some(version) = self.version {
            out.extend_from_slice(MAGIC);
            rdb::write_string(out, self.name.as_bytes());
            rdb::write_length(out, version.into());
        }
    }

    /// The id in the header that `string` starts with, if it does, and the bytes after it.
    #[inline]
    pub(crate) fn split_header(string: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut reader = Reader::new(string.strip_prefix(MAGIC)?);
        let name = str::from_utf8(reader.plain_string().ok()?).ok()?;
        let version = reader.length().ok()?.try_into().ok()?;
        Some((Self::new(name, version), reader.rest()))
    }

    /// What follows this codec's header in `string`.
    #[inline]
    pub(crate) fn strip_header(self, string: &[u8]) -> Result<&[u8]> {
        if self.version.is_none() {
            return Ok(string);
        }
        match CodecId::split_header(string) {
            Some((writer, rest)) if writer == self => Ok(rest),
            other => Err(self.refuse(other.map(|(writer, _)| writer))),
        }
    }

    /// The error for data that `writer` wrote, or that has no header.
    #[cold]
    pub(crate) fn refuse(self, writer: Option<CodecId<'_>>) -> Error {
        let writer = writer.map_or("as raw bytes or text".into(), |id| format!("by {id}"));
        let message = format!(
            "the data was written {writer}, but this cache reads {self}: \
             open it with the codec that wrote it, or discard it"
        );
        Error::new(ErrorKind::Codec, message)
    }
}

impl fmt::Display for CodecId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The name may come from a file.
        self.name.escape_debug().take(64).try_for_each(|character| character.fmt(f))?;
        self.version.map_or(Ok(()), |version| write!(f, " (app version {version})"))
    }
}
