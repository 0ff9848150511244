//! Moving a slot key by key: as payloads to anywhere, or by value to a sibling store.

mod batch;
mod by_value;
mod export;
mod import;

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use batch::BatchId;
pub use batch::{Batch, BatchItem};
pub use by_value::KeyMover;
pub use export::{SlotExport, export_slot};
pub use import::import;

use crate::{
    KeyBuf, Slot,
    store::{SlotReader, Store},
    sync::Mutex,
    table::Entry,
};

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
        Self { exports, imports, origin: RandomState::new().hash_one(()), batches_sent }
    }
}

impl Migrations {
    fn next_batch_id(&self) -> BatchId {
        BatchId { origin: self.origin, number: self.batches_sent.fetch_add(1, Relaxed) + 1 }
    }
}

/// A place in a slot that is being emptied, so that a batch need not search all of a big one.
#[derive(Debug, Default)]
struct Walk {
    from: u32,
}

impl Walk {
    /// Offers entries to `take` until it refuses one, going round the slot at most once.
    fn offer<'a, V>(
        &mut self,
        slot: SlotReader<'a, V>,
        mut take: impl FnMut(&'a Entry<V>) -> bool,
    ) {
        let (mut has_offered, mut began_at_start) = (false, self.from == 0);
        loop {
            let page = slot.page(self.from, usize::MAX);
            has_offered |= !page.entries.is_empty();
            if !page.entries.into_iter().all(&mut take) {
                return;
            }
            self.from = page.next.unwrap_or(0);
            if page.next.is_none() && (has_offered || std::mem::replace(&mut began_at_start, true))
            {
                return;
            }
        }
    }
}

/// Reclaims what is left of a slot that has no live entry. False if it has one after all.
pub fn reclaim_expired<V>(store: &Store<V>, slot: Slot) -> bool {
    store.write_slot(slot, |slot| {
        let is_done = slot.reader().entries().next().is_none();
        if is_done && !slot.reader().is_empty() {
            slot.clear();
        }
        is_done
    })
}
