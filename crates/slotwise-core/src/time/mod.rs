//! Clocks and deadlines.

mod clock;
#[cfg(all(target_family = "wasm", target_os = "unknown"))]
mod javascript;
mod system;
mod timestamp;
mod wall;

use std::{sync::Arc, time::Duration};

pub use clock::{Clock, ManualClock};
use system::SystemClock;
pub use timestamp::Timestamp;
pub use wall::WallOffset;

/// When an entry that is being written should expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// As the cache was configured.
    Default,
    /// Never, except by idling.
    Forever,
    /// This long after the write.
    For(Duration),
    /// At this time.
    Until(Timestamp),
}

impl From<Option<Timestamp>> for Lifetime {
    fn from(deadline: Option<Timestamp>) -> Self {
        deadline.map_or(Self::Forever, Self::Until)
    }
}

/// How long a key has left.
///
/// A key has a deadline or has none, so there will be no third variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ttl {
    /// It does not expire.
    Forever,
    /// It expires after this long, unless a read or write extends it.
    Left(Duration),
}

impl Ttl {
    /// What is left at `now` of a key that expires at `deadline`.
    #[doc(hidden)]
    pub fn until(deadline: Option<Timestamp>, now: impl FnOnce() -> Timestamp) -> Self {
        deadline.map_or(Self::Forever, |deadline| Self::Left(deadline.since(now())))
    }
}

/// Where a store's time comes from.
#[derive(Clone)]
pub(crate) enum Time {
    System(SystemClock),
    Custom(Arc<dyn Clock>),
}

impl Time {
    /// How far the coarse clock may be behind: ten of the slowest scheduler ticks.
    const COARSE_LAG: Duration = Duration::from_millis(100);
    /// From this lifetime up, ending a tick early is a fair price for the cheaper clock.
    const LONG: Duration = Duration::from_secs(10);

    pub(crate) fn new(custom: Option<Arc<dyn Clock>>) -> Self {
        custom.map_or(Self::System(SystemClock), Self::Custom)
    }

    pub(crate) fn wall_offset(&self) -> WallOffset {
        match self {
            Self::System(clock) => clock.wall_offset(),
            Self::Custom(clock) => clock.as_manual().map_or(WallOffset::NONE, ManualClock::offset),
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> Timestamp {
        match self {
            Self::System(clock) => clock.exact(),
            Self::Custom(clock) => WallOffset::NONE.timestamp(clock.now()),
        }
    }

    /// A time that has passed, at most a few milliseconds ago.
    #[inline]
    pub(crate) fn recently(&self) -> Timestamp {
        match self {
            Self::System(clock) => clock.coarse(),
            Self::Custom(clock) => WallOffset::NONE.timestamp(clock.now()),
        }
    }

    /// A time that has passed, and that is not before `deadline` if the present is not.
    #[inline]
    pub(crate) fn now_for(&self, deadline: Timestamp) -> Timestamp {
        let recently = self.recently();
        let near = recently < deadline && deadline <= recently.saturating_add(Self::COARSE_LAG);
        if near { self.now() } else { recently }
    }

    /// Whether `time` has come, by `frozen` if there is one.
    #[inline]
    pub(crate) fn has_passed(&self, time: Timestamp, frozen: Option<Timestamp>) -> bool {
        time <= frozen.unwrap_or_else(|| self.now_for(time))
    }

    /// The deadline of a lifetime that starts now. It is never late.
    #[inline]
    pub(crate) fn after(&self, lifetime: Duration) -> Timestamp {
        let start = if lifetime < Self::LONG { self.now() } else { self.recently() };
        start.saturating_add(lifetime)
    }
}

impl Timestamp {
    /// A time on the system's steady clock, at most a few milliseconds ago.
    #[inline]
    pub(crate) fn recently() -> Self {
        SystemClock.coarse()
    }

    /// Whether this time has come on the system's steady clock. It mostly reads the cheap one.
    #[inline]
    pub fn has_passed(self) -> bool {
        Time::System(SystemClock).has_passed(self, None)
    }
}
