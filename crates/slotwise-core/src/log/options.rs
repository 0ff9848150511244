//! What an app says about its folder, and what it is told.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use super::disk::Disk;
use crate::{Error, Slot};

/// When a write reaches the disk. At every level, a write that has returned survives `kill -9`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// A power cut loses at most a second of writes.
    #[default]
    EverySecond,
    /// A write is on the disk before it returns. Threads that write together share a flush.
    EveryWrite,
    /// The operating system decides, which on Linux takes about half a minute.
    System,
}

/// How a cache or a cluster opens its folder.
#[derive(Clone, Default)]
#[must_use]
pub struct FolderOptions {
    pub(crate) durability: Durability,
    pub(crate) salvages: bool,
    pub(crate) discards_other_codec: bool,
    pub(crate) disk: Option<Arc<dyn Disk>>,
    pub(crate) is_manual: bool,
}

impl FolderOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses when a write reaches the disk.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Opens a damaged folder without what is damaged, which would otherwise be an error.
    ///
    /// A bad record may have been a removal, so all the slots of its file start empty. That is a
    /// sixteenth of the keys. The file is kept, with the ending `.damaged`. A value that cannot be
    /// decoded is left out alone.
    pub fn salvage(self) -> Self {
        Self { salvages: true, ..self }
    }

    /// Starts empty if another codec or app version wrote the folder, and deletes what it held.
    pub fn discard_other_codec(self) -> Self {
        Self { discards_other_codec: true, ..self }
    }

    /// Keeps the files on `disk`, for slotwise's own tests. It is not promised to apps.
    #[doc(hidden)]
    pub fn on_disk(self, disk: Arc<dyn Disk>) -> Self {
        Self { disk: Some(disk), ..self }
    }

    /// Starts no thread, for slotwise's own tests. It is not promised to apps.
    #[doc(hidden)]
    pub fn without_threads(self) -> Self {
        Self { is_manual: true, ..self }
    }
}

impl fmt::Debug for FolderOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FolderOptions")
            .field("durability", &self.durability)
            .field("salvage", &self.salvages)
            .field("discard_other_codec", &self.discards_other_codec)
            .finish()
    }
}

/// What was found when a folder was opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenReport {
    /// The entries that were restored.
    pub loaded: u64,
    /// Left out because their deadline had passed.
    pub expired: u64,
    /// Left out because the bound is smaller than it was.
    pub no_room: u64,
    /// Left out by [`FolderOptions::salvage`] because they could not be decoded.
    pub unreadable: u64,
    /// The bytes of writes that a crash cut off, which were dropped.
    pub torn_bytes: u64,
    /// Slots that start empty: the disk failed under them, or an option gave them up.
    pub lost_slots: Vec<RangeInclusive<Slot>>,
}

/// The state of a folder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FolderStatus {
    /// When a write reaches the disk.
    pub durability: Durability,
    /// Why writes are failing, if they are. They work again by themselves once the disk does.
    pub failure: Option<Error>,
    /// Why the last compaction failed, if it did. It is tried again, and the folder grows meanwhile.
    pub compaction_failure: Option<Error>,
    /// Whether a compaction is under way.
    pub is_compacting: bool,
    /// How many compactions have finished since the folder was opened. Each covers 1024 slots.
    pub compactions: u64,
    /// The length of the log.
    pub bytes: u64,
    /// What was found when the folder was opened.
    pub opened: OpenReport,
}
