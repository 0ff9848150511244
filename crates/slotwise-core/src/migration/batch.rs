//! Some keys of one slot, in transit.

use std::{fmt, iter, time::SystemTime};

use crate::{
    Codec, Error, ErrorKind, Result, Slot,
    format::{NEWEST_VERSION, crc64::crc64, entry_head::EntryHead, payload, version_for},
    rdb::{self, Reader},
    store::BatchId,
    table::Entry,
    time::WallOffset,
};

const MAGIC: &[u8; 8] = b"SLOTMOVE";

/// Some keys of one slot, from a [`SlotExport`](super::SlotExport).
///
/// Hand it to another cache's `import`, through [`to_bytes`](Self::to_bytes) if that is in another
/// process, or send its [`items`](Self::items) to a Redis server with RESTORE and DEL.
#[derive(Clone)]
pub struct Batch {
    pub(super) id: BatchId,
    slot: Slot,
    len: usize,
    items: Vec<u8>,
}

impl Batch {
    pub(super) fn new(id: BatchId, slot: Slot) -> Self {
        Self { id, slot, len: 0, items: Vec::new() }
    }

    /// The slot of its keys.
    pub fn slot(&self) -> Slot {
        self.slot
    }

    /// How many items it has.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no items. An export never gives such a batch.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its items, each of a different key.
    pub fn items(&self) -> impl Iterator<Item = BatchItem<'_>> {
        let mut reader = Reader::new(&self.items);
        iter::repeat_n((), self.len).map_while(move |()| BatchItem::read(&mut reader).ok())
    }

    /// The batch as bytes, with a checksum.
    pub fn to_bytes(&self) -> Vec<u8> {
        let BatchId { origin, number } = self.id;
        let has_labels = self.items().any(|item| !item.head.labels.is_empty());
        let (version, slot) =
            (version_for(has_labels).to_le_bytes(), self.slot.index().to_le_bytes());
        let (origin, number) = (origin.to_le_bytes(), number.to_le_bytes());
        let mut bytes =
            [&MAGIC[..], &version, &slot, &origin, &number, &self.items, &[0; 8]].concat();
        if let Some((checked, checksum)) = bytes.split_last_chunk_mut() {
            *checksum = crc64(0, checked).to_le_bytes();
        }
        bytes
    }

    /// The reverse of [`to_bytes`](Self::to_bytes).
    ///
    /// # Errors
    /// [`ErrorKind::Corrupt`] if the bytes are damaged or are no batch, and
    /// [`ErrorKind::Unsupported`] if a newer slotwise wrote them.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let corrupt = |message| Error::new(ErrorKind::Corrupt, message);
        let (checked, checksum) = (bytes.split_last_chunk())
            .filter(|(checked, _)| checked.starts_with(MAGIC))
            .ok_or_else(|| corrupt("these bytes are not a batch of a slot, or are cut short"))?;
        if crc64(0, checked) != u64::from_le_bytes(*checksum) {
            return Err(corrupt("the batch's checksum is wrong: it is damaged or cut short"));
        }
        let mut reader = Reader::at(MAGIC.len(), &checked[MAGIC.len()..]);
        let version = u16::from_le_bytes(reader.array()?);
        if !(1..=NEWEST_VERSION).contains(&version) {
            let message = format!(
                "the batch has format version {version}, and this slotwise reads up to \
                 {NEWEST_VERSION}: upgrade the importing side first"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let slot = Slot::new(u16::from_le_bytes(reader.array()?));
        let slot = slot.map_err(|cause| reader.corrupt(cause))?;
        let [origin, number] = [reader.array()?, reader.array()?].map(u64::from_le_bytes);
        let (items, mut len) = (reader.rest(), 0);
        while !reader.rest().is_empty() {
            if Slot::of(BatchItem::read(&mut reader)?.key()) != slot {
                return Err(reader.corrupt("the batch holds a key of another slot"));
            }
            len += 1;
        }
        Ok(Self { id: BatchId { origin, number }, slot, len, items: items.to_vec() })
    }

    /// Adds a key with its entry, or as a deletion. False if that would take the batch past
    /// `max_bytes`, which its first item may do.
    pub(super) fn push<V>(
        &mut self,
        codec: &impl Codec<V>,
        key: &[u8],
        entry: Option<&Entry<V>>,
        wall: WallOffset,
        max_bytes: usize,
    ) -> Result<bool> {
        let start = self.items.len();
        entry
            .map_or(EntryHead::bare(key), |entry| EntryHead::of(entry, wall))
            .write(&mut self.items);
        rdb::write_string_with(&mut self.items, |out| {
            entry.map_or(Ok(()), |entry| payload::write(codec, entry.value(), out))
        })
        .map_err(|error| error.at_key(key))?;
        if self.items.len() > max_bytes && !self.is_empty() {
            self.items.truncate(start);
            return Ok(false);
        }
        self.len += 1;
        Ok(true)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("slot", &self.slot).field("len", &self.len).finish()
    }
}

/// One key of a [`Batch`]: its value, or the news that it is gone.
#[derive(Clone, Copy, Debug)]
pub struct BatchItem<'a> {
    pub(super) head: EntryHead<'a>,
    payload: &'a [u8],
}

impl<'a> BatchItem<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self> {
        Ok(Self { head: EntryHead::read(reader)?, payload: reader.plain_string()? })
    }

    /// The value, or `None` for a deletion.
    #[inline]
    pub(super) fn decode<V>(&self, codec: &impl Codec<V>) -> Result<Option<V>> {
        let value = self.payload().map(|bytes| payload::read(codec, bytes));
        value.transpose().map_err(|error| error.at_key(self.key()))
    }

    /// The key.
    pub fn key(&self) -> &'a [u8] {
        self.head.key
    }

    /// The value as DUMP gives it, or `None` if the key was removed since it was last sent, and
    /// must be deleted at the target.
    pub fn payload(&self) -> Option<&'a [u8]> {
        Some(self.payload).filter(|payload| !payload.is_empty())
    }

    /// When the key expires, to the millisecond.
    pub fn deadline(&self) -> Option<SystemTime> {
        let date = WallOffset::NONE.timestamp_of_millis(self.head.times.expires_at()?);
        Some(WallOffset::NONE.system_time(date))
    }
}
