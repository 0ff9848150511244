//! One entry of a snapshot, written and read.

use crate::{
    Codec, Result,
    format::{
        entry_head::{EntryHead, Times},
        payload,
    },
    label::LabelList,
    rdb::{self, Reader},
};

/// Entries of one slot, on their way into a snapshot.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub(super) entries: u64,
    pub(super) bytes: Vec<u8>,
}

impl Block {
    /// Adds an entry, for a file that was begun with this codec's id. An error spoils the block.
    #[inline]
    pub fn push<V>(&mut self, codec: &impl Codec<V>, head: EntryHead<'_>, value: &V) -> Result<()> {
        self.begin_entry(head);
        rdb::write_string_with(&mut self.bytes, |out| write_value(codec, value, out))
    }

    #[inline]
    pub(super) fn begin_entry(&mut self, head: EntryHead<'_>) {
        self.entries += 1;
        head.write(&mut self.bytes);
    }

    /// Decodes each value that [`push`](Self::push) added with a codec that has a header.
    pub(crate) fn read_back<V>(&self, codec: &impl Codec<V>) -> Result<()> {
        let mut reader = Reader::new(&self.bytes);
        for _ in 0..self.entries {
            let key = EntryHead::read(&mut reader)?.key;
            codec.decode(reader.plain_string()?).map_err(|error| error.at_key(key))?;
        }
        Ok(())
    }

    /// Empties the block, and keeps its memory.
    pub fn clear(&mut self) {
        self.entries = 0;
        self.bytes.clear();
    }
}

/// Appends a value, for a file that was begun with this codec's id.
#[inline]
pub(crate) fn write_value<V, C>(codec: &C, value: &V, out: &mut Vec<u8>) -> Result<()>
where
    C: Codec<V> + ?Sized,
{
    if codec.id().version().is_some() {
        return codec.encode(value, out);
    }
    let start = out.len();
    codec.write_rdb(value, out)?;
    let version = out.get(start).map_or(rdb::VERSION, |&it| rdb::version_of(it));
    out.extend_from_slice(&version.to_le_bytes());
    Ok(())
}

/// One key of a snapshot or a log, borrowed from the file.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The key.
    pub key: &'a [u8],
    /// When it expires, and is due for a refresh.
    pub times: Times,
    /// How much it was in use, from 0 to 3.
    pub hotness: u8,
    /// Its labels.
    pub labels: LabelList<'a>,
    /// The header that the file's values share. If there is none, `value` is a payload without
    /// its checksum; if there is, only the codec's encoding.
    codec_header: &'a [u8],
    value: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub(crate) fn new(head: EntryHead<'a>, codec_header: &'a [u8], value: &'a [u8]) -> Self {
        let EntryHead { key, times, hotness, labels } = head;
        Self { key, times, hotness, labels, codec_header, value }
    }

    #[inline]
    pub(super) fn read(reader: &mut Reader<'a>, codec_header: &'a [u8]) -> Result<Self> {
        let (head, value) = (EntryHead::read(reader)?, reader.plain_string()?);
        if codec_header.is_empty() {
            payload::split_version(value)?;
        }
        Ok(Self::new(head, codec_header, value))
    }

    /// All of it but the value.
    #[inline]
    pub fn head(&self) -> EntryHead<'a> {
        EntryHead { key: self.key, times: self.times, hotness: self.hotness, labels: self.labels }
    }

    /// The value, for a codec that [`Snapshot::check_codec`](super::Snapshot::check_codec) passed.
    #[inline]
    pub fn decode<V>(&self, codec: &impl Codec<V>) -> Result<V> {
        if self.codec_header.is_empty() {
            payload::read_body(codec, payload::split_version(self.value)?)
        } else {
            codec.decode(self.value)
        }
    }

    /// How many bytes the value takes in the file.
    pub fn value_len(&self) -> usize {
        self.value.len()
    }

    /// Appends the value as a DUMP payload.
    pub fn write_payload(&self, out: &mut Vec<u8>) {
        let start = out.len();
        if self.codec_header.is_empty() {
            out.extend_from_slice(self.value);
            payload::append_checksum(out, start);
        } else {
            out.push(rdb::STRING);
            rdb::write_length(out, (self.codec_header.len() + self.value.len()) as u64);
            out.extend_from_slice(self.codec_header);
            out.extend_from_slice(self.value);
            payload::seal(out, start, rdb::VERSION);
        }
    }
}
