//! The files of one range of slots: appending to them, flushing them, and what a failure means.

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::file::{HEADROOM, LogFile};
use crate::{
    Error, ErrorKind, Result,
    format::log::{FileName, Operation, RecordBuffer, State},
    time::Timestamp,
};

/// If the disk is this far behind, writers wait for it.
const LONGEST_UNFLUSHED: Duration = Duration::from_secs(1);

pub(super) struct Range {
    tail: Mutex<Tail>,
    /// The reserved room, for a look that takes no lock.
    room: AtomicU64,
    flushing: Mutex<Flushing>,
    flush_ended: Condvar,
    /// How many of the log's ranges have failed.
    failures: Arc<AtomicU32>,
}

struct Tail {
    file: LogFile,
    /// The generations before it, which are kept until a compaction has finished.
    earlier: Vec<LogFile>,
    /// Counts the changes to these files, so that a flush can say how far it has come.
    version: u64,
    /// The oldest change that is not on the disk was made no earlier than this.
    unflushed_since: Option<Timestamp>,
    /// Set when a change was lost. Further ones are dropped until the next generation begins.
    is_broken: bool,
    /// Why it broke. It stays until a compaction has made up for that.
    failure: Option<Error>,
    /// Why the file could not grow, the last time that it had to.
    refusal: Option<Error>,
    limits: Limits,
}

/// The lengths of the newest file at which a compaction is due, and at which it is so late that
/// writers are slowed down.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub due: u64,
    pub late: u64,
}

impl Limits {
    pub const NONE: Self = Self { due: u64::MAX, late: u64::MAX };
}

#[derive(Default)]
struct Flushing {
    version: u64,
    is_running: bool,
}

/// What an append asks of its writer.
#[derive(Clone, Copy, Default)]
pub(super) struct Appended {
    pub must_wake_compactor: bool,
    pub is_compaction_late: bool,
    pub is_flush_late: bool,
}

/// A range as the compactor and the status see it.
pub(super) struct Summary {
    pub name: FileName,
    pub bytes: u64,
    pub has_earlier: bool,
    pub is_broken: bool,
    pub failure: Option<Error>,
    pub refusal: Option<Error>,
}

