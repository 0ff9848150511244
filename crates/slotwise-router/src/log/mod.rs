//! One node's replication log: a bounded backlog of changes, numbered by offset.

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

/// How many past histories a log can vouch for.
const LINEAGE_KEPT: usize = 32;
/// The backlog is given up in about this many pieces.
const CHUNKS: u64 = 16;
const CLAIMED_AT_ONCE: usize = 64;

/// The history of a log that is new or derailed. Two such logs have nothing in common.
const NO_HISTORY: u64 = 0;

/// A point in a master's stream of changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// Names one master's unbroken term, as Redis's replication id does.
    pub history: u64,
    /// How many changes came before, those of earlier terms included.
    pub offset: u64,
}

impl Position {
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

/// Chunks that have left the log. Values must not be dropped under its lock.
pub(crate) type Spent<T> = Vec<Arc<Chunk<T>>>;

struct Backlog<T> {
    sealed: VecDeque<Arc<Chunk<T>>>,
    sealed_bytes: u64,
    /// How many records it may hold, as last asked.
    max_records: u64,
    open: Chunk<T>,
    overflow: Spent<T>,
    /// Where each earlier history ended, the oldest first.
    lineage: Vec<Position>,
    /// A full sync needs everything from here on, whatever the limit.
    is_held: bool,
}

impl<T> Backlog<T> {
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

pub(crate) struct Log<T> {
    backlog: Mutex<Backlog<T>>,
    history: AtomicU64,
    offset: AtomicU64,
    has_overflow: AtomicBool,
    max_bytes: u64,
}

impl<T> Log<T> {
    pub fn new(max_bytes: u64) -> Self {
        let backlog = Backlog {
            sealed: VecDeque::new(),
            sealed_bytes: 0,
            max_records: 0,
            open: Chunk::starting_at(0, 0),
            overflow: Vec::new(),
            lineage: Vec::new(),
            is_held: false,
        };
        let (history, offset, has_overflow) = Default::default();
        Self { backlog: Mutex::new(backlog), history, offset, has_overflow, max_bytes }
    }

    #[inline]
    pub fn end(&self) -> Position {
        Position { history: self.history.load(Acquire), offset: self.offset.load(Acquire) }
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
        let mut backlog = self.backlog.lock();
        let is_first = backlog.open.records.is_empty();
        claim_ahead(&mut backlog.open.records);
        add(&mut backlog.open.records);
        backlog.open.bytes += bytes;
        self.offset.store(backlog.open.end(), Release);
        let is_full = backlog.open.bytes > self.max_bytes / CHUNKS
            || backlog.open.records.len() as u64 > backlog.max_records / CHUNKS;
        // A replica that reads often seals chunks before they are full.
        if is_full || backlog.is_over(self.max_bytes) {
            backlog.seal();
            backlog.max_records = max_records();
            let spent = backlog.drop_while(|it, _| it.is_over(self.max_bytes));
            self.has_overflow.fetch_or(!spent.is_empty(), Release);
            backlog.overflow.extend(spent);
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
        std::mem::take(&mut self.backlog.lock().overflow)
    }

    /// The chunks that take a replica on from `from`, unless the log cannot.
    pub fn read(&self, from: Position) -> Option<Vec<Arc<Chunk<T>>>> {
        let mut backlog = self.backlog.lock();
        self.continues(&backlog, from).then(|| {
            backlog.seal();
            backlog.sealed.iter().filter(|chunk| chunk.end() > from.offset).cloned().collect()
        })
    }

    /// Whether [`read`](Self::read) would give chunks.
    pub fn can_read(&self, from: Position) -> bool {
        self.continues(&self.backlog.lock(), from)
    }

    fn continues(&self, backlog: &Backlog<T>, from: Position) -> bool {
        let is_on_track = self.end().includes(from) || backlog.lineage.last() == Some(&from);
        is_on_track && from.offset >= backlog.start()
    }

    /// Whether a replica at `position` has fallen out of the backlog.
    pub fn has_dropped(&self, position: Position) -> bool {
        self.end().includes(position) && position.offset < self.backlog.lock().start()
    }

    /// Drops what none of these replicas can still use.
    pub fn trim(&self, replicas: impl Iterator<Item = Position>) {
        let mut backlog = self.backlog.lock();
        let (end, start, fork) = (self.end(), backlog.start(), backlog.lineage.last().copied());
        let readers = replicas.filter(|&at| end.includes(at) || fork == Some(at));
        let needed = readers.map(|at| at.offset).filter(|&offset| offset >= start).min();
        let spent = backlog.drop_while(|_, chunk| chunk.end() <= needed.unwrap_or(u64::MAX));
        drop(backlog);
        drop(spent);
    }

    /// Keeps everything until the guard is dropped.
    pub fn hold(&self) -> impl Drop {
        struct Held<'a, T>(&'a Log<T>);
        impl<T> Drop for Held<'_, T> {
            fn drop(&mut self) {
                self.0.backlog.lock().is_held = false;
            }
        }
        self.backlog.lock().is_held = true;
        Held(self)
    }

