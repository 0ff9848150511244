//! Writes an RDB file key by key.

use std::io::{self, Seek, SeekFrom, Write};

use slotwise_core::{
    Codec, Error, ErrorKind, Result,
    raw::{crc64, quoted, rdb},
};

use super::{codec::write_older, libraries, opcodes};
use crate::{Rdb, Value};

const FLUSH_AT: usize = 64 * 1024;
const VALKEY_VERSION: u16 = 80;

type Header = [u8; 9];
/// Replaces the header, this many bytes back.
type Rewrite<W> = fn(&mut W, u64, Header) -> io::Result<()>;

/// Writes an RDB file.
///
/// The file is whole only after [`finish`](Self::finish). Push each key once: a server refuses
/// a file that repeats one.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    checksum: u64,
    written: u64,
    version: u16,
    is_for_redis: bool,
    rewrite: Option<Rewrite<W>>,
}

impl<W: Write + Seek> Writer<W> {
    /// Starts a file in `out` that gets the oldest version which can hold its values.
    ///
    /// That is 9 for most, and 10 or 11 with streams that have been trimmed or read by a group. With
    /// deadlines on the fields of a hash it is Valkey 9's, unless it is [for Redis](Self::for_redis).
    pub fn seekable(out: W) -> Self {
        let rewrite = |out: &mut W, back: u64, header: Header| {
            let end = out.stream_position()?;
            out.seek(SeekFrom::Start(end.saturating_sub(back)))?;
            out.write_all(&header)?;
            out.seek(SeekFrom::Start(end)).map(drop)
        };
        Self { rewrite: Some(rewrite), ..Self::new(out) }
    }
}

impl<W: Write> Writer<W> {
    /// Starts a file of version 9 in `out`, which needs no buffer. Redis 5 and later and Valkey load it.
    ///
    /// It refuses a value that needs a newer version, which [`seekable`](Self::seekable) takes.
    pub fn new(out: W) -> Self {
        let buffer = [&header(rdb::VERSION)[..], &[opcodes::DATABASE, 0]].concat();
        Self {
            out,
            buffer,
            checksum: 0,
            written: 0,
            version: rdb::VERSION,
            is_for_redis: false,
            rewrite: None,
        }
    }

    /// Writes deadlines on the fields of a hash as Redis 7.4 and later read them, and not as Valkey does.
    #[must_use]
    pub fn for_redis(self) -> Self {
        Self { is_for_redis: true, ..self }
    }

    /// Adds a key, with its deadline in Unix milliseconds.
    ///
    /// An empty collection is refused, and leaves the file as it was.
    pub fn push(&mut self, key: &[u8], value: &Value, deadline_unix_ms: Option<u64>) -> Result<()> {
        let buffer = &mut self.buffer;
        let record = buffer.len();
        if let Some(deadline) = deadline_unix_ms {
            buffer.push(opcodes::DEADLINE_MS);
            buffer.extend(i64::try_from(deadline).unwrap_or(i64::MAX).to_le_bytes());
        }
        let key_start = buffer.len();
        rdb::write_string(buffer, key);
        let value_start = buffer.len();
        if !(self.is_for_redis && matches!(value, Value::Hash(_)) && write_older(value, buffer)) {
            Rdb.write_rdb(value, buffer).inspect_err(|_| buffer.truncate(record))?;
        }
        // In a file, the value's type byte goes in front of the key.
        buffer[key_start..=value_start].rotate_right(1);
        let version = rdb::version_of(buffer[key_start]);
        self.require(version, || format!("the key {}", quoted(key)))
            .inspect_err(|_| self.buffer.truncate(record))?;
        if self.buffer.len() >= FLUSH_AT { self.flush() } else { Ok(()) }
    }

    /// Puts the keys that follow in this database.
    #[doc(hidden)]
    pub fn select(&mut self, database: u64) {
        self.buffer.push(opcodes::DATABASE);
        rdb::write_length(&mut self.buffer, database);
    }

    /// Adds the code of a function library, which needs version 10.
    pub fn push_library(&mut self, code: &[u8]) -> Result<()> {
        self.require(libraries::SINCE, || "a function library".into())?;
        self.buffer.push(opcodes::FUNCTION_LIBRARY);
        rdb::write_string(&mut self.buffer, code);
        Ok(())
    }

    /// Ends the file with its checksum, and gives the output back.
    pub fn finish(mut self) -> Result<W> {
        self.buffer.push(opcodes::END);
        self.flush()?;
        if let Some(rewrite) = self.rewrite.filter(|_| self.version != rdb::VERSION) {
            rewrite(&mut self.out, self.written, header(self.version))?;
            self.checksum ^= self.change_of_checksum();
        }
        self.out.write_all(&self.checksum.to_le_bytes())?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn require(&mut self, version: u16, what: impl FnOnce() -> String) -> Result<()> {
        if version > self.version && self.rewrite.is_none() {
            let message = format!("{} needs RDB version {version}: use Writer::seekable", what());
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.version = self.version.max(version);
        Ok(())
    }

    /// The checksum is linear, so a new header changes it by the checksum of the difference.
    fn change_of_checksum(&self) -> u64 {
        let (old, new) = (header(rdb::VERSION), header(self.version));
        let (difference, zeros): (Header, _) =
            (std::array::from_fn(|at| old[at] ^ new[at]), vec![0; FLUSH_AT]);
        (old.len() as u64..self.written).step_by(FLUSH_AT).fold(crc64(0, &difference), |sum, at| {
            crc64(sum, &zeros[..(self.written - at).min(FLUSH_AT as u64) as usize])
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.out.write_all(&self.buffer)?;
        self.checksum = crc64(self.checksum, &self.buffer);
        self.written += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

fn header(version: u16) -> Header {
    let text = if version == VALKEY_VERSION {
        format!("VALKEY{version:03}")
    } else {
        format!("REDIS{version:04}")
    };
    std::array::from_fn(|at| text.as_bytes()[at])
}
