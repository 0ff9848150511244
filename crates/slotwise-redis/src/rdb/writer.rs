//! Writes an RDB file key by key.

use std::io::Write;

use slotwise_core::{
    Codec, Result,
    raw::{crc64, rdb},
};

use super::opcodes;
use crate::{Rdb, Value};

const FLUSH_AT: usize = 64 * 1024;

/// Writes an RDB file of version 9, which Redis 5 and later and Valkey load.
///
/// The file is whole only after [`finish`](Self::finish). Push each key once: a server refuses
/// a file that repeats one.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    checksum: u64,
}

impl<W: Write> Writer<W> {
    /// Starts a file in `out`, which needs no buffer.
    pub fn new(out: W) -> Self {
        let mut buffer = format!("REDIS{:04}", rdb::VERSION).into_bytes();
        buffer.extend([opcodes::DATABASE, 0]);
        Self { out, buffer, checksum: 0 }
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
        Rdb.write_rdb(value, buffer).inspect_err(|_| buffer.truncate(record))?;
        // In a file, the value's type byte goes in front of the key.
        buffer[key_start..=value_start].rotate_right(1);
        if buffer.len() >= FLUSH_AT { self.flush() } else { Ok(()) }
    }

    /// Ends the file with its checksum, and gives the output back.
    pub fn finish(mut self) -> Result<W> {
        self.buffer.push(opcodes::END);
        self.flush()?;
        self.out.write_all(&self.checksum.to_le_bytes())?;
        self.out.flush()?;
        Ok(self.out)
    }

    fn flush(&mut self) -> Result<()> {
        self.out.write_all(&self.buffer)?;
        self.checksum = crc64(self.checksum, &self.buffer);
        self.buffer.clear();
        Ok(())
    }
}
