//! Keeping the folder in proportion to the data, a range at a time and beside the writers.
//!
//! A compaction begins a new file, in which the writers go on, and copies every entry into it as an
//! ordinary record. Once those are on the disk the file is whole, and the earlier ones are deleted.

use std::{
    io::ErrorKind::{QuotaExceeded, StorageFull},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    FolderStatus, Log,
    disk::SPARE,
    file::{HEADROOM, LogFile, write_spare},
    range::{Limits, cannot_write},
};
use crate::{
    Error, ErrorKind, Result,
    format::log::{FileName, RANGES, State, slots_of},
    key::Position,
};

/// A range is compacted at twice the length of its live entries, plus this.
const SLACK: u64 = 1 << 20;
/// Rewriting for the sake of idle deadlines takes at most one part in this many of the time.
const IDLE_SHARE: u32 = 10;

/// The stores whose entries a log holds.
pub(crate) trait Source: Send + Sync {
    /// How many entries they hold, and how many hits they have had. `None` once they are gone.
    fn counts(&self) -> Option<(u64, u64)>;

    /// Appends copies of some entries of one range, from a position on. Returns how many bytes that
    /// took, and where to go on.
    fn copy(&self, log: &Log, from: Position) -> Result<(u64, Option<Position>)>;
}

pub(crate) struct Compactor {
    log: Arc<Log>,
    source: Box<dyn Source>,
    /// Reads extend idle deadlines and are not logged, so all is rewritten about this often.
    idle_period: Option<Duration>,
    /// Its lock allows one compaction at a time.
    state: Mutex<CompactorState>,
    is_requested: AtomicBool,
    outcome: Mutex<Outcome>,
}

struct CompactorState {
    ranges: Vec<Progress>,
    /// When idle deadlines are next rewritten, unless the hits are still this many.
    idle_rewrite: (Instant, u64),
}

#[derive(Default)]
struct Progress {
    /// The length of the range's live entries, and the count of all entries, when last known.
    live: (u64, u64),
    /// Where the copying of an unfinished compaction goes on, and how much it has copied.
    copying: Option<(Option<Position>, u64)>,
    /// Files that are of no more use, and could not be deleted yet.
    obsolete: Vec<FileName>,
}

#[derive(Clone, Default)]
struct Outcome {
    failure: Option<Error>,
    is_running: bool,
    count: u64,
}

impl Compactor {
    /// `live_bytes` has the length of each range's live entries.
    pub fn new(
        log: Arc<Log>,
        source: Box<dyn Source>,
        live_bytes: impl Iterator<Item = u64>,
        time_to_idle: Option<Duration>,
    ) -> Self {
        let progress = |bytes| Progress { live: (bytes, log.opened.loaded), ..Progress::default() };
        let state = CompactorState {
            ranges: live_bytes.map(progress).collect(),
            idle_rewrite: (Instant::now(), 0),
        };
        Self {
            log,
            source,
            idle_period: time_to_idle.map(|idle| (idle / 4).min(Duration::from_secs(86_400))),
            state: Mutex::new(state),
            is_requested: AtomicBool::new(false),
            outcome: Mutex::default(),
        }
    }

    /// Compacts every range.
    pub fn compact_all(&self) -> Result<()> {
        self.compact_where(&mut self.state.lock(), |_| true)
    }

    /// Has the thread do that.
    pub fn request(&self) {
        self.is_requested.store(true, SeqCst);
        self.log.compactor_signal.wake();
    }

    /// One round of the thread.
    pub fn compact_what_is_due(&self) {
        let (Some((_, hits)), started) = (self.source.counts(), Instant::now()) else { return };
        let mut state = self.state.lock();
        let (idle_due, hits_then) = state.idle_rewrite;
        let idle_period = self.idle_period.filter(|_| idle_due <= started && hits != hits_then);
        let is_requested = self.is_requested.load(SeqCst);
        // The status has the error, and the next round tries again.
        _ = self
            .compact_where(&mut state, |is_due| is_due || is_requested || idle_period.is_some());
        self.is_requested.fetch_and(!is_requested, SeqCst);
        if let Some(period) = idle_period {
            state.idle_rewrite = (started + period.max(started.elapsed() * IDLE_SHARE), hits);
        }
    }

