//! The snapshot file, apart from any store.
//!
//! A header; blocks, each holding entries of one slot and pointing back at that slot's previous
//! block; an index of each slot's last block; and a footer. So a file is written front to back
//! with its entries in any order, and any slot can be read alone.

mod entry;
mod input;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use self::{
    entry::{Block, Entry},
    input::{Input, InputFile, ReadBuffer},
    reader::Snapshot,
    writer::{PayloadWriter, Writer},
};
pub use super::entry_head::{EntryHead, Times};
use crate::Slot;
pub(crate) use entry::write_value;

const MAGIC: &[u8; 8] = b"SLOTWISE";
const END: &[u8; 8] = b"SLOT-END";

/// Whether a file that starts with these bytes means to be a snapshot.
pub fn is_snapshot(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

/// Where each slot's blocks end, and how many entries they hold.
#[derive(Debug)]
struct Index(Vec<IndexRow>);

#[derive(Clone, Copy, Debug, Default)]
struct IndexRow {
    /// The offset of the slot's last block, or 0, where no block can be.
    last_block: u64,
    entries: u64,
}

impl Index {
    fn new() -> Self {
        Self(vec![IndexRow::default(); Slot::COUNT])
    }

    fn row(&self, slot: Slot) -> IndexRow {
        self.0[usize::from(slot.index())]
    }

    /// Records a block, and returns the offset of its slot's previous one.
    fn add_block(&mut self, slot: Slot, offset: u64, entries: u64) -> u64 {
        let row = &mut self.0[usize::from(slot.index())];
        row.entries += entries;
        std::mem::replace(&mut row.last_block, offset)
    }

    fn slots(&self) -> impl Iterator<Item = Slot> {
        Slot::all().filter(|&slot| self.row(slot).last_block != 0)
    }

    fn write(&self, out: &mut Vec<u8>) {
        for slot in self.slots() {
            let row = self.row(slot);
            out.extend_from_slice(&slot.index().to_le_bytes());
            out.extend_from_slice(&row.last_block.to_le_bytes());
            out.extend_from_slice(&row.entries.to_le_bytes());
        }
    }
}
