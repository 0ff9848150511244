//! Checking and reading a snapshot in place.

use std::iter;

use super::{END, Entry, Index, MAGIC};
use crate::{
    CodecId, Error, ErrorKind, Result, Slot,
    format::{NEWEST_VERSION, crc64::crc64},
    rdb::Reader,
};

/// A snapshot whose checksum, blocks and index are sound. Its memory does not grow with the file.
#[derive(Debug)]
pub struct Snapshot<'a> {
    /// The file up to its index.
    body: &'a [u8],
    first_block: usize,
    codec_header: &'a [u8],
    index: Index,
}

impl<'a> Snapshot<'a> {
    /// Checks everything about `file` that can be checked without a codec.
    pub fn verify(file: &'a [u8]) -> Result<Self> {
        let snapshot = Self::open(file)?;
        for block in snapshot.blocks() {
            let block = block?;
            let slot = block.slot;
            snapshot.visit_block(block, &mut |entry| check_slot(slot, entry.key))?;
        }
        Ok(snapshot)
    }

    /// Checks all but the entries, which is left to [`check_entries`](Self::check_entries).
    pub fn open(file: &'a [u8]) -> Result<Self> {
        let (body, stored_index) = open_envelope(file)?;
        let mut header = Reader::new(body);
        header.bytes(PREAMBLE as u64)?;
        let codec_header = header.plain_string()?;
        if !codec_header.is_empty() && !matches!(CodecId::split_header(codec_header), Some((_, [])))
        {
            return Err(header.corrupt("the codec's name and version are malformed"));
        }
        let mut snapshot =
            Self { body, first_block: header.offset(), codec_header, index: Index::new() };
        for block in snapshot.blocks() {
            let block = block?;
            let previous = snapshot.index.add_block(block.slot, block.offset, block.entries);
            if previous != block.previous {
                return Err(block
                    .bytes
                    .corrupt("a block does not lead to its slot's previous one"));
            }
        }
        let mut index = Vec::new();
        snapshot.index.write(&mut index);
        if index != stored_index {
            let at_index = Reader::at(body.len(), stored_index);
            return Err(at_index.corrupt("the index does not match the blocks"));
        }
        Ok(snapshot)
    }

    /// The codec of all the values, if the file names one.
    pub fn codec(&self) -> Option<CodecId<'a>> {
        CodecId::split_header(self.codec_header).map(|(id, _)| id)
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

    /// Every entry, in the order of the file.
    pub fn entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        // After `verify`, the only error left is the end of a block.
        let codec_header = self.codec_header;
        self.blocks().map_while(Result::ok).flat_map(move |mut block| {
            (0..block.entries).map_while(move |_| Entry::read(&mut block.bytes, codec_header).ok())
        })
    }

    /// Checks the entries of one slot, and has `check` look at each too.
    #[inline]
    pub fn check_entries(
        &self,
        slot: Slot,
        mut check: impl FnMut(Entry<'a>) -> Result<()>,
    ) -> Result<()> {
        self.visit(slot, |entry| check_slot(slot, entry.key).and_then(|()| check(entry)))
    }

    /// Calls `visit` with each entry of one slot, from its last block to its first.
    #[inline]
    pub fn visit(&self, slot: Slot, mut visit: impl FnMut(Entry<'a>) -> Result<()>) -> Result<()> {
        let mut offset = self.index.row(slot).last_block as usize;
        while offset != 0 {
            let block = StoredBlock::read(&mut Reader::at(offset, &self.body[offset..]))?;
            offset = block.previous as usize;
            self.visit_block(block, &mut visit)?;
        }
        Ok(())
    }

    #[inline]
    fn visit_block(
        &self,
        mut block: StoredBlock<'a>,
        visit: &mut impl FnMut(Entry<'a>) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..block.entries {
            visit(Entry::read(&mut block.bytes, self.codec_header)?)?;
        }
        match block.bytes.rest() {
            [] => Ok(()),
            _ => Err(block.bytes.corrupt("a block is longer than its entries")),
        }
    }

    /// The blocks in the order of the file. Stop at the first error.
    fn blocks(&self) -> impl Iterator<Item = Result<StoredBlock<'a>>> + use<'a> {
        let mut reader = Reader::at(self.first_block, &self.body[self.first_block..]);
        iter::from_fn(move || (!reader.rest().is_empty()).then(|| StoredBlock::read(&mut reader)))
    }
}

struct StoredBlock<'a> {
    offset: u64,
    slot: Slot,
    previous: u64,
    entries: u64,
    bytes: Reader<'a>,
}

impl<'a> StoredBlock<'a> {
    /// Flags, and the lengths of an empty key and an empty value.
    const SMALLEST_ENTRY: u64 = 3;

    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let offset = reader.offset() as u64;
        let slot = Slot::new(u16::from_le_bytes(reader.array()?));
        let slot = slot.map_err(|cause| reader.corrupt(cause))?;
        let (previous, entries, len) = (reader.length()?, reader.length()?, reader.length()?);
        let bytes = Reader::at(reader.offset(), reader.bytes(len)?);
        if !(1..=len / Self::SMALLEST_ENTRY).contains(&entries) {
            return Err(bytes.corrupt(format_args!("{len} bytes cannot be {entries} entries")));
        }
        Ok(Self { offset, slot, previous, entries, bytes })
    }
}

/// The length of the magic and the version.
const PREAMBLE: usize = MAGIC.len() + size_of_val(&NEWEST_VERSION);

/// Checks the magic, version and checksum. Returns the file up to its index, and the index.
fn open_envelope(file: &[u8]) -> Result<(&[u8], &[u8])> {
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
    let (checked, checksum) = file.split_last_chunk().ok_or_else(cut_short)?;
    let (content, index_offset) =
        checked.strip_suffix(END).and_then(<[u8]>::split_last_chunk).ok_or_else(cut_short)?;
    if crc64(0, checked) != u64::from_le_bytes(*checksum) {
        return Err(corrupt("the snapshot's checksum is wrong: the file is damaged"));
    }
    let index_offset = usize::try_from(u64::from_le_bytes(*index_offset));
    let parts = index_offset.ok().and_then(|offset| content.split_at_checked(offset));
    parts.ok_or_else(|| corrupt("the snapshot is damaged: its index lies past its end"))
}

#[inline]
fn check_slot(slot: Slot, key: &[u8]) -> Result<()> {
    if Slot::of(key) == slot {
        return Ok(());
    }
    let message = format!("the snapshot is damaged: slot {slot} holds a key of another slot");
    Err(Error::new(ErrorKind::Corrupt, message))
}
