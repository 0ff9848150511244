//! Checking and reading a snapshot, a block at a time.

use std::ops::Range;

use super::{END, Entry, Index, Input, MAGIC, ReadBuffer};
use crate::{
    CodecId, Error, ErrorKind, Result, Slot,
    format::{NEWEST_VERSION, crc64::crc64},
    rdb::Reader,
};

/// A snapshot whose checksum, blocks and index are sound. Its memory does not grow with the file.
#[derive(Debug)]
pub struct Snapshot<'a> {
    input: Input<'a>,
    /// Where the blocks are.
    body: Range<usize>,
    codec_header: Vec<u8>,
    index: Index,
}

impl<'a> Snapshot<'a> {
    /// Checks everything about a file that can be checked without a codec.
    pub fn verify(input: impl Into<Input<'a>>) -> Result<Self> {
        let snapshot = Self::open(input)?;
        snapshot.visit_in_order(|slot, entry| check_slot(slot, entry.key))?;
        Ok(snapshot)
    }

    /// Checks all but the entries, which is left to [`check_entries`](Self::check_entries).
    pub fn open(input: impl Into<Input<'a>>) -> Result<Self> {
        let (input, buffer) = (input.into(), &mut ReadBuffer::default());
        let stored_index = open_envelope(input, buffer)?;
        let mut header =
            Reader::new(input.get(0, stored_index.start.min(LONGEST_HEADER), buffer)?);
        header.bytes(PREAMBLE as u64)?;
        let codec_header = header.plain_string()?.to_vec();
        if !codec_header.is_empty()
            && !matches!(CodecId::split_header(&codec_header), Some((_, [])))
        {
            return Err(header.corrupt("the codec's name and version are malformed"));
        }
        let body = header.offset()..stored_index.start;
        let mut snapshot = Self { input, body, codec_header, index: Index::new() };
        let mut offset = snapshot.body.start;
        while offset < snapshot.body.end {
            let block = snapshot.block_at(offset, buffer)?;
            if snapshot.index.add_block(block.slot, offset as u64, block.entries) != block.previous
            {
                let at_block = Reader::at(block.bytes.start, &[]);
                return Err(at_block.corrupt("a block does not lead to its slot's previous one"));
            }
            offset = block.bytes.end;
        }
        let mut index = Vec::new();
        snapshot.index.write(&mut index);
        if index.len() != stored_index.len() || index != input.get(offset, index.len(), buffer)? {
            return Err(Reader::at(offset, &[]).corrupt("the index does not match the blocks"));
        }
        Ok(snapshot)
    }

    /// The codec of all the values, if the file names one.
    pub fn codec(&self) -> Option<CodecId<'_>> {
        CodecId::split_header(&self.codec_header).map(|(id, _)| id)
    }

    /// Refuses a file that names a codec or app version other than `reader`.
    pub fn check_codec(&self, reader: CodecId<'_>) -> Result<()> {
        match self.codec() {
            Some(writer) if writer != reader => Err(reader.refuse(Some(writer))),
            _ => Ok(()),
        }
    }

    /// The slots that have entries, in order.
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.index.slots()
    }

    /// How many entries `slot` has.
    pub fn count_in(&self, slot: Slot) -> u64 {
        self.index.row(slot).entries
    }

    /// How many entries there are.
    pub fn count(&self) -> u64 {
        Slot::all().map(|slot| self.count_in(slot)).sum()
    }

    /// Calls `visit` with every entry and its slot, in the order of the file.
    pub fn visit_in_order(
        &self,
        mut visit: impl FnMut(Slot, Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut offset, buffer) = (self.body.start, &mut ReadBuffer::default());
        while offset < self.body.end {
            let block = self.block_at(offset, buffer)?;
            offset = block.bytes.end;
            self.entries_of(&block, buffer)?.try_for_each(|entry| visit(block.slot, entry?))?;
        }
        Ok(())
    }

    /// Checks the entries of one slot, and has `check` look at each too.
    #[inline]
    pub fn check_entries(
        &self,
        slot: Slot,
        buffer: &mut ReadBuffer,
        mut check: impl FnMut(Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        self.visit_blocks(slot, buffer, |mut entries| {
            entries.try_for_each(|entry| {
                entry.and_then(|entry| check_slot(slot, entry.key).and_then(|()| check(entry)))
            })
        })
    }

    /// Calls `visit` with the entries of each block of one slot, from its last block to its first.
    #[inline]
    pub fn visit_blocks(
        &self,
        slot: Slot,
        buffer: &mut ReadBuffer,
        mut visit: impl FnMut(Entries<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut offset = self.index.row(slot).last_block as usize;
        while offset != 0 {
            let block = self.block_at(offset, buffer)?;
            offset = block.previous as usize;
            visit(self.entries_of(&block, buffer)?)?;
        }
        Ok(())
    }

    fn entries_of<'b>(
        &'b self,
        block: &StoredBlock,
        buffer: &'b mut ReadBuffer,
    ) -> Result<Entries<'b>> {
        let bytes = self.input.get(block.bytes.start, block.bytes.len(), buffer)?;
        let reader = Reader::at(block.bytes.start, bytes);
        Ok(Entries { reader, left: block.entries, codec_header: &self.codec_header })
    }

    fn block_at(&self, offset: usize, buffer: &mut ReadBuffer) -> Result<StoredBlock> {
        /// A slot and three lengths.
        const LONGEST_HEAD: usize = 2 + 3 * 9;
        /// Flags, and the lengths of an empty key and an empty value.
        const SMALLEST_ENTRY: u64 = 3;

        let head = self.input.get(offset, LONGEST_HEAD.min(self.body.end - offset), buffer)?;
        let mut reader = Reader::at(offset, head);
        let slot = Slot::new(u16::from_le_bytes(reader.array()?));
        let slot = slot.map_err(|cause| reader.corrupt(cause))?;
        let (previous, entries, len) = (reader.length()?, reader.length()?, reader.length()?);
        let (start, left) = (reader.offset(), self.body.end - reader.offset());
        if len > left as u64 {
            return Err(reader.corrupt(format_args!("{len} bytes should follow, but {left} do")));
        }
        if !(1..=len / SMALLEST_ENTRY).contains(&entries) {
            return Err(reader.corrupt(format_args!("{len} bytes cannot be {entries} entries")));
        }
        if previous >= offset as u64 {
            return Err(reader.corrupt("a block does not lead to its slot's previous one"));
        }
        Ok(StoredBlock { slot, previous, entries, bytes: start..start + len as usize })
    }
}

