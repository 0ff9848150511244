//! The log that lets a store survive its process: files in a folder, one chain for each range of slots.
//!
//! A writer appends its changes under its slot's lock, so a slot's records are in order. No lock or
//! counter is shared by all writers. `docs/formats.md` specifies the files.

mod chain;
mod compaction;
pub(crate) mod disk;
mod file;
mod folder;
mod options;
mod range;
mod replay;
mod threads;

use std::{
    cell::Cell,
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

pub(crate) use chain::Chain;
pub(crate) use compaction::{Compactor, Source};
use crossbeam_utils::CachePadded;
use disk::Disk;
pub use folder::{LockedFolder, is_folder};
pub(crate) use folder::{Plan, RangeStart};
pub use options::{Durability, FolderOptions, FolderStatus, OpenReport};
use range::Range;
pub use replay::Replayed;
use threads::Signal;
pub(crate) use threads::Threads;

use crate::{
    CodecId, Error, ErrorKind, Result,
    format::log::{RANGES, RecordBuffer},
};

/// How long a write is held up while the compaction of its range is late.
const PAUSE: Duration = Duration::from_millis(1);

thread_local! {
    /// The address of the log whose flush this thread has put off, and what it owes that log.
    static PUT_OFF: Cell<(usize, PendingFlush)> = const { Cell::new((0, PendingFlush::NOTHING)) };
}

/// The open files of a folder.
pub(crate) struct Log {
    ranges: Box<[CachePadded<Range>; RANGES]>,
    failures: Arc<AtomicU32>,
    durability: Durability,
    codec: CodecId<'static>,
    opened: OpenReport,
    compactor_signal: Signal,
    /// Declared last, since it holds the folder's lock.
    disk: Arc<dyn Disk>,
}

/// What a writer must wait for once it holds no lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PendingFlush {
    /// A bit for each range to flush.
    flushes: u16,
    must_pause: bool,
}

impl PendingFlush {
    pub const NOTHING: Self = Self { flushes: 0, must_pause: false };

    pub fn and(self, other: Self) -> Self {
        Self {
            flushes: self.flushes | other.flushes,
            must_pause: self.must_pause | other.must_pause,
        }
    }
}

impl Log {
    /// Fails while a change is missing from the log.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.failures.load(Relaxed) == 0 { Ok(()) } else { self.find_failure() }
    }

    #[cold]
    fn find_failure(&self) -> Result<()> {
        self.ranges.iter().find_map(|range| range.summary().failure).map_or(Ok(()), Err)
    }

    /// Fails unless a range can take a write of this length.
    #[inline]
    pub fn reserve_space(&self, range: usize, bytes: usize) -> Result<()> {
        self.check()?;
        if self.has_room(range, bytes) { Ok(()) } else { self.ranges[range].reserve(bytes) }
    }

    #[inline]
    pub fn has_room(&self, range: usize, bytes: usize) -> bool {
        self.ranges[range].has_room(bytes)
    }

    /// Appends changes that have been made, and empties `record`.
    #[inline]
    pub fn append(&self, range: usize, record: &mut RecordBuffer) -> PendingFlush {
        let appended = self.ranges[range].append(record.framed());
        record.clear();
        if appended.must_wake_compactor {
            self.compactor_signal.wake();
        }
        let must_flush = match self.durability {
            Durability::EverySecond => appended.is_flush_late,
            durability => durability == Durability::EveryWrite,
        };
        PendingFlush {
            flushes: u16::from(must_flush) << range,
            must_pause: appended.is_compaction_late,
        }
    }

    /// Appends a compaction's copies of entries, and empties `record`.
    pub fn append_copies(&self, range: usize, record: &mut RecordBuffer) -> Result<()> {
        let appended = self.ranges[range].append_copies(record.framed());
        record.clear();
        appended
    }

    /// What a removal that found nothing waits for. Another's removal may not be on the disk yet.
    pub fn flush_for_absence(&self, range: usize) -> PendingFlush {
        let flushes = u16::from(self.durability == Durability::EveryWrite) << range;
        PendingFlush { flushes, must_pause: false }
    }

    /// Gives up on a range's files, because a change to it could not be encoded.
    #[cold]
    pub fn break_off(&self, range: usize, cause: Error) {
        self.ranges[range].break_off(io::Error::other(cause));
        self.compactor_signal.wake();
    }

    /// Waits for the flush, unless this thread has put that off.
    pub fn wait_for(&self, pending: PendingFlush) {
        match PUT_OFF.get() {
            (log, earlier) if log == self.address() => PUT_OFF.set((log, earlier.and(pending))),
            _ => {
                let is_pending = |range: &usize| pending.flushes >> range & 1 == 1;
                (0..RANGES).filter(is_pending).for_each(|range| self.ranges[range].flush());
                if pending.must_pause {
                    thread::sleep(PAUSE);
                }
            }
        }
    }

    /// Lets this thread's writes wait only once, when the guard is dropped. With `covers_absences`,
    /// it then waits in every range as a removal does that found nothing.
    pub fn put_off_waits(&self, covers_absences: bool) -> impl Drop {
        struct Guard<'a>(&'a Log, (usize, PendingFlush));
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.wait_for(PUT_OFF.replace(self.1).1);
            }
        }
        let absences = (0..RANGES).filter(|_| covers_absences).map(|it| self.flush_for_absence(it));
        Guard(
            self,
            PUT_OFF
                .replace((self.address(), absences.fold(PendingFlush::NOTHING, PendingFlush::and))),
        )
    }

    /// Returns once all that has been appended is on the disk.
    pub fn sync(&self) -> Result<()> {
        for range in self.ranges.iter() {
            range.flush();
            range.note_flushed(false);
        }
        self.check()
    }

    /// [`sync`](Self::sync) for the last time, so that the next reader expects no torn tail.
    pub fn close(&self) {
        for range in self.ranges.iter() {
            range.flush();
            range.note_flushed(true);
            range.flush();
        }
    }

    /// Replaces a small file of the folder, whole and durably.
    pub fn replace_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let replaced = disk::replace(&*self.disk, name, |file| file.write_at(0, bytes));
        replaced.and_then(|_| self.disk.flush()).map_err(|cause| {
            Error::with_source(
                ErrorKind::Io,
                format!("cannot write the file {name}: {cause}"),
                cause,
            )
        })
    }

    pub fn read_file(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.disk.read(name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).map_err(|cause| Error::from(cause).within(name)),
        }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}
