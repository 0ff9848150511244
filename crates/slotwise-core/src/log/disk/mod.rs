//! What the log asks of a file system. Tests bring one that fails, and loses what was not flushed.

mod lock;
mod system;
mod window;

use std::{io, sync::Arc};

pub(crate) use system::SystemDisk;

/// One folder, which this process has to itself.
pub trait Disk: Send + Sync + 'static {
    /// The name and length of each file.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;

    /// A file's bytes.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;

    /// Opens a file to write, and creates it if there is none.
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;

    /// Renames a file, over any other.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Returns once the folder's names are on the disk.
    fn flush(&self) -> io::Result<()>;
}

/// An open file of a [`Disk`].
pub trait DiskFile: Send + Sync {
    /// Writes all of `bytes`. One thread at a time calls it.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Cuts the file.
    fn truncate(&self, len: u64) -> io::Result<()>;

    /// Maps a part that has been written.
    fn map(&self, offset: u64, len: usize) -> io::Result<Box<dyn Window>>;

    /// Returns once the file's bytes are on the disk, with those that its windows have submitted.
    fn flush(&self) -> io::Result<()>;
}

/// A mapped part of a file. What is written here outlives the process.
pub trait Window: Send {
    /// Copies `bytes` to this offset of the window.
    fn write(&mut self, offset: usize, bytes: &[u8]);

    /// Makes the file's next flush cover what was written so far. It does not wait.
    fn submit(&self) -> io::Result<()>;
}

/// Gives `name` the contents that `write` makes, whole or not at all. Flush the folder next.
pub(crate) fn replace(
    disk: &dyn Disk,
    name: &str,
    write: impl FnOnce(&dyn DiskFile) -> io::Result<()>,
) -> io::Result<Arc<dyn DiskFile>> {
    let temporary = format!("{name}{TEMPORARY}");
    let attempt = || {
        let file = disk.open(&temporary)?;
        file.truncate(0)?;
        write(&*file)?;
        file.flush()?;
        disk.rename(&temporary, name).map(|()| file)
    };
    attempt().inspect_err(|_| _ = disk.remove(&temporary))
}

/// The ending of a file that is not whole yet.
pub(crate) const TEMPORARY: &str = ".tmp";
/// The file whose lock stands for the folder's.
pub(crate) const LOCK: &str = "lock";
/// A file of zeros, which is deleted when its room is needed.
pub(crate) const SPARE: &str = "spare";
