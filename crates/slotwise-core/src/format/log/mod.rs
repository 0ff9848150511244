//! The files of a folder's log, apart from any store or disk.
//!
//! The slots are cut into [`RANGES`] ranges, each with its own files. A file is a header and then
//! records. A record is a list of operations, which count together or not at all.

mod header;
mod record;

use std::fmt;

pub(crate) use header::{FLUSHED_AT, Header, MUTABLE_LEN, STATE_AT, State, flushed_word};
pub(crate) use record::{Operation, RecordBuffer, split_record};

use crate::{Slot, slot::Slots};

/// Enough that writers seldom meet at a file, and few enough that a flush of all is quick.
pub(crate) const RANGES: usize = 16;
const SLOTS_PER_RANGE: usize = Slot::COUNT / RANGES;

#[inline]
pub(crate) fn range_of(slot: Slot) -> usize {
    usize::from(slot.index()) / SLOTS_PER_RANGE % RANGES
}

pub(crate) fn slots_of(range: usize) -> Slots {
    let first = (range * SLOTS_PER_RANGE) as u16;
    Slot::wrapping(first)..=Slot::wrapping(first + SLOTS_PER_RANGE as u16 - 1)
}

/// Names a file. Each compaction of a range begins its next generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileName {
    pub range: usize,
    pub generation: u64,
}

impl FileName {
    pub fn parse(text: &str) -> Option<Self> {
        let (range, generation) = text.strip_suffix(".log")?.split_once('-')?;
        let name = Self { range: range.parse().ok()?, generation: generation.parse().ok()? };
        (name.range < RANGES && name.generation < 1 << 63 && name.to_string() == text)
            .then_some(name)
    }

    pub fn next(self) -> Self {
        Self { generation: self.generation + 1, ..self }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}-{}.log", self.range, self.generation)
    }
}