struct StoredBlock {
    slot: Slot,
    previous: u64,
    entries: u64,
    bytes: Range<usize>,
}

/// The entries of one block. Stop at the first error.
#[derive(Debug)]
pub struct Entries<'a> {
    reader: Reader<'a>,
    left: u64,
    codec_header: &'a [u8],
}

impl<'a> Iterator for Entries<'a> {
    type Item = Result<Entry<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Some(left) = self.left.checked_sub(1) else {
            let too_long = || Err(self.reader.corrupt("a block is longer than its entries"));
            return (!self.reader.rest().is_empty()).then(too_long);
        };
        self.left = left;
        Some(Entry::read(&mut self.reader, self.codec_header))
    }
}

/// It has room for any name that a codec would have.
const LONGEST_HEADER: usize = 64 << 10;

/// The length of the magic and the version.
const PREAMBLE: usize = MAGIC.len() + size_of_val(&NEWEST_VERSION);

/// Checks the magic, version and checksum. Returns where the index is.
fn open_envelope(input: Input<'_>, buffer: &mut ReadBuffer) -> Result<Range<usize>> {
    /// The index's offset, the end marker and the checksum.
    const FOOTER: usize = 8 + END.len() + 8;
    const BYTES_AT_ONCE: usize = 256 << 10;

    let file = input.get(0, PREAMBLE, buffer)?;
    let corrupt = |message| Error::new(ErrorKind::Corrupt, message);
    let cut_short = || corrupt("the snapshot has no end marker: it is cut short or damaged");
    let Some(after_magic) = file.strip_prefix(MAGIC) else {
        return Err(match file {
            [] => corrupt("the file is empty, and so is not a snapshot"),
            _ if MAGIC.starts_with(file) => cut_short(),
            _ if file.starts_with(b"REDIS") || file.starts_with(b"VALKEY") => {
                corrupt("this is an RDB file, not a snapshot: convert it with `slotwise copy`")
            }
            _ => corrupt("this is not a slotwise snapshot: it does not start with SLOTWISE"),
        });
    };
    let version = u16::from_le_bytes(*after_magic.first_chunk().ok_or_else(cut_short)?);
    if !(1..=NEWEST_VERSION).contains(&version) {
        let message = format!(
            "the snapshot has format version {version}, and this slotwise reads up to \
             {NEWEST_VERSION}: if a newer slotwise wrote it, upgrade"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let index_end = input.size().checked_sub(FOOTER).ok_or_else(cut_short)?;
    let mut footer = Reader::new(input.get(index_end, FOOTER, buffer)?);
    let (index_start, end, stored) = (footer.array()?, footer.array()?, footer.array()?);
    if end != *END {
        return Err(cut_short());
    }
    let (checked, mut checksum) = (input.size() - 8, 0);
    for offset in (0..checked).step_by(BYTES_AT_ONCE) {
        checksum = crc64(checksum, input.get(offset, BYTES_AT_ONCE.min(checked - offset), buffer)?);
    }
    if checksum != u64::from_le_bytes(stored) {
        return Err(corrupt("the snapshot's checksum is wrong: the file is damaged"));
    }
    let start = usize::try_from(u64::from_le_bytes(index_start)).ok().filter(|&it| it <= index_end);
    Ok(start.ok_or_else(|| corrupt("the snapshot is damaged: its index lies past its end"))?
        ..index_end)
}

#[inline]
fn check_slot(slot: Slot, key: &[u8]) -> Result<()> {
    if Slot::of(key) == slot {
        return Ok(());
    }
    let message = format!("the snapshot is damaged: slot {slot} holds a key of another slot");
    Err(Error::new(ErrorKind::Corrupt, message))
}
