//! The feed of resolved effects that replicas follow, and its other end.

use std::{
    cell::RefCell,
    fmt,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use smallvec::SmallVec;

use super::{SlotReader, SlotWriter, Store};
use crate::{Cause, Slot, table::Entry, time::Timestamp};

/// A change to a value that gives the same result on every copy of it.
pub trait Edit<V>: Send + Sync {
    /// Makes the change.
    fn apply(&self, value: &mut V);

    /// The memory that this edit holds, with its own size.
    fn heap_bytes(&self) -> usize;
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

/// What a writer has for the journal.
pub(super) struct Pending<V> {
    pub(super) effects: Effects<V>,
    /// The clones of [prepared](SlotWriter::prepare) values. Held here, one that is never put is
    /// still dropped after the lock.
    copies: RefCell<SmallVec<[Option<V>; 1]>>,
}

impl<V> Pending<V> {
    #[inline]
    pub(super) fn new() -> Self {
        Self { effects: Effects::new(), copies: RefCell::default() }
    }

    /// Keeps a clone, and returns its place.
    #[inline]
    pub(super) fn keep(&self, copy: V) -> usize {
        let mut copies = self.copies.borrow_mut();
        copies.push(Some(copy));
        copies.len() - 1
    }

    #[inline]
    pub(super) fn take(&mut self, place: usize) -> Option<V> {
        let copies = self.copies.get_mut();
        if place + 1 == copies.len() { copies.pop()? } else { copies.get_mut(place)?.take() }
    }
}

/// Receives a store's changes.
pub trait Journal<V>: Send + Sync {
    /// Clones a value for [`Effect::Put`]. It may panic: nothing has changed yet.
    fn copy(&self, value: &V) -> V;

    /// Takes all that one writer did, under the slot's lock. It must not panic, wait for a slot's
    /// lock, or drop a value.
    fn append(&self, slot: Slot, effects: &mut Effects<V>);
}

impl<V> Store<V> {
    /// Starts feeding the journal, which `journal` makes the first time. Writers that already hold
    /// a lock are not in it, so a copy of each slot made afterwards misses nothing.
    pub fn start_journal(&self, journal: impl FnOnce() -> Box<dyn Journal<V>>) {
        self.journal.get_or_init(journal);
        self.is_journaling.store(true, SeqCst);
    }

    /// Stops feeding the journal.
    pub fn stop_journal(&self) {
        self.is_journaling.store(false, SeqCst);
    }

    /// Whether the journal is being fed.
    #[inline]
    pub fn is_journaling(&self) -> bool {
        self.is_journaling.load(SeqCst)
    }

    /// A follower ignores its bounds, reclaims nothing and writes [quietly](SlotWriter::quietly).
    /// When it stops following, [`enforce_bounds`](Self::enforce_bounds) once no lock is held.
    pub fn set_follower(&self, is_follower: bool) {
        self.is_follower.store(is_follower, SeqCst);
    }

    /// Whether this store only follows another.
    #[inline]
    pub fn is_follower(&self) -> bool {
        self.is_follower.load(SeqCst)
    }
}

impl<V> SlotReader<'_, V> {
    /// This slot with nothing hidden. A follower holds an expired entry until it is told to drop it.
    #[must_use]
    pub fn including_expired(self) -> Self {
        Self { now: Some(Timestamp::from_bits(0)), ..self }
    }
}

impl<V> SlotWriter<'_, V> {
    /// The journal's clone of a value, if it is being fed.
    #[inline(always)]
    pub(super) fn copy(&self, value: &V) -> Option<V> {
        self.pending.as_ref().and_then(|_| Some(self.store.journal.get()?.copy(value)))
    }

    /// Adds to this writer's batch for the journal, if there is one.
    #[inline(always)]
    pub(super) fn record(&mut self, effect: impl FnOnce() -> Effect<V>) {
        if let Some(pending) = &mut *self.pending {
            pending.effects.push(effect());
        }
    }

    #[inline(never)]
    pub(super) fn feed_journal(&mut self) {
        let Some(Pending { effects, copies }) = &mut *self.pending else { return };
        if let Some(journal) = self.store.journal.get().filter(|_| !effects.is_empty()) {
            journal.append(self.slot, effects);
        }
        while let Some(unused) = copies.get_mut().pop() {
            unused.into_iter().for_each(|copy| self.ledger.drop_later(copy));
        }
        *self.pending = None;
    }

    /// Repeats another store's effect, whether or not the entry has expired by now.
    pub fn apply(&mut self, effect: Effect<V>) {
        let config = self.config();
        match effect {
            Effect::Put(entry) => self.put_entry(entry),
            Effect::Remove { key } => {
                if let Some(entry) = self.detach(config.key(&key), Cause::Removed) {
                    self.depart(&key, entry.value, Cause::Removed);
                }
            }
            Effect::Deadline { key, deadline } => {
                self.overwrite_deadline(config.key(&key), deadline);
            }
            Effect::Edit { key, edit, heap_bytes } => {
                let hashed = config.key(&key);
                if let Some(entry) = self.find_mut(hashed) {
                    edit.apply(&mut entry.value);
                    if let Some(idle) = config.options.time_to_idle {
                        entry.extend_idle(config.time.after(idle));
                    }
                    self.reweigh(hashed, heap_bytes);
                    self.record(|| Effect::Edit { key, edit, heap_bytes });
                }
            }
            Effect::Clear => self.clear(),
        }
    }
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
