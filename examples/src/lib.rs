//! Reads cache traces, for the `replay` example and the benchmarks.

#![forbid(unsafe_code)]

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The keys that an app asked a cache for, in order: one a line, without the space around it.
#[derive(Debug)]
pub struct Trace {
    text: Vec<u8>,
}

impl Trace {
    /// The largest trace, once decompressed. A trace is held in memory.
    pub const MAX_BYTES: usize = 2 << 30;
    /// The most requests in a trace.
    pub const MAX_REQUESTS: usize = 100_000_000;

    /// Reads a plain or gzipped file. An error names the file and what is wrong with it.
    pub fn read(path: &Path) -> io::Result<Self> {
        File::open(path).and_then(|file| Self::from_reader(BufReader::new(file))).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot read the trace {path:?}: {error}"))
        })
    }

    /// Reads plain or gzipped text.
    pub fn from_reader(mut source: impl BufRead) -> io::Result<Self> {
        let (mut text, limit) = (Vec::new(), Self::MAX_BYTES as u64 + 1);
        if source.fill_buf()?.starts_with(GZIP_MAGIC) {
            let unzipped = MultiGzDecoder::new(source).take(limit).read_to_end(&mut text);
            unzipped.map_err(|error| invalid(format!("its gzip data is damaged: {error}")))?;
        } else {
            source.take(limit).read_to_end(&mut text)?;
        }
        Self::from_text(text)
    }

    /// Takes plain text.
    pub fn from_text(text: Vec<u8>) -> io::Result<Self> {
        if text.len() > Self::MAX_BYTES {
            return Err(invalid(format!(
                "it is over {} GiB: cut it shorter",
                Self::MAX_BYTES >> 30
            )));
        }
        if text.contains(&0) {
            return Err(invalid("it holds NUL bytes: save it as UTF-8 text, plain or gzipped"));
        }
        let trace = Self { text };
        match trace.keys().count() {
            0 => Err(invalid("it is empty: write one key a line")),
            1..=Self::MAX_REQUESTS => Ok(trace),
            _ => {
                Err(invalid(format!("it has over {} requests: cut it shorter", Self::MAX_REQUESTS)))
            }
        }
    }

    /// The key of each request.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        let text = self.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.text);
        let lines = text.split(|byte| matches!(byte, b'\n' | b'\r'));
        lines.map(<[u8]>::trim_ascii).filter(|key| !key.is_empty())
    }

    /// Each key once.
    pub fn distinct_keys(&self) -> Vec<&[u8]> {
        let mut keys: Vec<&[u8]> = self.keys().collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read::GzEncoder};

    use super::*;

    fn gzip(text: &[u8]) -> Vec<u8> {
        let mut zipped = Vec::new();
        GzEncoder::new(text, Compression::fast()).read_to_end(&mut zipped).unwrap();
        zipped
    }

    fn refusal(file: &[u8]) -> String {
        Trace::from_reader(file).unwrap_err().to_string()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let texts = [
            "a\nb c\na\n",
            "a\r\nb c\r\na\r\n",
            "a\rb c\ra",
            "\u{feff}a\nb c\na",
            "\n a\t\n \n\nb c \na\n\n",
        ];
        let plain = texts.map(|text| text.as_bytes().to_vec());
        let joined = [gzip(b"a\nb"), gzip(b" c\na\n")].concat();
        for file in plain.iter().map(|text| gzip(text)).chain(plain.clone()).chain([joined]) {
            let trace = Trace::from_reader(&file[..]).unwrap();
            assert_eq!(Vec::from_iter(trace.keys()), [&b"a"[..], b"b c", b"a"], "{file:?}");
            assert_eq!(trace.distinct_keys().len(), 2);
        }
    }

    #[test]
    fn keys_need_not_be_utf8() {
        assert_eq!(
            Trace::from_reader(&b"caf\xe9\ncaf\xe8\n"[..]).unwrap().distinct_keys().len(),
            2
        );
    }

    #[test]
    fn bad_files_are_refused_with_the_cause() {
        for empty in [&b""[..], b"\r\n \n", BYTE_ORDER_MARK, &gzip(b"")] {
            assert!(refusal(empty).contains("empty"));
        }
        let zipped = gzip(b"a\nb\n");
        assert!(refusal(&zipped[..zipped.len() - 3]).contains("damaged"));
        assert!(refusal(b"\xff\xfea\0\n\0").contains("UTF-8"));
        let missing = Trace::read(Path::new("no-such-trace")).unwrap_err();
        assert_eq!(missing.kind(), io::ErrorKind::NotFound);
        assert!(missing.to_string().contains("no-such-trace"));
    }
}
