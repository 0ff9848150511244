//! The one way between the store's steady time and the calendar's.

use std::{
    ops::RangeInclusive,
    time::{Duration, SystemTime},
};

use super::Timestamp;

/// How far the wall clock has been stepped away from the steady clock, in milliseconds.
///
/// Every date that enters or leaves is converted with the present offset. So a step of the wall
/// clock changes no lifetime, and a date means what the calendar says today.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WallOffset(i64);

impl WallOffset {
    /// The two clocks agree.
    pub const NONE: Self = Self(0);
    /// A smaller difference is taken for the noise of reading two clocks.
    const NOISE: Duration = Duration::from_millis(2);

    /// When the wall clock shows `time`.
    pub fn timestamp(self, time: SystemTime) -> Timestamp {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Timestamp::from_epoch(shift(since_epoch, -self.0))
    }

    /// When the wall clock shows this many Unix milliseconds.
    pub fn timestamp_of_millis(self, unix_millis: u64) -> Timestamp {
        Timestamp::from_epoch(shift(Duration::from_millis(unix_millis), -self.0))
    }

    /// What the wall clock shows at `time`.
    pub fn system_time(self, time: Timestamp) -> SystemTime {
        // Some platforms' calendars end sooner than ours.
        let epoch = SystemTime::UNIX_EPOCH;
        let latest = || epoch + Duration::from_nanos(i64::MAX as u64);
        epoch.checked_add(shift(time.since_epoch(), self.0)).unwrap_or_else(latest)
    }

    /// What the wall clock shows at `time`, in Unix milliseconds, rounded down. They fit an `i64`.
    pub fn unix_millis(self, time: Timestamp) -> u64 {
        shift(time.since_epoch(), self.0).as_millis().min(i64::MAX as u128) as u64
    }

    pub(super) const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    pub(super) fn millis(self) -> i64 {
        self.0
    }

    /// The offset of a wall clock that shows `wall` at `now`.
    pub(super) fn between(now: Timestamp, wall: SystemTime) -> Self {
        let wall = Self::NONE.unix_millis(Self::NONE.timestamp(wall));
        Self(wall as i64 - Self::NONE.unix_millis(now) as i64)
    }

    /// This offset, unless it cannot explain that the wall clock showed `wall` at some moment
    /// `during`. Keeping it lets a date that an app has given come back to the millisecond.
    pub(super) fn corrected(self, during: RangeInclusive<Timestamp>, wall: SystemTime) -> Self {
        let (expected, (start, end)) = (self.timestamp(wall), during.into_inner());
        let is_off = start.since(expected).max(expected.since(end)) > Self::NOISE;
        if is_off { Self::between(end, wall) } else { self }
    }
}

fn shift(time: Duration, millis: i64) -> Duration {
    let by = Duration::from_millis(millis.unsigned_abs());
    if millis < 0 { time.saturating_sub(by) } else { time.saturating_add(by) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_redis_deadline_comes_back_and_keeps_its_order() {
        let far = i64::MAX as u64 / 1_000_000;
        for offset in [0, 3_600_000, -3_600_000].map(WallOffset) {
            let millis = [1 << 30, 1 << 41, far - 1, far, far + 1, 1 << 62];
            let times = millis.map(|millis| offset.timestamp_of_millis(millis));
            assert_eq!(times.map(|time| offset.unix_millis(time)), millis);
            assert!(times.is_sorted_by(|a, b| a < b));
        }
        let none = WallOffset::NONE;
        for millis in [0, 1, i64::MAX as u64] {
            assert_eq!(none.unix_millis(none.timestamp_of_millis(millis)), millis);
        }
    }

    #[test]
    fn a_step_changes_the_offset_and_a_slow_reading_does_not() {
        let at = |millis| WallOffset::NONE.timestamp_of_millis(millis);
        let wall = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
        let corrected = |millis| WallOffset(100).corrected(at(5000)..=at(5050), wall(millis)).0;
        assert_eq!([5099, 5100, 5150, 5151].map(corrected), [100; 4]);
        assert_eq!([9050, 1050].map(corrected), [4000, -4000]);
    }
}
