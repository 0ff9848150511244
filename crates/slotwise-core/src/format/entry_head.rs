//! All of an entry but its value, as snapshots and migration batches write it.

use super::rdb::{self, Reader};
use crate::Result;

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

#[derive(Clone, Copy, Debug)]
pub(crate) struct EntryHead<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) times: Times,
    pub(crate) hotness: u8,
}

impl<'a> EntryHead<'a> {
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
        rdb::write_string(out, self.key);
    }

    #[inline(always)]
    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self> {
        let flags = reader.byte()?;
        let times = if flags > HOTNESS { read_times(reader, flags)? } else { Times::default() };
        Ok(Self { key: reader.plain_string()?, times, hotness: flags & HOTNESS })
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
