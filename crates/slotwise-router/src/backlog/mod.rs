//! The latest changes of one node, numbered by offset, which its replicas read.

mod recorder;

pub(crate) use recorder::{Copier, Record, Recorder};

use std::{
    collections::VecDeque,
    mem::MaybeUninit,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Acquire, Ordering::Release},
    },
};

use slotwise_core::raw::sync::Mutex;

/// How many past histories a backlog can vouch for.
const LINEAGE_KEPT: usize = 32;
/// The backlog is given up in about this many pieces.
const CHUNKS: u64 = 16;
const CLAIMED_AT_ONCE: usize = 64;

/// The history of a backlog that is new or derailed. Two such backlogs have nothing in common.
const NO_HISTORY: u64 = 0;

/// A point in a master's stream of changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BacklogPosition {
    /// Names one master's unbroken term, as Redis's replication id does.
    pub history: u64,
    /// How many changes came before, those of earlier terms included.
    pub offset: u64,
}

impl BacklogPosition {
    pub(crate) fn includes(self, other: Self) -> bool {
        self.history == other.history && self.offset >= other.offset
    }
}

/// Consecutive records. The changes of one lock hold are never parted.
#[derive(Debug)]
pub(crate) struct Chunk<T> {
    pub start: u64,
    pub records: Vec<T>,
    bytes: u64,
}

impl<T> Chunk<T> {
    fn starting_at(start: u64, capacity: usize) -> Self {
        Self { start, records: Vec::with_capacity(capacity), bytes: 0 }
    }

    fn end(&self) -> u64 {
        self.start + self.records.len() as u64
    }
}

/// Chunks that have left the backlog. Values must not be dropped under its lock.
pub(crate) type Spent<T> = Vec<Arc<Chunk<T>>>;

struct Chunks<T> {
    sealed: VecDeque<Arc<Chunk<T>>>,
    sealed_bytes: u64,
    /// How many records it may hold, as last asked.
    max_records: u64,
    open: Chunk<T>,
    overflow: Spent<T>,
    /// Where each earlier history ended, the oldest first.
    lineage: Vec<BacklogPosition>,
    /// A full sync needs everything from here on, whatever the limit.
    is_held: bool,
}

impl<T> Chunks<T> {
    fn start(&self) -> u64 {
        self.sealed.front().map_or(self.open.start, |chunk| chunk.start)
    }

    #[inline]
    fn is_over(&self, max_bytes: u64) -> bool {
        let records = self.open.end() - self.start();
        !self.is_held && (self.sealed_bytes > max_bytes || records > self.max_records)
    }

    fn seal(&mut self) {
        if !self.open.records.is_empty() {
            let next = Chunk::starting_at(self.open.end(), self.open.records.len());
            let chunk = std::mem::replace(&mut self.open, next);
            self.sealed_bytes += chunk.bytes;
            self.sealed.push_back(Arc::new(chunk));
        }
    }

    fn drop_while(&mut self, goes: impl Fn(&Self, &Chunk<T>) -> bool) -> Spent<T> {
        let mut spent = Vec::new();
        while self.sealed.front().is_some_and(|chunk| goes(self, chunk)) {
            spent.extend(self.sealed.pop_front().inspect(|it| self.sealed_bytes -= it.bytes));
        }
        spent
    }

    fn restart_at(&mut self, offset: u64) -> Spent<T> {
        self.seal();
        self.open = Chunk::starting_at(offset, 0);
        self.drop_while(|_, _| true)
    }
}

pub(crate) struct Backlog<T> {
    chunks: Mutex<Chunks<T>>,
    history: AtomicU64,
    offset: AtomicU64,
    has_overflow: AtomicBool,
    max_bytes: u64,
}

impl<T> Backlog<T> {
    pub fn new(max_bytes: u64) -> Self {
        let chunks = Chunks {
            sealed: VecDeque::new(),
            sealed_bytes: 0,
            max_records: 0,
            open: Chunk::starting_at(0, 0),
            overflow: Vec::new(),
            lineage: Vec::new(),
            is_held: false,
        };
        let (history, offset, has_overflow) = Default::default();
        Self { chunks: Mutex::new(chunks), history, offset, has_overflow, max_bytes }
    }

