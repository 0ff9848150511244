//! Saving a keyspace to a snapshot, loading one into it, and keeping it in a folder.

mod atomic_file;
mod folder;
mod load;
mod save;
mod workers;

use std::fmt;

pub use atomic_file::AtomicFile;
pub use folder::{LoggedStores, open_folder, rewrite_slot, try_rewrite_slot};
pub use load::{LoadReport, load_file, load_snapshot};
pub use save::{SaveReport, save_file, save_snapshot};

use crate::Slot;

/// Which slots to save or load, and whom to tell how it is going. The default is all, and nobody.
#[derive(Default)]
#[must_use]
pub struct SnapshotOptions<'a> {
    /// Sorted, and each once.
    slots: Option<Vec<Slot>>,
    progress: Option<Box<dyn FnMut(SnapshotProgress) + 'a>>,
}

impl<'a> SnapshotOptions<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Saves or loads only these slots.
    pub fn slots(self, slots: impl IntoIterator<Item = Slot>) -> Self {
        let mut slots: Vec<_> = slots.into_iter().collect();
        slots.sort_unstable();
        slots.dedup();
        Self { slots: Some(slots), ..self }
    }

    /// Calls `report` now and then, and at the end, on the calling thread and with no lock held.
    pub fn on_progress(self, report: impl FnMut(SnapshotProgress) + 'a) -> Self {
        Self { progress: Some(Box::new(report)), ..self }
    }

    fn take_slots(&mut self) -> Vec<Slot> {
        self.slots.take().unwrap_or_else(|| Slot::all().collect())
    }

    fn report(&mut self, done: u64, total: u64) {
        if let Some(report) = &mut self.progress {
            report(SnapshotProgress { done, total });
        }
    }
}

impl fmt::Debug for SnapshotOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slots = self.slots.as_ref().map_or(Slot::COUNT, Vec::len);
        f.debug_struct("SnapshotOptions").field("slots", &slots).finish_non_exhaustive()
    }
}

/// How far a save or load has come, in steps that mean nothing but their ratio.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SnapshotProgress {
    /// The steps done. It never falls, and ends at `total`.
    pub done: u64,
    /// The steps in all.
    pub total: u64,
}

/// How many slots are saved or loaded between reports of progress.
const SLOTS_PER_STEP: usize = 64;
