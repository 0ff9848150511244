//! The system's clocks: a steady one that counts sleep and ignores steps, and the wall clock.
#![allow(unsafe_code)]

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
use std::time::Duration;
use std::{
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::SystemTime,
};

#[cfg(all(target_family = "wasm", target_os = "unknown"))]
use super::javascript::{uptime, wall_time};
use super::{Timestamp, WallOffset};

/// The one clock of this process, so that deadlines mean the same in every store.
#[derive(Clone, Copy)]
pub(crate) struct SystemClock;

/// Both clocks, read a moment ago.
#[derive(Clone, Copy)]
struct Reading {
    #[cfg_attr(
        not(target_os = "linux"),
        allow(dead_code, reason = "only Linux has a coarse clock")
    )]
    now: Timestamp,
    offset: WallOffset,
}

impl SystemClock {
    pub(super) fn exact(self) -> Timestamp {
        /// The wall time, as it was at the start, at which the steady clock read zero.
        static ORIGIN: LazyLock<Timestamp> = LazyLock::new(|| {
            let boot = wall_time().checked_sub(uptime()).unwrap_or(SystemTime::UNIX_EPOCH);
            WallOffset::NONE.timestamp(boot)
        });
        ORIGIN.saturating_add(uptime())
    }

    /// A time since the last scheduler tick, which is several times cheaper to get.
    #[cfg(target_os = "linux")]
    #[inline]
    pub(super) fn coarse(self) -> Timestamp {
        self.recent_reading().now
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn coarse(self) -> Timestamp {
        self.exact()
    }

    pub(super) fn wall_offset(self) -> WallOffset {
        self.recent_reading().offset
    }

    /// Linux has no coarse clock that counts sleep. But its coarse wall clock changes with every
    /// tick, sleep and step, so while that stands still, the thread's last reading is good.
    #[cfg(target_os = "linux")]
    #[inline]
    fn recent_reading(self) -> Reading {
        use std::cell::Cell;
        thread_local! {
            static LAST: Cell<((libc::time_t, libc::c_long), Reading)> = const {
                Cell::new(((0, -1), Reading { now: Timestamp::MIN, offset: WallOffset::NONE }))
            };
        }
        let tick = clock_gettime(libc::CLOCK_REALTIME_COARSE);
        let (tick, (last_tick, mut reading)) = ((tick.tv_sec, tick.tv_nsec), LAST.get());
        if tick != last_tick {
            reading = self.read();
            LAST.set((tick, reading));
        }
        reading
    }

    #[cfg(not(target_os = "linux"))]
    fn recent_reading(self) -> Reading {
        self.read()
    }

    #[cold]
    fn read(self) -> Reading {
        static OFFSET: AtomicI64 = AtomicI64::new(0);
        let known = WallOffset::from_millis(OFFSET.load(Relaxed));
        let (before, wall, now) = (self.exact(), wall_time(), self.exact());
        let offset = known.corrected(before..=now, wall);
        if offset != known {
            OFFSET.store(offset.millis(), Relaxed);
        }
        Reading { now, offset }
    }
}

impl Timestamp {
    /// The present on the system's steady clock, whichever clock a store has.
    pub fn system_now() -> Self {
        SystemClock.exact()
    }
}

impl WallOffset {
    /// The present offset of the system's wall clock.
    pub fn of_system() -> Self {
        SystemClock.wall_offset()
    }
}

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
fn wall_time() -> SystemTime {
    SystemTime::now()
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
fn uptime() -> Duration {
    // On these systems, the clock of `Instant` stops during sleep.
    #[cfg(not(target_vendor = "apple"))]
    let time = clock_gettime(libc::CLOCK_BOOTTIME);
    #[cfg(target_vendor = "apple")]
    let time = clock_gettime(libc::CLOCK_MONOTONIC);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
fn uptime() -> Duration {
    static START: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    START.elapsed()
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
#[inline]
fn clock_gettime(clock: libc::clockid_t) -> libc::timespec {
    // SAFETY: all zeros are a valid `timespec`, and the call writes only to the one it is given.
    unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_wall_clock_and_the_coarse_reading_is_never_ahead() {
        let (coarse, exact) = (SystemClock.coarse(), SystemClock.exact());
        let wall = SystemClock.wall_offset().timestamp(SystemTime::now());
        assert!(coarse <= exact);
        assert!(wall.since(coarse).max(exact.since(wall)) < Duration::from_secs(60));
    }

    #[test]
    fn runs_no_slower_than_the_standard_clock() {
        let (before, start) = (SystemClock.exact(), std::time::Instant::now());
        let passed = std::iter::repeat_with(|| start.elapsed()).find(|it| it.as_micros() > 10);
        assert!(Some(SystemClock.exact().since(before)) >= passed);
    }
}
