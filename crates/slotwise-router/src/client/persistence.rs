use std::{io::Write, path::Path};

use slotwise_core::{
    Codec, FolderStatus, Key, LoadReport, RestoreOptions, Result, SaveReport, SnapshotOptions,
    raw::{self, ops, snapshot::Input},
};

use super::{Client, Intent};

/// # Dumps and snapshots
///
/// A snapshot knows nothing of shards. It loads into a cluster of any size, or into a plain cache.
impl<V: Send + Sync + 'static, C: Codec<V>> Client<V, C> {
    /// A key's value as a Redis DUMP payload.
    pub fn dump(&self, key: impl Key) -> Result<Option<Vec<u8>>> {
        ops::dump(self, &*self.codec, key)
    }

    /// Stores the value of a payload under a new key.
    pub fn restore(&self, key: impl Key, payload: &[u8]) -> Result<()> {
        self.restore_with(key, payload, RestoreOptions::new())
    }

    /// [`restore`](Self::restore), with a lifetime, a deadline, or leave to replace the key.
    pub fn restore_with(
        &self,
        key: impl Key,
        payload: &[u8],
        options: RestoreOptions,
    ) -> Result<()> {
        self.retrying(Intent::Any, |call| ops::restore(call, &*self.codec, &key, payload, options))
    }

    /// Writes a snapshot to `path`, atomically. Each slot is saved as it was at one moment, even
    /// if it is moving.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<SaveReport> {
        self.save_with(path, SnapshotOptions::new())
    }

    /// [`save`](Self::save) of some slots, or with reports of progress.
    pub fn save_with(
        &self,
        path: impl AsRef<Path>,
        options: SnapshotOptions<'_>,
    ) -> Result<SaveReport> {
        self.over_all_slots(|call| raw::save_file(call, &*self.codec, path.as_ref(), options))
    }

    /// Writes a snapshot to any output, and flushes it.
    pub fn save_to(&self, out: impl Write, options: SnapshotOptions<'_>) -> Result<SaveReport> {
        self.over_all_slots(|call| raw::save_snapshot(call, &*self.codec, out, options))
    }

    /// Verifies the whole snapshot at `path`, and then adds its entries. Live keys win, and each
    /// shard takes the hottest entries that it has room for.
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
        self.maintain()?;
        self.over_all_slots(|call| raw::load_file(call, &*self.codec, path.as_ref(), options))
    }

    /// [`load_with`](Self::load_with) for a snapshot that is already in memory.
    pub fn load_from(&self, snapshot: &[u8], options: SnapshotOptions<'_>) -> Result<LoadReport> {
        self.load_input(snapshot.into(), options)
    }

    /// [`load_from`](Self::load_from) for the other slotwise crates. It is not promised to apps.
    #[doc(hidden)]
    pub fn load_input(&self, input: Input<'_>, options: SnapshotOptions<'_>) -> Result<LoadReport> {
        self.maintain()?;
        self.over_all_slots(|call| raw::load_snapshot(call, &*self.codec, input, options))
    }
}

impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// [`Cluster::sync`](crate::Cluster::sync): returns once every write so far is in the folder.
    pub fn sync(&self) -> Result<()> {
        self.cluster.sync()
    }

    /// [`Cluster::folder_status`](crate::Cluster::folder_status).
    pub fn folder_status(&self) -> Option<FolderStatus> {
        self.cluster.config.folder_status()
    }
}