    #[inline]
    pub fn end(&self) -> BacklogPosition {
        BacklogPosition { history: self.history.load(Acquire), offset: self.offset.load(Acquire) }
    }

    /// Adds the records of one lock hold. If that passes either limit, the oldest ones overflow.
    ///
    /// Returns whether nothing else was waiting to be read, so that the reader may be asleep.
    #[inline]
    pub fn append(
        &self,
        add: impl FnOnce(&mut Vec<T>),
        bytes: u64,
        max_records: impl FnOnce() -> u64,
    ) -> bool {
        let mut chunks = self.chunks.lock();
        let is_first = chunks.open.records.is_empty();
        claim_ahead(&mut chunks.open.records);
        add(&mut chunks.open.records);
        chunks.open.bytes += bytes;
        self.offset.store(chunks.open.end(), Release);
        let is_full = chunks.open.bytes > self.max_bytes / CHUNKS
            || chunks.open.records.len() as u64 > chunks.max_records / CHUNKS;
        // A replica that reads often seals chunks before they are full.
        if is_full || chunks.is_over(self.max_bytes) {
            chunks.seal();
            chunks.max_records = max_records();
            let spent = chunks.drop_while(|it, _| it.is_over(self.max_bytes));
            self.has_overflow.fetch_or(!spent.is_empty(), Release);
            chunks.overflow.extend(spent);
        }
        is_first
    }

    /// Drops what has overflowed. A writer calls it once it holds no slot's lock.
    #[inline(always)]
    pub fn drop_overflow(&self) {
        if self.has_overflow.load(Acquire) {
            drop(self.take_overflow());
        }
    }

    #[cold]
    fn take_overflow(&self) -> Spent<T> {
        self.has_overflow.store(false, Release);
        std::mem::take(&mut self.chunks.lock().overflow)
    }

    /// The chunks that take a replica on from `from`, unless the backlog cannot.
    pub fn read(&self, from: BacklogPosition) -> Option<Vec<Arc<Chunk<T>>>> {
        let mut chunks = self.chunks.lock();
        self.continues(&chunks, from).then(|| {
            chunks.seal();
            chunks.sealed.iter().filter(|chunk| chunk.end() > from.offset).cloned().collect()
        })
    }

    /// Whether [`read`](Self::read) would give chunks.
    pub fn can_read(&self, from: BacklogPosition) -> bool {
        self.continues(&self.chunks.lock(), from)
    }

    fn continues(&self, chunks: &Chunks<T>, from: BacklogPosition) -> bool {
        let is_on_track = self.end().includes(from) || chunks.lineage.last() == Some(&from);
        is_on_track && from.offset >= chunks.start()
    }

    /// Whether a replica at `position` has fallen out of the backlog.
    pub fn has_dropped(&self, position: BacklogPosition) -> bool {
        self.end().includes(position) && position.offset < self.chunks.lock().start()
    }

    /// Drops what none of these replicas can still use.
    pub fn trim(&self, replicas: impl Iterator<Item = BacklogPosition>) {
        let mut chunks = self.chunks.lock();
        let (end, start, fork) = (self.end(), chunks.start(), chunks.lineage.last().copied());
        let readers = replicas.filter(|&at| end.includes(at) || fork == Some(at));
        let needed = readers.map(|at| at.offset).filter(|&offset| offset >= start).min();
        let spent = chunks.drop_while(|_, chunk| chunk.end() <= needed.unwrap_or(u64::MAX));
        drop(chunks);
        drop(spent);
    }

