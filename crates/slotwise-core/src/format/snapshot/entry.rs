//! One entry of a snapshot, written and read.

use crate::{
    Codec, Result,
    format::{
        payload,
        rdb::{self, Reader},
    },
};

const HOTNESS: u8 = 0b011;
/// The flag of the first of an entry's [`Times`]. The others follow it.
const FIRST_TIME: u8 = 0b100;
const KNOWN_FLAGS: u8 = 0b1_1111;

/// An entry's times, in Unix milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    /// When it expires, however often it is read.
    pub deadline: Option<u64>,
    /// When it expires unless it is read before.
    pub idle_deadline: Option<u64>,
    /// When a reader should reload it.
    pub refresh_at: Option<u64>,
}

impl Times {
    /// The earlier of the two deadlines.
    #[inline]
    pub fn expires_at(self) -> Option<u64> {
        self.deadline.into_iter().chain(self.idle_deadline).min()
    }

    #[inline]
    fn fields(&mut self) -> impl Iterator<Item = (u8, &mut Option<u64>)> {
        let fields = [&mut self.deadline, &mut self.idle_deadline, &mut self.refresh_at];
        [FIRST_TIME, FIRST_TIME << 1, FIRST_TIME << 2].into_iter().zip(fields)
    }
}

/// Entries of one slot, on their way into a snapshot.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub(super) entries: u64,
    pub(super) bytes: Vec<u8>,
}

impl Block {
    /// Adds an entry, for a file that was begun with this codec's id. An error spoils the block.
    #[inline]
    pub fn push<V>(
        &mut self,
        codec: &impl Codec<V>,
        key: &[u8],
        value: &V,
        times: Times,
        hotness: u8,
    ) -> Result<()> {
        self.begin_entry(key, times, hotness);
        rdb::write_string_with(&mut self.bytes, |out| {
            if codec.id().version().is_some() {
                return codec.encode(value, out);
            }
            codec.write_rdb(value, out)?;
            out.extend_from_slice(&rdb::VERSION.to_le_bytes());
            Ok(())
        })
    }

    /// Writes all of an entry but its value.
    #[inline]
    pub(super) fn begin_entry(&mut self, key: &[u8], mut times: Times, hotness: u8) {
        self.entries += 1;
        let flags = self.bytes.len();
        self.bytes.push(hotness.min(HOTNESS));
        for (flag, time) in times.fields() {
            if let Some(time) = time {
                self.bytes[flags] |= flag;
                self.bytes.extend_from_slice(&time.to_le_bytes());
            }
        }
        rdb::write_string(&mut self.bytes, key);
    }

    /// Empties the block, and keeps its memory.
    pub fn clear(&mut self) {
        self.entries = 0;
        self.bytes.clear();
    }
}

/// One key of a snapshot, borrowed from the file.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// The key.
    pub key: &'a [u8],
    /// When it expires, and is due for a refresh.
    pub times: Times,
    /// How much it was in use, from 0 to 3.
    pub hotness: u8,
    /// The header that the file's values share. If there is none, `value` is a payload without
    /// its checksum; if there is, only the codec's encoding.
    codec_header: &'a [u8],
    value: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub(super) fn read(reader: &mut Reader<'a>, codec_header: &'a [u8]) -> Result<Self> {
        let flags = reader.byte()?;
        if flags > KNOWN_FLAGS {
            return Err(reader.corrupt("an entry has unknown flags"));
        }
        let mut times = Times::default();
        for (flag, time) in times.fields() {
            if flags & flag != 0 {
                *time = Some(u64::from_le_bytes(reader.array()?));
            }
        }
        let (key, value) = (reader.plain_string()?, reader.plain_string()?);
        if codec_header.is_empty() {
            payload::split_version(value)?;
        }
        Ok(Self { key, times, hotness: flags & HOTNESS, codec_header, value })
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