    /// Whether the data at this log's end includes a write that was made at `position`.
    pub fn has_passed(&self, position: Position) -> bool {
        let includes = |end: &Position| end.includes(position);
        includes(&self.end()) || self.backlog.lock().lineage.iter().any(includes)
    }

    /// Starts a new history from here, as a replica does that becomes a master.
    pub fn fork(&self, history: u64) {
        let mut backlog = self.backlog.lock();
        let surplus = (backlog.lineage.len() + 1).saturating_sub(LINEAGE_KEPT);
        backlog.lineage.drain(..surplus);
        backlog.lineage.extend(Some(self.end()).filter(|end| end.history != NO_HISTORY));
        self.history.store(history, Release);
    }

    /// Puts a replica's log on no master's track, until it is restarted.
    pub fn invalidate(&self) {
        self.history.store(NO_HISTORY, Release);
    }

    /// Empties the log and puts its end at `end`, with the ancestry of `master` if there is one.
    pub fn restart(&self, end: Position, master: Option<&Self>) -> Spent<T> {
        let lineage = master.map(|it| it.backlog.lock().lineage.clone()).unwrap_or_default();
        let mut backlog = self.backlog.lock();
        backlog.lineage = lineage;
        self.history.store(end.history, Release);
        self.offset.store(end.offset, Release);
        backlog.restart_at(end.offset)
    }
}

/// A log's memory was last read on the replica's core, and releasing the lock waits until a write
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

    fn read(log: &Log<u64>, history: u64, offset: u64) -> Option<Vec<u64>> {
        let chunks = log.read(Position { history, offset })?;
        let records = chunks.iter().flat_map(|chunk| chunk.records.clone());
        Some(records.filter(|&record| record >= offset).collect())
    }

    fn log_of(records: u64, max_bytes: u64) -> Log<u64> {
        let log = Log::new(max_bytes);
        log.fork(1);
        (0..records).for_each(|record| _ = log.append(|it| it.push(record), 1, || u64::MAX));
        log
    }

    #[test]
    fn the_backlog_is_bounded_unless_it_is_held() {
        let log = log_of(1000, 100);
        assert_eq!(read(&log, 1, 910), Some((910..1000).collect()));
        assert_eq!(read(&log, 1, 880), None);
        let _held = log.hold();
        (1000..2000).for_each(|record| _ = log.append(|it| it.push(record), 1, || u64::MAX));
        assert_eq!(read(&log, 1, 1000).map(|records| records.len()), Some(1000));
    }

    #[test]
    fn the_backlog_is_bounded_though_a_replica_reads_each_record_at_once() {
        for (max_bytes, max_records) in [(100, u64::MAX), (u64::MAX, 100)] {
            let log = log_of(0, max_bytes);
            for record in 0..1000 {
                log.append(|it| it.push(record), 1, || max_records);
                assert_eq!(read(&log, 1, record), Some(vec![record]));
            }
            assert!(read(&log, 1, 910).is_some() && read(&log, 1, 880).is_none());
        }
    }

    #[test]
    fn only_a_replica_that_stands_at_the_fork_can_follow_it() {
        let log = log_of(3, 100);
        assert!(log.read(Position::default()).is_none(), "a new replica has no history");
        log.fork(7);
        log.append(|it| it.push(3), 1, || u64::MAX);
        assert_eq!(read(&log, 1, 3), Some(vec![3]));
        assert_eq!(read(&log, 1, 4), None);
        assert!(log.has_passed(Position { history: 1, offset: 2 }));
        assert!(!log.has_passed(Position { history: 1, offset: 4 }));
    }

    #[test]
    fn trimming_spares_the_slowest_replica() {
        let log = log_of(100, 160);
        log.trim(
            [(1, 50), (1, 90), (9, 0)]
                .map(|(history, offset)| Position { history, offset })
                .into_iter(),
        );
        assert!(read(&log, 1, 50).is_some() && read(&log, 1, 30).is_none());
    }
}