    pub fn status(&self) -> FolderStatus {
        let ranges = Vec::from_iter(self.log.ranges.iter().map(|range| range.summary()));
        let is_requested = self.is_requested.load(SeqCst);
        let outcome = self.outcome.lock().clone();
        let failures = ranges.iter().flat_map(|range| &range.failure);
        FolderStatus {
            durability: self.log.durability,
            failure: failures.chain(ranges.iter().flat_map(|range| &range.refusal)).next().cloned(),
            compaction_failure: outcome.failure,
            is_compacting: outcome.is_running || is_requested,
            compactions: outcome.count,
            bytes: ranges.iter().map(|range| range.bytes).sum(),
            opened: self.log.opened.clone(),
        }
    }

    /// `is_wanted` is told whether a range is due. One that fails does not hold up the others.
    fn compact_where(
        &self,
        state: &mut CompactorState,
        is_wanted: impl Fn(bool) -> bool,
    ) -> Result<()> {
        let (mut result, count) = (Ok(()), self.outcome.lock().count);
        let is_short_of_room =
            self.log.ranges.iter().any(|range| range.summary().refusal.is_some());
        for range in 0..RANGES {
            let Some((entries, _)) = self.source.counts() else { break };
            let (progress, summary) = (&mut state.ranges[range], self.log.ranges[range].summary());
            let slack_given_up = if is_short_of_room { SLACK - HEADROOM } else { 0 };
            let is_due = summary.bytes > progress.limits(entries).due - slack_given_up
                || summary.has_earlier
                || summary.failure.is_some()
                || !progress.obsolete.is_empty();
            let mut limits = progress.limits(entries);
            if is_wanted(is_due) {
                self.outcome.lock().is_running = true;
                // A codec is an app's code.
                let compact = AssertUnwindSafe(|| self.compact(range, progress));
                let compacted = catch_unwind(compact).unwrap_or_else(|_| Err(codec_panicked()));
                self.outcome.lock().count += u64::from(compacted.is_ok());
                // Slowing writers down would not help a compaction that fails.
                limits = compacted.as_ref().map_or(Limits::NONE, |()| progress.limits(entries));
                result = result.and(compacted);
            }
            self.log.ranges[range].set_limits(limits);
        }
        if result.is_ok() && self.outcome.lock().count > count {
            _ = write_spare(&*self.log.disk);
        }
        let mut outcome = self.outcome.lock();
        (outcome.is_running, outcome.failure) = (false, result.clone().err());
        result
    }

    fn compact(&self, index: usize, progress: &mut Progress) -> Result<()> {
        let (log, range) = (&*self.log, &self.log.ranges[index]);
        let (summary, start) = (range.summary(), Position::new(*slots_of(index).start(), 0));
        if summary.is_broken || !summary.has_earlier && summary.failure.is_none() {
            let name = summary.name.next();
            let create = || LogFile::create(&*log.disk, name, State::Continues, log.codec);
            let created = create().or_else(|cause| match cause.kind() {
                StorageFull | QuotaExceeded if log.disk.remove(SPARE).is_ok() => create(),
                _ => Err(cause),
            });
            let created = created.and_then(|file| log.disk.flush().map(|()| file));
            range.begin_generation(created.map_err(|cause| cannot_write(name, cause))?)?;
            progress.copying = None;
        }
        if summary.failure.is_some() {
            progress.retire(log, range.abandon_earlier()?)?;
        }
        let (next, copied) = progress.copying.get_or_insert((Some(start), 0));
        while let Some(from) = *next {
            if log.compactor_signal.is_stopped() {
                return Err(Error::new(ErrorKind::Io, "the folder has been closed"));
            }
            let (bytes, after) = self.source.copy(log, from)?;
            (*next, *copied) = (after, *copied + bytes);
        }
        progress.live = (*copied, self.source.counts().map_or(0, |(entries, _)| entries));
        let earlier = range.finish_generation()?;
        progress.copying = None;
        progress.retire(log, earlier)
    }
}

impl Progress {
    fn limits(&self, entries: u64) -> Limits {
        let (bytes, entries_then) = self.live;
        // Other ranges may be the ones that have grown.
        let growth = (entries as f64 / entries_then.max(1) as f64).min(2.0);
        let live = (bytes as f64 * growth) as u64;
        Limits { due: 2 * live + SLACK, late: 5 * live / 2 + 3 * SLACK }
    }

    fn retire(&mut self, log: &Log, files: Vec<LogFile>) -> Result<()> {
        self.obsolete.extend(files.into_iter().map(|file| file.name));
        while let Some(&name) = self.obsolete.last() {
            match log.disk.remove(&name.to_string()) {
                Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                    return Err(cannot_write(name, cause));
                }
                _ => self.obsolete.pop(),
            };
        }
        Ok(())
    }
}

fn codec_panicked() -> Error {
    Error::new(ErrorKind::Codec, "the codec panicked during a compaction")
}
