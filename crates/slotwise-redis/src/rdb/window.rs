//! A buffer over a file, which holds the record being read.

use std::io::Read;

use slotwise_core::{
    Error, Result,
    raw::{crc64, rdb::Reader},
};

const READ_AHEAD: u64 = 64 * 1024;
/// The most bytes that a `len` takes.
const LONGEST_LENGTH: u64 = 9;

/// Reads ahead in `source`, and computes its checksum. The bytes since the last
/// [`release`](Self::release) stay in memory.
#[derive(Debug)]
pub struct Window<R> {
    source: R,
    /// The length of the source, if known: a claim past it is refused without reading on.
    size: Option<u64>,
    buffer: Vec<u8>,
    /// The offset of the buffer in the source, and the checksum of all before it.
    base: usize,
    checksum: u64,
    cursor: usize,
}

impl<R: Read> Window<R> {
    pub fn new(source: R, size: Option<u64>) -> Self {
        Self { source, size, buffer: Vec::new(), base: 0, checksum: 0, cursor: 0 }
    }

    pub fn offset(&self) -> usize {
        self.base + self.cursor
    }

    /// The checksum of everything read so far.
    pub fn checksum(&self) -> u64 {
        crc64(self.checksum, &self.buffer[..self.cursor])
    }

    /// Allows everything read so far to be forgotten.
    pub fn release(&mut self) {
        if self.cursor as u64 >= READ_AHEAD {
            self.checksum = self.checksum();
            self.buffer.drain(..self.cursor);
            self.base += self.cursor;
            self.cursor = 0;
        }
    }

    /// A reader of what has been read from `offset` on, which must not have been released.
    pub fn since(&self, offset: usize) -> Reader<'_> {
        Reader::at(offset, &self.buffer[offset - self.base..self.cursor])
    }

    pub fn corrupt(&self, problem: impl std::fmt::Display) -> Error {
        self.since(self.offset()).corrupt(problem)
    }

    /// The bytes ahead: at least `wanted` of them, unless the source ends first.
    pub fn peek(&mut self, wanted: u64) -> Result<&[u8]> {
        let held = (self.buffer.len() - self.cursor) as u64;
        if held < wanted {
            let mut more = self.source.by_ref().take((wanted - held).max(READ_AHEAD));
            more.read_to_end(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.cursor..])
    }

    fn parse<T>(
        &mut self,
        most: u64,
        parse: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let offset = self.offset();
        let mut reader = Reader::at(offset, self.peek(most)?);
        let parsed = parse(&mut reader)?;
        self.cursor += reader.offset() - offset;
        Ok(parsed)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let offset = self.offset();
        self.skip(N as u64)?;
        self.since(offset).array()
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn length(&mut self) -> Result<u64> {
        self.parse(LONGEST_LENGTH, |reader| reader.length())
    }

    pub fn skip(&mut self, len: u64) -> Result<()> {
        let left = self.size.map(|size| size.saturating_sub(self.offset() as u64));
        if left.is_some_and(|left| left < len) || (self.peek(len)?.len() as u64) < len {
            return Err(self.corrupt(format_args!(
                "the file ends within the next {len} bytes: it is cut short, or a length is wrong"
            )));
        }
        self.cursor += len as usize;
        Ok(())
    }

    pub fn skip_lengths(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.length().map(drop))
    }

    /// Steps over a `str` without expanding it.
    pub fn skip_string(&mut self) -> Result<()> {
        let len = match self.peek(1)?.first() {
            // An integer of 1, 2 or 4 bytes.
            Some(&mark @ 0xC0..=0xC2) => 1 + (1 << (mark & 3)),
            // Compressed: the stored length, then the original one.
            Some(0xC3) => {
                self.skip(1)?;
                (self.length()?, self.length()?).0
            }
            _ => self.length()?,
        };
        self.skip(len)
    }

    /// Reads a count, and runs `item` that many times. Each run must consume something.
    pub fn repeat(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        (0..self.length()?).try_for_each(|_| item(self))
    }
}
