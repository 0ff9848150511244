//! The whole cache, to a file and back.

use std::{io::Write, path::Path};

use slotwise_core::raw;

use super::Cache;
use crate::{Codec, LoadReport, Result, SaveReport, SnapshotOptions};

/// # Snapshots
impl<V, C: Codec<V>> Cache<V, C> {
    /// Writes a snapshot to `path`, replacing the file atomically and durably.
    ///
    /// The cache stays in use. Each slot is saved as it was at one moment, so no transaction is
    /// torn; its writers wait while it is encoded, but never for the disk.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io), or [`Codec`](crate::ErrorKind::Codec) with the key named.
    /// After an error, a panic or a crash, `path` still holds a whole snapshot if it did before.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<SaveReport> {
        self.save_with(path, SnapshotOptions::new())
    }

    /// [`save`](Self::save) of some slots, or with reports of progress.
    pub fn save_with(
        &self,
        path: impl AsRef<Path>,
        options: SnapshotOptions<'_>,
    ) -> Result<SaveReport> {
        raw::save_file(&self.store, &*self.codec, path.as_ref(), options)
    }

    /// Writes a snapshot to any output, which needs no buffering, and flushes it.
    pub fn save_to(&self, out: impl Write, options: SnapshotOptions<'_>) -> Result<SaveReport> {
        raw::save_snapshot(&self.store, &*self.codec, out, options)
    }
}

impl<V: Send + Sync, C: Codec<V>> Cache<V, C> {
    /// Verifies the whole snapshot at `path`, and then adds its entries.
    ///
    /// Live keys win: none is replaced or evicted. If the free room is too small, it goes to the
    /// hottest entries. A big file is loaded on several threads, which end before the call does.
    ///
    /// Entries keep their own deadlines, which have gone on running since the save. One that had
    /// none gets none, whatever this cache's [`time_to_live`](crate::CacheBuilder::time_to_live).
    ///
    /// If the file is cut or rewritten in place meanwhile, the call fails, perhaps with some entries
    /// added. Replacing it, as [`save`](Self::save) does, has no effect on the call.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if the file cannot be read,
    /// [`Corrupt`](crate::ErrorKind::Corrupt) if it is damaged or is no snapshot,
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if it is of a newer format, and
    /// [`Codec`](crate::ErrorKind::Codec) if it is of another codec, app version or type.
    /// Nothing has been applied.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<LoadReport> {
        self.load_with(path, SnapshotOptions::new())
    }

    /// [`load`](Self::load) of some slots, or with reports of progress.
    pub fn load_with(
        &self,
        path: impl AsRef<Path>,
        options: SnapshotOptions<'_>,
    ) -> Result<LoadReport> {
        // A load evicts nothing, so expired entries must not hold its room.
        self.maintain();
        raw::load_file(&self.store, &*self.codec, path.as_ref(), options)
    }

    /// [`load_with`](Self::load_with) for a snapshot that is already in memory.
    pub fn load_from(&self, snapshot: &[u8], options: SnapshotOptions<'_>) -> Result<LoadReport> {
        self.maintain();
        raw::load_snapshot(&self.store, &*self.codec, snapshot, options)
    }
}
