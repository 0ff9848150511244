//! What can be asked of a node's folder, whatever the type of its values.

use slotwise_core::raw::StoreConfig;
use slotwise_core::{FolderStatus, Result};

#[cfg_attr(not(feature = "lua"), allow(dead_code, reason = "functions need Lua"))]
pub trait Folder {
    /// Fails while a change is missing from the log.
    fn check(&self) -> Result<()>;
    fn sync(&self) -> Result<()>;
    fn request_compaction(&self) -> Result<()>;
    fn status(&self) -> Option<FolderStatus>;
    fn read_functions(&self) -> Result<Option<Vec<u8>>>;
    fn write_functions(&self, bytes: &[u8]) -> Result<()>;
    /// Runs some commands, and only then waits for the disk if the level asks for that.
    fn with_one_flush(&self, run: &mut dyn FnMut());
}

impl<V> Folder for StoreConfig<V> {
    fn check(&self) -> Result<()> {
        self.check_log()
    }

    fn sync(&self) -> Result<()> {
        StoreConfig::sync(self)
    }

    fn request_compaction(&self) -> Result<()> {
        StoreConfig::request_compaction(self)
    }

    fn status(&self) -> Option<FolderStatus> {
        self.folder_status()
    }

    fn read_functions(&self) -> Result<Option<Vec<u8>>> {
        StoreConfig::read_functions(self)
    }

    fn write_functions(&self, bytes: &[u8]) -> Result<()> {
        StoreConfig::write_functions(self, bytes)
    }

    fn with_one_flush(&self, run: &mut dyn FnMut()) {
        let _flush = self.put_off_flush();
        run();
    }
}
