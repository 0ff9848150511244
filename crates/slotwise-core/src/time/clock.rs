//! Clocks that an app can put in place of the system's.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use super::{Timestamp, WallOffset};

/// A source of time for deadlines.
///
/// The default clock counts the time that the machine sleeps, and setting the system's date changes
/// no lifetime. A clock is read under a slot's lock, and must not call the cache.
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
pub struct ManualClock(Arc<State>);

#[derive(Debug)]
struct State {
    now: AtomicU64,
    wall_offset: AtomicI64,
}

impl ManualClock {
    /// A clock that stands at the start of 2030, UTC.
    pub fn new() -> Self {
        Self::starting_at(SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000))
    }

    /// A clock that stands at `start`.
    pub fn starting_at(start: SystemTime) -> Self {
        let now = WallOffset::NONE.timestamp(start).to_bits().into();
        Self(Arc::new(State { now, wall_offset: AtomicI64::new(0) }))
    }

    /// Lets time pass, as it does while a machine runs or sleeps.
    pub fn advance(&self, by: Duration) {
        let later = |now| Some(Timestamp::from_bits(now).saturating_add(by).to_bits());
        _ = self.0.now.fetch_update(SeqCst, SeqCst, later);
    }

    /// Sets the date, as an operator or NTP does. No time passes, so every entry keeps the lifetime
    /// that it has left. Dates that enter or leave the cache from now on follow the new one.
    pub fn set_wall_time(&self, time: SystemTime) {
        self.0.wall_offset.store(WallOffset::between(self.timestamp(), time).millis(), SeqCst);
    }

    /// The date. It is [`now`](Clock::now) until [`set_wall_time`](Self::set_wall_time) is called.
    pub fn wall_time(&self) -> SystemTime {
        self.offset().system_time(self.timestamp())
    }

    pub(super) fn offset(&self) -> WallOffset {
        WallOffset::from_millis(self.0.wall_offset.load(SeqCst))
    }

    fn timestamp(&self) -> Timestamp {
        Timestamp::from_bits(self.0.now.load(SeqCst))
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
        WallOffset::NONE.system_time(self.timestamp())
    }
}
