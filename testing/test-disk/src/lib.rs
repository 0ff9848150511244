//! A file system in memory for tests. It fails when told to, and loses what was not flushed.

#![forbid(unsafe_code)]

mod media;

use std::{fmt, io, sync::Arc};

use media::{Media, Renaming};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use slotwise_core::{
    FolderOptions,
    raw::folder::{Disk, DiskFile, Window},
};

/// How an operation fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This operation alone.
    Once,
    /// This one and all later ones. Mapped memory can still be written.
    ForGood,
    /// The process dies here, so nothing more is written at all.
    Crash,
}

/// A flush that reports success and does nothing, which a test of the log must notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingFlush {
    /// Of any file.
    File,
    /// Of the folder.
    Folder,
}

/// A handle to one folder.
#[derive(Clone, Default)]
pub struct TestDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    media: Media,
    /// The fault, and how many operations succeed before it.
    plan: Option<(Fault, u32)>,
    struck: Option<Fault>,
    missing_flush: Option<MissingFlush>,
    /// Operations on a file count only if its name starts with one of these, or there are none.
    counted: &'static [&'static str],
}

impl TestDisk {
    /// Options for a folder on this disk, with no threads.
    pub fn options(&self) -> FolderOptions {
        FolderOptions::new().on_disk(Arc::new(self.clone())).without_threads()
    }

    /// Fails after this many more operations on the folder, or on files whose names start so.
    pub fn fail_after(&self, operations: u32, fault: Fault, counted: &'static [&'static str]) {
        let mut state = self.0.lock();
        (state.plan, state.counted) = (Some((fault, operations)), counted);
    }

    /// The fault, once it has struck.
    pub fn struck(&self) -> Option<Fault> {
        self.0.lock().struck
    }

    /// Makes the disk work again.
    pub fn mend(&self) {
        let mut state = self.0.lock();
        (state.plan, state.struck) = (None, None);
    }

    /// Leaves out one kind of flush from now on.
    pub fn leave_out(&self, flush: MissingFlush) {
        self.0.lock().missing_flush = Some(flush);
    }

    /// What the next process would find if this one were killed now.
    pub fn after_kill(&self) -> Self {
        Self(Arc::new(Mutex::new(State { media: self.0.lock().media.copy(), ..State::default() })))
    }

    /// What it might find if the power were cut now.
    pub fn after_power_cut(&self, seed: u64) -> Self {
        let next = self.after_kill();
        next.0.lock().media.cut_power(&mut fastrand::Rng::with_seed(seed));
        next
    }

    /// Counts an operation on the folder, or on the file with this name.
    fn operate(&self, name: Option<&str>) -> io::Result<MappedMutexGuard<'_, Media>> {
        let mut state = self.0.lock();
        let starts = |name: &str| state.counted.iter().any(|start| name.starts_with(start));
        let counts = state.counted.is_empty() || name.is_none_or(starts);
        let strikes = counts && matches!(state.plan, Some((_, 0)));
        match &mut state.plan {
            Some(_) if strikes => state.struck = state.plan.take().map(|(fault, _)| fault),
            Some((_, left)) if counts => *left -= 1,
            _ => {}
        }
        if strikes || state.struck.is_some_and(|fault| fault != Fault::Once) {
            return Err(io::Error::other("the test disk failed"));
        }
        Ok(MutexGuard::map(state, |state| &mut state.media))
    }

    fn flushes(&self, kind: MissingFlush) -> bool {
        self.0.lock().missing_flush != Some(kind)
    }

    fn change_name(&self, from: &str, to: Option<&str>) -> io::Result<()> {
        let mut media = self.operate(Some(from))?;
        let file = *media.names.get(from).ok_or(io::ErrorKind::NotFound)?;
        media.rename(Renaming { file, from: Some(from.into()), to: to.map(String::from) });
        Ok(())
    }
}

impl fmt::Debug for TestDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.lock().media.names.keys()).finish()
    }
}

impl Disk for TestDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let media = self.operate(None)?;
        let len = |file: usize| media.files[file].bytes.len() as u64;
        Ok(media.names.iter().map(|(name, &file)| (name.clone(), len(file))).collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let media = self.operate(Some(name))?;
        Ok(media.files[*media.names.get(name).ok_or(io::ErrorKind::NotFound)?].bytes.clone())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let mut media = self.operate(Some(name))?;
        if !media.names.contains_key(name) {
            let file = media.files.len();
            media.files.push(<_>::default());
            media.rename(Renaming { file, from: None, to: Some(name.into()) });
        }
        Ok(Arc::new(File { disk: self.clone(), name: name.into(), index: media.names[name] }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change_name(from, Some(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change_name(name, None)
    }

    fn flush(&self) -> io::Result<()> {
        let flushes = self.flushes(MissingFlush::Folder);
        let mut media = self.operate(None)?;
        if flushes {
            media.flush_names();
        }
        Ok(())
    }
}

#[derive(Clone)]
struct File {
    disk: TestDisk,
    name: String,
    index: usize,
}

impl File {
    fn operate(&self) -> io::Result<MappedMutexGuard<'_, media::Contents>> {
        Ok(MappedMutexGuard::map(self.disk.operate(Some(&self.name))?, |it| {
            &mut it.files[self.index]
        }))
    }
}

impl DiskFile for File {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.operate().map(|mut it| it.write(offset as usize, bytes))
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.operate().map(|mut it| it.truncate(len as usize))
    }

    fn map(&self, offset: u64, len: usize) -> io::Result<Box<dyn Window>> {
        let part = offset as usize..offset as usize + len;
        assert!(part.end <= self.operate()?.bytes.len(), "a map past the file's end is a SIGBUS");
        Ok(Box::new(Mapped { file: self.clone(), part }))
    }

    fn flush(&self) -> io::Result<()> {
        let flushes = self.disk.flushes(MissingFlush::File);
        let flushed = self.operate().map(|mut it| _ = flushes.then(|| it.flush(|| true)));
        // As Linux does: what failed to be written counts as clean, and no later flush retries it.
        if flushed.is_err() && self.disk.struck() == Some(Fault::Once) {
            self.disk.0.lock().media.files[self.index].flush(|| false);
        }
        flushed
    }
}

struct Mapped {
    file: File,
    part: std::ops::Range<usize>,
}

impl Window for Mapped {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.part.len());
        let mut state = self.file.disk.0.lock();
        if state.struck != Some(Fault::Crash) {
            state.media.files[self.file.index].write(self.part.start + offset, bytes);
        }
    }

    fn submit(&self) -> io::Result<()> {
        self.file.operate().map(drop)
    }
}
