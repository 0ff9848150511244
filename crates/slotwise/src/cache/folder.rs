//! The calls of a cache that was opened on a folder.

use super::Cache;
use crate::{FolderStatus, Result};

/// # The folder
///
/// These are for a cache from [`CacheBuilder::open`](crate::CacheBuilder::open).
impl<V, C> Cache<V, C> {
    /// Returns once every write so far is on the disk.
    ///
    /// Call it after a removal that must be known to last, since removals return no error.
    ///
    /// # Errors
    /// [`Io`](crate::ErrorKind::Io) if a change is missing from the log, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if the cache has no folder.
    #[doc(alias("flush", "fsync", "persist"))]
    pub fn sync(&self) -> Result<()> {
        self.store.config().sync()
    }

    /// Rewrites the folder now, so that it holds no value that has been replaced or removed.
    /// Writers go on meanwhile. A thread does the same by itself as the log grows.
    ///
    /// # Errors
    /// As for [`sync`](Self::sync).
    pub fn compact(&self) -> Result<()> {
        self.store.config().compact()
    }

    /// Whether the disk is failing, how long the log is, and what was found when it was opened.
    /// `None` if the cache has no folder.
    pub fn folder_status(&self) -> Option<FolderStatus> {
        self.store.config().folder_status()
    }
}