    /// Keeps everything until the guard is dropped.
    pub fn hold(&self) -> impl Drop {
        struct Held<'a, T>(&'a Backlog<T>);
        impl<T> Drop for Held<'_, T> {
            fn drop(&mut self) {
                self.0.chunks.lock().is_held = false;
            }
        }
        self.chunks.lock().is_held = true;
        Held(self)
    }

    /// Whether the data at this backlog's end includes a write that was made at `position`.
    pub fn has_passed(&self, position: BacklogPosition) -> bool {
        let includes = |end: &BacklogPosition| end.includes(position);
        includes(&self.end()) || self.chunks.lock().lineage.iter().any(includes)
    }

    /// Starts a new history from here, as a replica does that becomes a master.
    pub fn fork(&self, history: u64) {
        let mut chunks = self.chunks.lock();
        let surplus = (chunks.lineage.len() + 1).saturating_sub(LINEAGE_KEPT);
        chunks.lineage.drain(..surplus);
        chunks.lineage.extend(Some(self.end()).filter(|end| end.history != NO_HISTORY));
        self.history.store(history, Release);
    }

    /// Puts a replica's backlog on no master's track, until it is restarted.
    pub fn invalidate(&self) {
        self.history.store(NO_HISTORY, Release);
    }

    /// Empties the backlog and puts its end at `end`, with the ancestry of `master` if there is one.
    pub fn restart(&self, end: BacklogPosition, master: Option<&Self>) -> Spent<T> {
        let lineage = master.map(|it| it.chunks.lock().lineage.clone()).unwrap_or_default();
        let mut chunks = self.chunks.lock();
        chunks.lineage = lineage;
        self.history.store(end.history, Release);
        self.offset.store(end.offset, Release);
        chunks.restart_at(end.offset)
    }
}

/// A backlog's memory was last read on the replica's core, and releasing the lock waits until a write
/// has won it back. Writing to many lines at once makes those waits overlap.
#[inline(always)]
fn claim_ahead<T>(records: &mut Vec<T>) {
    if records.len().is_multiple_of(CLAIMED_AT_ONCE) {
        let spare = records.spare_capacity_mut().iter_mut();
        spare.take(CLAIMED_AT_ONCE).for_each(|record| *record = MaybeUninit::zeroed());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(backlog: &Backlog<u64>, history: u64, offset: u64) -> Option<Vec<u64>> {
        let chunks = backlog.read(BacklogPosition { history, offset })?;
        let records = chunks.iter().flat_map(|chunk| chunk.records.clone());
        Some(records.filter(|&record| record >= offset).collect())
    }

    fn log_of(records: u64, max_bytes: u64) -> Backlog<u64> {
        let backlog = Backlog::new(max_bytes);
        backlog.fork(1);
        (0..records).for_each(|record| _ = backlog.append(|it| it.push(record), 1, || u64::MAX));
        backlog
    }

    #[test]
    fn the_backlog_is_bounded_unless_it_is_held() {
        let backlog = log_of(1000, 100);
        assert_eq!(read(&backlog, 1, 910), Some((910..1000).collect()));
        assert_eq!(read(&backlog, 1, 880), None);
        let _held = backlog.hold();
        (1000..2000).for_each(|record| _ = backlog.append(|it| it.push(record), 1, || u64::MAX));
        assert_eq!(read(&backlog, 1, 1000).map(|records| records.len()), Some(1000));
    }

    #[test]
    fn the_backlog_is_bounded_though_a_replica_reads_each_record_at_once() {
        for (max_bytes, max_records) in [(100, u64::MAX), (u64::MAX, 100)] {
            let backlog = log_of(0, max_bytes);
            for record in 0..1000 {
                backlog.append(|it| it.push(record), 1, || max_records);
                assert_eq!(read(&backlog, 1, record), Some(vec![record]));
            }
            assert!(read(&backlog, 1, 910).is_some() && read(&backlog, 1, 880).is_none());
        }
    }

    #[test]
    fn only_a_replica_that_stands_at_the_fork_can_follow_it() {
        let backlog = log_of(3, 100);
        assert!(backlog.read(BacklogPosition::default()).is_none(), "a new replica has no history");
        backlog.fork(7);
        backlog.append(|it| it.push(3), 1, || u64::MAX);
        assert_eq!(read(&backlog, 1, 3), Some(vec![3]));
        assert_eq!(read(&backlog, 1, 4), None);
        assert!(backlog.has_passed(BacklogPosition { history: 1, offset: 2 }));
        assert!(!backlog.has_passed(BacklogPosition { history: 1, offset: 4 }));
    }

    #[test]
    fn trimming_spares_the_slowest_replica() {
        let backlog = log_of(100, 160);
        backlog.trim(
            [(1, 50), (1, 90), (9, 0)]
                .map(|(history, offset)| BacklogPosition { history, offset })
                .into_iter(),
        );
        assert!(read(&backlog, 1, 50).is_some() && read(&backlog, 1, 30).is_none());
    }
}
