//! The sink that gets each change as data, which another store can repeat.

use std::{cell::RefCell, fmt, sync::Arc};

use smallvec::SmallVec;

use crate::{Slot, table::Entry, time::Timestamp};

/// A change to a value that gives the same result on every copy of it.
pub trait Edit<V>: Send + Sync {
    /// Makes the change.
    fn apply(&self, value: &mut V);

    /// The memory that this edit holds, with its own size.
    fn heap_bytes(&self) -> usize;

    /// Appends it as bytes, which the `edit_reader` of its values' codec can apply.
    fn write(&self, out: &mut Vec<u8>);
}

/// One change to a slot. Evictions and expiries are removals; reads that extend an idle deadline
/// are not recorded, so on a follower an entry idles from its last write.
#[derive(Clone)]
#[allow(missing_docs)]
pub enum Effect<V> {
    Put(Entry<V>),
    Remove { key: Box<[u8]> },
    Deadline { key: Box<[u8]>, deadline: Option<Timestamp> },
    Edit { key: Box<[u8]>, edit: Arc<dyn Edit<V>>, heap_bytes: u64 },
    Clear,
}

/// What one writer did, which is mostly one thing.
pub type Effects<V> = SmallVec<[Effect<V>; 1]>;

impl<V> Effect<V> {
    /// The memory that it holds beyond its own size. A value's heap counts only if it was weighed.
    pub fn heap_bytes(&self) -> u64 {
        match self {
            Self::Put(entry) => entry.weight() - size_of::<Entry<V>>() as u64,
            Self::Remove { key } | Self::Deadline { key, .. } => key.len() as u64,
            Self::Edit { key, edit, .. } => (key.len() + edit.heap_bytes()) as u64,
            Self::Clear => 0,
        }
    }
}

/// What the journal needs of a change besides the entry.
pub(crate) enum Payload<V> {
    Copy(V),
    Edit(Arc<dyn Edit<V>>),
}

/// What one writer has for the journal.
pub(crate) struct JournalBatch<'a, V> {
    journal: &'a dyn Journal<V>,
    slot: Slot,
    effects: Effects<V>,
    payloads: RefCell<SmallVec<[Option<Payload<V>>; 1]>>,
}

impl<'a, V> JournalBatch<'a, V> {
    #[inline]
    pub(crate) fn new(journal: &'a dyn Journal<V>) -> Self {
        Self { journal, slot: Slot::FIRST, effects: Effects::new(), payloads: RefCell::default() }
    }

    #[inline(never)]
    pub(crate) fn stage_copy(&self, value: &V) -> u32 {
        self.stage(Payload::Copy(self.journal.copy(value)))
    }

    #[inline]
    pub(crate) fn stage(&self, payload: Payload<V>) -> u32 {
        let mut payloads = self.payloads.borrow_mut();
        payloads.push(Some(payload));
        payloads.len() as u32 - 1
    }

    #[inline]
    pub(crate) fn take(&mut self, index: u32) -> Option<Payload<V>> {
        self.payloads.get_mut().get_mut(index as usize)?.take()
    }

    /// A change to another slot of the partition begins a batch of its own.
    #[inline]
    pub(crate) fn push(&mut self, slot: Slot, effect: Effect<V>) {
        if slot != self.slot {
            self.send();
            self.slot = slot;
        }
        self.effects.push(effect);
    }

    /// Sends the batch, and gives `drop_later` the copies that were never used.
    #[inline]
    pub(crate) fn finish(&mut self, mut drop_later: impl FnMut(V)) {
        self.send();
        while let Some(payload) = self.payloads.get_mut().pop() {
            if let Some(Payload::Copy(value)) = payload {
                drop_later(value);
            }
        }
    }

    #[inline]
    fn send(&mut self) {
        if !self.effects.is_empty() {
            self.journal.append(self.slot, &mut self.effects);
        }
    }
}

/// Receives a store's changes.
pub trait Journal<V>: Send + Sync {
    /// Clones a value for [`Effect::Put`]. It may panic: nothing has changed yet.
    fn copy(&self, value: &V) -> V;

    /// Takes out all that one writer did to a slot, under that slot's lock. It must not panic, wait
    /// for a partition's lock, or drop a value.
    fn append(&self, slot: Slot, effects: &mut Effects<V>);
}

impl<V> fmt::Debug for Effect<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Put(entry) => write!(f, "Put({entry:?})"),
            Self::Remove { key } => write!(f, "Remove({})", key.escape_ascii()),
            Self::Deadline { key, deadline } => {
                write!(f, "Deadline({}, {deadline:?})", key.escape_ascii())
            }
            Self::Edit { key, .. } => write!(f, "Edit({})", key.escape_ascii()),
            Self::Clear => f.write_str("Clear"),
        }
    }
}