impl Range {
    pub fn new(earlier: Vec<LogFile>, file: LogFile, failures: Arc<AtomicU32>) -> Self {
        let room = AtomicU64::new(file.room());
        let tail = Mutex::new(Tail {
            file,
            earlier,
            version: 0,
            unflushed_since: None,
            is_broken: false,
            failure: None,
            refusal: None,
            limits: Limits::NONE,
        });
        Self { tail, room, flushing: Mutex::default(), flush_ended: Condvar::new(), failures }
    }

    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.room.load(Relaxed) >= bytes as u64 + HEADROOM
    }

    /// Makes room for a write that can still be refused. Other writers may take it first.
    #[cold]
    pub fn reserve(&self, bytes: usize) -> Result<()> {
        let mut tail = self.tail.lock();
        let reserved = tail.reserve_sparing_headroom(bytes);
        self.room.store(tail.file.room(), Relaxed);
        reserved
    }

    /// Appends changes that have been made. If that fails, the range breaks.
    #[inline]
    pub fn append(&self, record: &[u8]) -> Appended {
        let now = Timestamp::recently();
        let mut tail = self.tail.lock();
        if tail.is_broken {
            return Appended::default();
        }
        if let Err(cause) = tail.file.reserve(record.len() as u64) {
            self.break_locked(&mut tail, cause);
            return Appended { must_wake_compactor: true, ..Appended::default() };
        }
        self.push(&mut tail, record);
        let since = *tail.unflushed_since.get_or_insert(now);
        let must_wake_compactor = tail.file.end > tail.limits.due;
        if must_wake_compactor {
            tail.limits.due = u64::MAX;
        }
        Appended {
            must_wake_compactor,
            is_compaction_late: tail.file.end > tail.limits.late,
            is_flush_late: since.saturating_add(LONGEST_UNFLUSHED) < now,
        }
    }

    /// Appends a compaction's copies of entries, which can wait if there is no room.
    pub fn append_copies(&self, record: &[u8]) -> Result<()> {
        let mut tail = self.tail.lock();
        tail.check()?;
        tail.reserve_sparing_headroom(record.len())?;
        self.push(&mut tail, record);
        Ok(())
    }

    #[inline]
    fn push(&self, tail: &mut Tail, record: &[u8]) {
        tail.file.append(record);
        tail.version += 1;
        self.room.store(tail.file.room(), Relaxed);
    }

    /// Returns once all that was appended is on the disk, or the range has broken.
    pub fn flush(&self) {
        let wanted = self.tail.lock().version;
        let mut flushing = self.flushing.lock();
        while flushing.version < wanted {
            if mem::replace(&mut flushing.is_running, true) {
                self.flush_ended.wait(&mut flushing);
                continue;
            }
            let version = MutexGuard::unlocked(&mut flushing, || self.flush_files());
            *flushing = Flushing { version, is_running: false };
            self.flush_ended.notify_all();
        }
    }

    /// Flushes the oldest file first, and returns the version that this covers.
    fn flush_files(&self) -> u64 {
        let (started, tail) = (Timestamp::recently(), self.tail.lock());
        let unflushed =
            || tail.earlier.iter().filter(|file| file.flushed < file.end).chain([&tail.file]);
        let submitted = unflushed().try_for_each(LogFile::submit);
        let files = Vec::from_iter(unflushed().map(|it| (it.name, it.end, Arc::clone(&it.file))));
        let version = tail.version;
        drop(tail);
        let flushed = submitted.and_then(|()| files.iter().try_for_each(|file| file.2.flush()));

        let mut tail = self.tail.lock();
        if let Err(cause) = flushed {
            // The system may have thrown the pages away, so no later flush proves anything.
            self.break_locked(&mut tail, cause);
            let (submitted, file) = (tail.file.submit(), Arc::clone(&tail.file.file));
            drop(tail);
            _ = submitted.and_then(|()| file.flush());
            return version;
        }
        for file in tail.files() {
            files.iter().filter(|it| it.0 == file.name).for_each(|it| file.flushed = it.1);
        }
        tail.unflushed_since = (tail.version != version).then_some(started);
        version
    }

    /// Writes in the headers how much is on the disk. With `is_urgent`, the next flush covers that.
    pub fn note_flushed(&self, is_urgent: bool) {
        let mut tail = self.tail.lock();
        let noted = tail.files().fold(false, |noted, file| file.note_flushed() | noted);
        tail.version += u64::from(noted && is_urgent);
    }

    /// Gives up on the files, because a change is missing from them.
    pub fn break_off(&self, cause: io::Error) {
        self.break_locked(&mut self.tail.lock(), cause);
    }

    #[cold]
    fn break_locked(&self, tail: &mut Tail, cause: io::Error) {
        tail.file.set_state(State::Incomplete);
        (tail.is_broken, tail.version) = (true, tail.version + 1);
        if tail.failure.replace(cannot_write(tail.file.name, cause)).is_none() {
            self.failures.fetch_add(1, Relaxed);
        }
    }

    /// Ends the newest file, and goes on in `next`, whose name must be on the disk.
    pub fn begin_generation(&self, mut next: LogFile) -> Result<()> {
        let mut tail = self.tail.lock();
        if tail.failure.is_some() {
            next.set_state(State::Incomplete);
        } else {
            let mut seal = RecordBuffer::default();
            seal.push(Operation::Seal);
            let name = tail.file.name;
            tail.file.reserve(seal.len() as u64).map_err(|cause| cannot_write(name, cause))?;
            tail.file.append(seal.framed());
        }
        self.room.store(next.room(), Relaxed);
        let ended = mem::replace(&mut tail.file, next);
        tail.earlier.push(ended);
        (tail.is_broken, tail.refusal, tail.version) = (false, None, tail.version + 1);
        Ok(())
    }

    /// Says on the disk that the newest file holds every entry, and hands over those before it.
    pub fn finish_generation(&self) -> Result<Vec<LogFile>> {
        self.flush();
        let mut tail = self.tail.lock();
        tail.check()?;
        tail.file.set_state(State::Whole);
        tail.file.note_flushed();
        tail.version += 1;
        drop(tail);
        self.flush();
        let mut tail = self.tail.lock();
        tail.check()?;
        if tail.failure.take().is_some() {
            self.failures.fetch_sub(1, Relaxed);
        }
        tail.refusal = None;
        Ok(mem::take(&mut tail.earlier))
    }

    /// Hands over the earlier files of a range that has failed, since no reader will trust them.
    pub fn abandon_earlier(&self) -> Result<Vec<LogFile>> {
        // Their failures must not keep the newest file's mark from the disk.
        self.tail.lock().earlier.iter_mut().for_each(|file| file.flushed = file.end);
        self.flush();
        let mut tail = self.tail.lock();
        tail.check().map(|()| mem::take(&mut tail.earlier))
    }

    pub fn set_limits(&self, limits: Limits) {
        self.tail.lock().limits = limits;
    }

    pub fn summary(&self) -> Summary {
        let mut tail = self.tail.lock();
        Summary {
            name: tail.file.name,
            bytes: tail.files().map(|file| file.end).sum(),
            has_earlier: !tail.earlier.is_empty(),
            is_broken: tail.is_broken,
            failure: tail.failure.clone(),
            refusal: tail.refusal.clone(),
        }
    }
}

impl Tail {
    fn files(&mut self) -> impl Iterator<Item = &mut LogFile> {
        self.earlier.iter_mut().chain([&mut self.file])
    }

    fn check(&self) -> Result<()> {
        self.failure.as_ref().filter(|_| self.is_broken).cloned().map_or(Ok(()), Err)
    }

    fn reserve_sparing_headroom(&mut self, bytes: usize) -> Result<()> {
        let reserved = self.file.reserve(bytes as u64 + HEADROOM);
        self.refusal = reserved.err().map(|cause| cannot_write(self.file.name, cause));
        self.refusal.clone().map_or(Ok(()), Err)
    }
}

pub(super) fn cannot_write(name: FileName, cause: io::Error) -> Error {
    Error::with_source(ErrorKind::Io, format!("cannot write the log's file {name}: {cause}"), cause)
}

#[cfg(all(test, not(miri), not(shuttle)))]
mod tests {
    use super::{super::disk::SystemDisk, *};
    use crate::codec::CodecId;

    #[test]
    fn a_writer_must_flush_once_a_record_has_waited_for_a_second() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, name) = (SystemDisk::at(folder.path()).unwrap(), FileName::parse("00-1.log"));
        let file = LogFile::create(&disk, name.unwrap(), State::Whole, CodecId::new("test", 0));
        let range = Range::new(Vec::new(), file.unwrap(), Arc::default());
        let is_late = || range.append(b"record").is_flush_late;
        assert!(!is_late() && range.tail.lock().unflushed_since.is_some());

        range.tail.lock().unflushed_since = Some(Timestamp::MIN);
        assert!(is_late() && is_late());
        range.flush();
        assert!(!is_late());
    }
}
