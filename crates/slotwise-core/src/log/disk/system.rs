//! A folder of the operating system.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Seek, SeekFrom, Write},
    path::{self, Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use super::{Disk, DiskFile, LOCK, Window, lock, window};

/// A process that was killed a moment ago, or a cache that is being dropped, still has the lock.
const LOCK_ATTEMPTS: u32 = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(crate) struct SystemDisk {
    path: PathBuf,
    lock: Option<File>,
}

impl SystemDisk {
    /// A folder that is not locked yet, and so must only be listed.
    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path::absolute(path)?, lock: None })
    }

    /// Creates the folder, and those above it, if need be.
    pub fn create(&self) -> io::Result<()> {
        let missing = self.path.ancestors().take_while(|folder| !folder.exists()).count();
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path)?;
        self.path.ancestors().skip(1).take(missing).try_for_each(flush_folder)
    }

    /// Takes the folder's lock. False if someone else keeps it.
    pub fn lock(&mut self) -> io::Result<bool> {
        for _ in 0..LOCK_ATTEMPTS {
            self.lock = lock::try_lock(&self.path.join(LOCK), private())?;
            if self.lock.is_some() {
                break;
            }
            thread::sleep(LOCK_PAUSE);
        }
        Ok(self.lock.is_some())
    }
}

impl Disk for SystemDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: fs::DirEntry| {
            // Before the folder is locked, its owner may remove a file at any time.
            let len = entry.metadata().map_or(0, |metadata| metadata.len());
            (entry.file_name().to_string_lossy().into_owned(), len)
        };
        self.path.read_dir()?.map(|entry| entry.map(describe)).collect()
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path.join(name))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(private().open(self.path.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn flush(&self) -> io::Result<()> {
        flush_folder(&self.path)
    }
}

impl DiskFile for File {
    fn write_at(mut self: &Self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.seek(SeekFrom::Start(offset))?;
        self.write_all(bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn map(&self, offset: u64, len: usize) -> io::Result<Box<dyn Window>> {
        Ok(Box::new(window::map(self, offset, len)?))
    }

    fn flush(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Opens or creates a file that only its owner can read.
fn private() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

fn flush_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}
