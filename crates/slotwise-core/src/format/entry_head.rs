//! All of an entry but its value, as snapshots and migration batches write it.

use crate::{
    Result,
    label::LabelList,
    rdb::{self, Reader},
    table::{Entry, Meta},
    time::{Timestamp, WallOffset},
};

const HOTNESS: u8 = 0b011;
/// The flag of the first of an entry's [`Times`]. The others follow it.
const FIRST_TIME: u8 = 0b100;
/// Since version 2 of both formats.
const LABELS: u8 = 0b10_0000;
const KNOWN_FLAGS: u8 = 0b11_1111;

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
    /// An entry's times, as dates.
    #[inline]
    fn of(meta: Meta, wall: WallOffset) -> Self {
        let date = |time: Option<Timestamp>| time.map(|time| wall.unix_millis(time));
        Self {
            deadline: date(meta.deadline),
            idle_deadline: date(meta.idle_deadline),
            refresh_at: date(meta.refresh_at),
        }
    }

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

/// All of an entry but its value.
#[derive(Clone, Copy, Debug)]
pub struct EntryHead<'a> {
    /// The key.
    pub key: &'a [u8],
    /// When it expires, and is due for a refresh.
    pub times: Times,
    /// How much it was in use, from 0 to 3.
    pub hotness: u8,
    /// Its labels.
    pub labels: LabelList<'a>,
}

impl<'a> EntryHead<'a> {
    /// With no time, hotness or label.
    #[inline]
    pub fn bare(key: &'a [u8]) -> Self {
        Self { key, times: Times::default(), hotness: 0, labels: LabelList::default() }
    }

    #[inline]
    pub(crate) fn of<V>(entry: &'a Entry<V>, wall: WallOffset) -> Self {
        let (times, hotness) = (Times::of(entry.meta(), wall), entry.hotness());
        Self { key: entry.key(), times, hotness, labels: entry.label_list() }
    }

    #[inline]
    pub(crate) fn write(mut self, out: &mut Vec<u8>) {
        let flags = out.len();
        out.push(self.hotness.min(HOTNESS));
        for (flag, time) in self.times.fields() {
            if let Some(time) = time {
                out[flags] |= flag;
                out.extend_from_slice(&time.to_le_bytes());
            }
        }
        if !self.labels.is_empty() {
            out[flags] |= LABELS;
            rdb::write_string(out, self.labels.as_bytes());
        }
        rdb::write_string(out, self.key);
    }

    #[inline(always)]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let flags = reader.byte()?;
        let times = if flags > HOTNESS { read_times(reader, flags)? } else { Times::default() };
        let labels =
            LabelList::parse(if flags & LABELS == 0 { &[] } else { reader.plain_string()? })?;
        Ok(Self { key: reader.plain_string()?, times, hotness: flags & HOTNESS, labels })
    }
}

#[inline]
fn read_times(reader: &mut Reader<'_>, flags: u8) -> Result<Times> {
    if flags > KNOWN_FLAGS {
        return Err(reader.corrupt("an entry has unknown flags"));
    }
    let mut times = Times::default();
    for (flag, time) in times.fields() {
        if flags & flag != 0 {
            *time = Some(u64::from_le_bytes(reader.array()?));
        }
    }
    Ok(times)
}
