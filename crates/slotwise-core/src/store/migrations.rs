//! What a store remembers of moves, beyond the life of any one walk or batch.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{KeyBuf, Slot, sync::Mutex};

pub(crate) struct Migrations {
    pub(crate) exports: Mutex<HashMap<Slot, ExportState>>,
    /// The last batch applied to each slot.
    pub(crate) imports: Mutex<HashMap<Slot, BatchId>>,
    /// Tells this store's batches from any other's.
    origin: u64,
    batches_sent: AtomicU64,
}

pub(crate) enum ExportState {
    Open,
    /// The walk was dropped while the target may have held outdated copies of these keys.
    Interrupted(Vec<KeyBuf>),
}

/// A store numbers its batches in the order it makes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BatchId {
    pub(crate) origin: u64,
    pub(crate) number: u64,
}

impl Default for Migrations {
    fn default() -> Self {
        let (exports, imports, batches_sent) = Default::default();
        Self { exports, imports, origin: crate::random::seed(), batches_sent }
    }
}

impl Migrations {
    pub(crate) fn next_batch_id(&self) -> BatchId {
        BatchId { origin: self.origin, number: self.batches_sent.fetch_add(1, Relaxed) + 1 }
    }
}
