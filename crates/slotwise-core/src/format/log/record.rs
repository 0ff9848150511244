//! Records, and the operations in them.

use crate::{
    Result, Slot,
    format::{crc64::crc64, entry_head::EntryHead},
    rdb::{self, Reader},
};

/// A record's length and checksum.
const FRAME: usize = 16;

const PUT: u8 = 1;
const REMOVE: u8 = 2;
const DESCRIBE: u8 = 3;
const EDIT: u8 = 4;
const CLEAR: u8 = 5;
const SEAL: u8 = 6;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation<'a> {
    /// An entry, with its value as a snapshot has it.
    Put(EntryHead<'a>, &'a [u8]),
    Remove(&'a [u8]),
    /// An entry has new times, and keeps its value.
    Describe(EntryHead<'a>),
    /// The same, and its value has this edit.
    Edit(EntryHead<'a>, &'a [u8]),
    Clear(Slot),
    /// The file ends, and the next generation follows it.
    Seal,
}

impl<'a> Operation<'a> {
    #[inline(always)]
    pub fn read(reader: &mut Reader<'a>) -> Result<Self> {
        Ok(match reader.byte()? {
            PUT => Self::Put(EntryHead::read(reader)?, reader.plain_string()?),
            REMOVE => Self::Remove(reader.plain_string()?),
            DESCRIBE => Self::Describe(EntryHead::read(reader)?),
            EDIT => Self::Edit(EntryHead::read(reader)?, reader.plain_string()?),
            CLEAR => {
                let slot = Slot::new(u16::from_le_bytes(reader.array()?));
                Self::Clear(slot.map_err(|cause| reader.corrupt(cause))?)
            }
            SEAL => Self::Seal,
            other => return Err(reader.corrupt(format_args!("no operation has the code {other}"))),
        })
    }

    #[inline]
    pub fn slot(self) -> Option<Slot> {
        match self {
            Self::Put(head, _) | Self::Describe(head) | Self::Edit(head, _) => {
                Some(Slot::of_bytes(head.key))
            }
            Self::Remove(key) => Some(Slot::of_bytes(key)),
            Self::Clear(slot) => Some(slot),
            Self::Seal => None,
        }
    }
}

/// One record that is being written. Its memory serves the next.
#[derive(Debug, Default)]
pub(crate) struct RecordBuffer(Vec<u8>);

impl RecordBuffer {
    #[inline]
    pub fn push(&mut self, operation: Operation<'_>) {
        let out = self.body();
        let mut with_head = |code, head: EntryHead<'_>| {
            out.push(code);
            head.write(out);
        };
        match operation {
            Operation::Put(head, _) => with_head(PUT, head),
            Operation::Describe(head) => with_head(DESCRIBE, head),
            Operation::Edit(head, _) => with_head(EDIT, head),
            Operation::Remove(_) => out.push(REMOVE),
            Operation::Clear(slot) => {
                out.push(CLEAR);
                out.extend_from_slice(&slot.index().to_le_bytes());
            }
            Operation::Seal => out.push(SEAL),
        }
        if let Operation::Put(_, bytes) | Operation::Edit(_, bytes) | Operation::Remove(bytes) =
            operation
        {
            rdb::write_string(out, bytes);
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// The record as a file has it.
    #[inline]
    pub fn framed(&mut self) -> &[u8] {
        let (frame, body) = self.body().split_at_mut(FRAME);
        let len = body.len() as u64;
        frame[..8].copy_from_slice(&len.to_le_bytes());
        frame[8..].copy_from_slice(&crc64(len, body).to_le_bytes());
        &self.0
    }

    #[inline]
    fn body(&mut self) -> &mut Vec<u8> {
        if self.0.is_empty() {
            self.0.extend_from_slice(&[0; FRAME]);
        }
        &mut self.0
    }
}

/// The operations of the record at `offset`, unless no sound record begins there.
#[inline]
pub(crate) fn split_record(file: &[u8], offset: usize) -> Option<Reader<'_>> {
    let (len, rest) = file.get(offset..)?.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let len = u64::from_le_bytes(*len);
    let body = rest.get(..usize::try_from(len).ok()?)?;
    let is_sound = len > 0 && crc64(len, body) == u64::from_le_bytes(*checksum);
    is_sound.then(|| Reader::at(offset + FRAME, body))
}
