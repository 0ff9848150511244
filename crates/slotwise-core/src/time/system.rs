//! The system's monotonic clock, exact and coarse, tied once to the wall time.
#![allow(unsafe_code)]

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use super::Timestamp;

#[derive(Clone, Copy)]
pub(crate) struct SystemClock {
    /// The wall time at which the monotonic clock read zero.
    origin: Timestamp,
}

impl SystemClock {
    /// The one clock of this process, so that deadlines mean the same in every store.
    pub(super) fn get() -> Self {
        static ORIGIN: LazyLock<Timestamp> = LazyLock::new(|| {
            let uptime = monotonic(Precision::Exact);
            SystemTime::now().checked_sub(uptime).unwrap_or(SystemTime::UNIX_EPOCH).into()
        });
        Self { origin: *ORIGIN }
    }

    #[inline]
    pub(super) fn exact(self) -> Timestamp {
        self.origin.saturating_add(monotonic(Precision::Exact))
    }

    /// The time of the last scheduler tick, which is several times cheaper to read.
    #[inline]
    pub(super) fn coarse(self) -> Timestamp {
        self.origin.saturating_add(monotonic(Precision::Coarse))
    }
}

enum Precision {
    Exact,
    Coarse,
}

#[cfg(target_os = "linux")]
#[inline]
fn monotonic(precision: Precision) -> Duration {
    let clock = match precision {
        Precision::Exact => libc::CLOCK_MONOTONIC,
        Precision::Coarse => libc::CLOCK_MONOTONIC_COARSE,
    };
    // SAFETY: all zeros are a valid `timespec`, and the call writes only to the one it is given.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(not(target_os = "linux"))]
fn monotonic(_: Precision) -> Duration {
    static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    START.elapsed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_wall_clock_and_the_coarse_reading_is_never_ahead() {
        let clock = SystemClock::get();
        let (coarse, exact) = (clock.coarse(), clock.exact());
        let wall = Timestamp::from(SystemTime::now());
        assert!(coarse <= exact);
        assert!(wall.since(coarse).max(exact.since(wall)) < Duration::from_secs(60));
    }

    #[test]
    fn runs_no_slower_than_the_standard_clock() {
        let clock = SystemClock::get();
        let (before, start) = (clock.exact(), std::time::Instant::now());
        let passed = std::iter::repeat_with(|| start.elapsed()).find(|it| it.as_micros() > 10);
        assert!(Some(clock.exact().since(before)) >= passed);
    }
}
