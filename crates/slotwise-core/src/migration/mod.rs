//! Moving a slot key by key, as payloads, to another cache or a server.

mod batch;
mod export;
mod import;
mod walk;

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use batch::BatchId;
pub use batch::{Batch, BatchItem};
pub use export::{SlotExport, export_slot};
pub use import::import;
pub use walk::reclaim_expired;

use crate::{KeyBuf, Slot, sync::Mutex};

/// What a store remembers of moves, beyond the life of any one walk or batch.
pub(crate) struct Migrations {
    exports: Mutex<HashMap<Slot, ExportState>>,
    /// The last batch applied to each slot.
    imports: Mutex<HashMap<Slot, BatchId>>,
    /// Tells this store's batches from any other's.
    origin: u64,
    batches_sent: AtomicU64,
}

enum ExportState {
    Open,
    /// The walk was dropped while the target may have held outdated copies of these keys.
    Interrupted(Vec<KeyBuf>),
}

impl Default for Migrations {
    fn default() -> Self {
        let (exports, imports, batches_sent) = Default::default();
        Self { exports, imports, origin: crate::random::seed(), batches_sent }
    }
}

impl Migrations {
    fn next_batch_id(&self) -> BatchId {
        BatchId { origin: self.origin, number: self.batches_sent.fetch_add(1, Relaxed) + 1 }
    }
}
