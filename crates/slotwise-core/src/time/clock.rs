//! Clocks that an app can put in place of the system's.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use super::Timestamp;

/// A source of time for deadlines.
///
/// The default clock reads the wall time once and then follows the monotonic clock, so setting the
/// system's date expires nothing. A clock is read under a slot's lock, and must not call the cache.
pub trait Clock: Send + Sync + 'static {
    /// The present. It should never go back.
    fn now(&self) -> SystemTime;

    /// Lets a cluster that is stepped by hand move this clock along.
    #[doc(hidden)]
    fn as_manual(&self) -> Option<&ManualClock> {
        None
    }
}

/// A clock for tests, which moves only when told to. Clones show the same time.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands at the start of 2030, UTC.
    pub fn new() -> Self {
        Self::starting_at(SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000))
    }

    /// A clock that stands at `start`.
    pub fn starting_at(start: SystemTime) -> Self {
        Self(Arc::new(AtomicU64::new(Timestamp::from(start).to_bits())))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        self.0.update(SeqCst, SeqCst, |now| Timestamp::from_bits(now).saturating_add(by).to_bits());
    }
}

impl Default for ManualClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for ManualClock {
    fn as_manual(&self) -> Option<&ManualClock> {
        Some(self)
    }

    fn now(&self) -> SystemTime {
        Timestamp::from_bits(self.0.load(SeqCst)).into()
    }
}
