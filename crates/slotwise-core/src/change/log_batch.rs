//! The sink that writes each change to a folder's log. All that one writer does to a slot is one record.

use std::{
    cell::{Cell, RefCell},
    ops::Range,
};

use smallvec::SmallVec;

use super::Origin;
use crate::{
    Error, ErrorKind, Result, Slot,
    config::Folder,
    format::{
        entry_head::EntryHead,
        log::{Operation, RecordBuffer, range_of},
    },
    log::PendingFlush,
};

/// A thread keeps buffers up to this size for its next write.
const KEPT_BYTES: usize = 64 << 10;

thread_local! {
    static SPARE: Cell<Option<Box<Buffers>>> = const { Cell::new(None) };
}

#[derive(Default)]
struct Buffers {
    record: RecordBuffer,
    /// The values and edits that have been encoded ahead of their changes.
    encoded: Vec<u8>,
    /// Where each is, and whether it is an edit.
    staged: Vec<(Range<usize>, bool)>,
}

pub(crate) struct LogBatch<'a, V> {
    folder: &'a Folder<V>,
    buffers: RefCell<Box<Buffers>>,
    read_back: RefCell<SmallVec<[V; 1]>>,
    /// The range of the record that is being written.
    range: usize,
    pending: PendingFlush,
}

impl<'a, V> LogBatch<'a, V> {
    #[inline]
    pub fn new(folder: &'a Folder<V>) -> Self {
        let buffers = RefCell::new(SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default());
        Self {
            folder,
            buffers,
            read_back: RefCell::default(),
            range: 0,
            pending: PendingFlush::NOTHING,
        }
    }

    /// Whether changes from `origin` are logged. In a cluster, a transfer changes no slot's contents.
    #[inline]
    pub fn hears(&self, origin: Origin) -> bool {
        origin == Origin::App || origin == Origin::Transfer && !self.folder.is_shared
    }

    pub fn takes_edits(&self) -> bool {
        self.folder.encoder.writes_edits
    }

    /// Encodes a value, and makes room for it. Returns its number.
    #[inline]
    pub fn stage_value(&self, slot: Slot, key_len: usize, value: &V) -> Result<u32> {
        let buffers = &mut **self.buffers.borrow_mut();
        let start = buffers.encoded.len();
        let copy = self.folder.encoder.write_checked(value, &mut buffers.encoded)?;
        copy.into_iter().for_each(|copy| self.read_back.borrow_mut().push(copy));
        self.reserve_space(slot, key_len + buffers.encoded.len())?;
        buffers.staged.push((start..buffers.encoded.len(), false));
        Ok(buffers.staged.len() as u32 - 1)
    }

    /// Encodes an edit. It may be one that removes, so it is never refused.
    pub fn stage_edit(&self, write: impl FnOnce(&mut Vec<u8>)) -> u32 {
        let buffers = &mut **self.buffers.borrow_mut();
        let start = buffers.encoded.len();
        write(&mut buffers.encoded);
        buffers.staged.push((start..buffers.encoded.len(), true));
        buffers.staged.len() as u32 - 1
    }

    #[inline]
    pub fn reserve_space(&self, slot: Slot, bytes: usize) -> Result<()> {
        self.folder.log.reserve_space(range_of(slot), bytes)
    }

    /// Logs that an entry has the value or the edit with this number.
    #[inline]
    pub fn push_staged(&mut self, slot: Slot, head: EntryHead<'_>, staged: Option<u32>) {
        self.turn_to(slot);
        let Buffers { record, encoded, staged: all } = &mut **self.buffers.get_mut();
        match staged.and_then(|number| all.get(number as usize)) {
            Some((at, false)) => record.push(Operation::Put(head, &encoded[at.clone()])),
            Some((at, true)) => record.push(Operation::Edit(head, &encoded[at.clone()])),
            None => {
                let cause =
                    Error::new(ErrorKind::Codec, "a value was stored without being encoded");
                self.folder.log.break_off(self.range, cause);
            }
        }
    }

    #[inline]
    pub fn push(&mut self, slot: Slot, operation: Operation<'_>) {
        self.turn_to(slot);
        self.buffers.get_mut().record.push(operation);
    }

    /// Notes a removal that found nothing.
    pub fn note_absence(&mut self, slot: Slot) {
        self.pending = self.pending.and(self.folder.log.flush_for_absence(range_of(slot)));
    }

    /// Appends the record, and returns what the writer must wait for.
    #[inline]
    pub fn finish(mut self, drop_later: impl FnMut(V)) -> PendingFlush {
        self.send();
        self.read_back.into_inner().into_iter().for_each(drop_later);
        let mut buffers = self.buffers.into_inner();
        if buffers.record.capacity().max(buffers.encoded.capacity()) <= KEPT_BYTES {
            buffers.encoded.clear();
            buffers.staged.clear();
            _ = SPARE.try_with(|spare| spare.set(Some(buffers)));
        }
        self.pending
    }

    #[inline]
    fn turn_to(&mut self, slot: Slot) {
        if range_of(slot) != self.range {
            self.send();
            self.range = range_of(slot);
        }
    }

    #[inline]
    fn send(&mut self) {
        let record = &mut self.buffers.get_mut().record;
        if !record.is_empty() {
            self.pending = self.pending.and(self.folder.log.append(self.range, record));
        }
    }
}
