//! Writing a snapshot, front to back.

use std::{io::Write, mem};

use super::{Block, END, Index, MAGIC, Times};
use crate::{
    CodecId, Result, Slot,
    format::{crc64::crc64, entry_head::EntryHead, payload, version_for},
    rdb,
};

/// Large enough to make system calls rare, and small enough to stay in the processor's cache.
const BUFFER: usize = 256 << 10;

/// How many bytes of entries a [`PayloadWriter`] sorts into slots before it writes them.
const SORTED_AT_ONCE: usize = 8 << 20;

/// Writes a snapshot a block at a time. It does its own buffering.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    /// The length and checksum of what has left the buffer.
    written: u64,
    checksum: u64,
    index: Index,
}

impl<W: Write> Writer<W> {
    /// Begins a snapshot of values of this codec.
    pub fn new(out: W, codec: CodecId<'_>, has_labels: bool) -> Self {
        let mut codec_header = Vec::new();
        codec.write_header(&mut codec_header);
        let mut buffer = [&MAGIC[..], &version_for(has_labels).to_le_bytes()].concat();
        rdb::write_string(&mut buffer, &codec_header);
        Self { out, buffer, written: 0, checksum: 0, index: Index::new() }
    }

    /// How long the file is so far.
    pub fn bytes(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Writes entries whose keys all belong to `slot`, and returns how many there were.
    pub fn write_block(&mut self, slot: Slot, block: &Block) -> Result<u64> {
        if block.entries == 0 {
            return Ok(0);
        }
        let previous = self.index.add_block(slot, self.bytes(), block.entries);
        self.buffer.extend_from_slice(&slot.index().to_le_bytes());
        for number in [previous, block.entries, block.bytes.len() as u64] {
            rdb::write_length(&mut self.buffer, number);
        }
        if self.buffer.len() + block.bytes.len() > BUFFER {
            self.drain()?;
        }
        if block.bytes.len() > BUFFER {
            self.send(&block.bytes)?;
        } else {
            self.buffer.extend_from_slice(&block.bytes);
        }
        Ok(block.entries)
    }

    /// Ends the file and flushes it. Returns the output and the file's length.
    pub fn finish(mut self) -> Result<(W, u64)> {
        let index_offset = self.bytes();
        self.index.write(&mut self.buffer);
        self.buffer.extend_from_slice(&index_offset.to_le_bytes());
        self.buffer.extend_from_slice(END);
        self.buffer.extend_from_slice(&crc64(self.checksum, &self.buffer).to_le_bytes());
        self.drain()?;
        self.out.flush()?;
        Ok((self.out, self.written))
    }

    fn drain(&mut self) -> Result<()> {
        let mut buffer = mem::take(&mut self.buffer);
        self.send(&buffer)?;
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }

    fn send(&mut self, bytes: &[u8]) -> Result<()> {
        self.checksum = crc64(self.checksum, bytes);
        self.written += bytes.len() as u64;
        Ok(self.out.write_all(bytes)?)
    }
}

/// Writes a snapshot of DUMP payloads whose keys come in any order, in bounded memory.
#[derive(Debug)]
pub struct PayloadWriter<W> {
    file: Writer<W>,
    blocks: Vec<Block>,
    held: usize,
}

impl<W: Write> PayloadWriter<W> {
    /// Begins a snapshot, which any codec that reads its payloads can load.
    pub fn new(out: W) -> Self {
        let file = Writer::new(out, CodecId::headerless("payloads"), false);
        Self { file, blocks: vec![Block::default(); Slot::COUNT], held: 0 }
    }

    /// Adds an entry, with its deadline in Unix milliseconds and a hotness from 0 to 3.
    /// A payload with a wrong checksum or version is refused, and the writer can go on.
    pub fn push_payload(
        &mut self,
        key: &[u8],
        payload: &[u8],
        deadline: Option<u64>,
        hotness: u8,
    ) -> Result<()> {
        let value = payload::split_checksum(payload)?;
        payload::split_version(value)?;
        let block = &mut self.blocks[usize::from(Slot::of(key).index())];
        let before = block.bytes.len();
        let times = Times { deadline, ..Times::default() };
        block.begin_entry(EntryHead { times, hotness, ..EntryHead::bare(key) });
        rdb::write_string(&mut block.bytes, value);
        self.held += block.bytes.len() - before;
        if self.held >= SORTED_AT_ONCE { self.write_blocks() } else { Ok(()) }
    }

    /// Ends the file and flushes it. Returns the output and the file's length.
    pub fn finish(mut self) -> Result<(W, u64)> {
        self.write_blocks()?;
        self.file.finish()
    }

    fn write_blocks(&mut self) -> Result<()> {
        self.held = 0;
        for (slot, block) in Slot::all().zip(&mut self.blocks) {
            self.file.write_block(slot, &mem::take(block))?;
        }
        Ok(())
    }
}
