//! Keys for other crates' types, which the orphan rule keeps apps from writing.

#[cfg(feature = "bytes")]
mod with_bytes {
    use bytes::Bytes;

    use crate::{FromKey, Key, KeyBuf, Result};

    /// The bytes themselves. It needs the feature `bytes`.
    impl Key for Bytes {
        #[inline]
        fn write_key(&self, out: &mut KeyBuf) {
            out.extend_from_slice(self);
        }

        #[inline]
        fn borrow_key(&self) -> Option<&[u8]> {
            Some(self)
        }
    }

    /// It needs the feature `bytes`.
    impl FromKey for Bytes {
        fn from_key(key: &[u8]) -> Result<Self> {
            Ok(Self::copy_from_slice(key))
        }
    }
}

#[cfg(feature = "url")]
mod with_url {
    use url::Url;

    use crate::{
        FromKey, Key, KeyBuf, Result,
        key::{escape::BRACES, from_key::exactly},
    };

    /// Its text. Braces are escaped, so a URL has no hash tag. It needs the feature `url`.
    impl Key for Url {
        fn write_key(&self, out: &mut KeyBuf) {
            out.push_escaped(self.as_str(), &BRACES);
        }
    }

    /// It needs the feature `url`.
    impl FromKey for Url {
        fn from_key(key: &[u8]) -> Result<Self> {
            let text = BRACES.undo(key).and_then(|bytes| String::from_utf8(bytes).ok());
            exactly(key, text.and_then(|text| Self::parse(&text).ok()))
        }
    }
}

#[cfg(feature = "uuid")]
mod with_uuid {
    use uuid::{Uuid, fmt::Hyphenated};

    use crate::{FromKey, Key, KeyBuf, Result, key::from_key::exactly};

    /// Its text in lower case, with hyphens. It needs the feature `uuid`.
    impl Key for Uuid {
        #[inline]
        fn write_key(&self, out: &mut KeyBuf) {
            self.hyphenated().encode_lower(&mut [0; Hyphenated::LENGTH]).write_key(out);
        }
    }

    /// It needs the feature `uuid`.
    impl FromKey for Uuid {
        fn from_key(key: &[u8]) -> Result<Self> {
            exactly(key, Self::try_parse_ascii(key).ok())
        }
    }
}
