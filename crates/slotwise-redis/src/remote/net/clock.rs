//! How far a server's clock is from our steady one.
//!
//! Deadlines cross the network as dates on the server's clock, which is measured. So a lifetime
//! does not depend on what either machine takes the date to be.

use std::ops::RangeInclusive;

/// How long a measurement is used. A step of the server's clock goes unnoticed for this long.
const FRESH_FOR_MILLIS: u64 = 500;

/// A smaller difference is taken for the noise of reading two clocks.
const NOISE_MILLIS: i64 = 2;

#[derive(Clone, Copy, Default)]
pub struct ServerClock {
    /// The server's Unix milliseconds minus our steady ones, if the server has ever told.
    pub offset: Option<i64>,
    fresh_until: u64,
}

impl ServerClock {
    pub fn is_fresh(self, now: u64) -> bool {
        now < self.fresh_until
    }

    /// Takes in that the server's clock showed `shown` at some moment `during`, or did not tell.
    ///
    /// The offset changes only if it cannot explain that. So a deadline that is read and written
    /// back stays the same, and between clocks that agree a date is kept to the millisecond.
    pub fn record(&mut self, during: RangeInclusive<u64>, shown: Option<i64>) {
        let (start, end) = (*during.start() as i64, *during.end() as i64);
        self.fresh_until = during.end() + FRESH_FOR_MILLIS;
        let (Some(shown), offset) = (shown, self.offset.unwrap_or(0)) else { return };
        let fits =
            (start - NOISE_MILLIS..=end + NOISE_MILLIS).contains(&shown.saturating_sub(offset));
        self.offset = Some(if fits { offset } else { shown.saturating_sub(start.midpoint(end)) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offset_follows_a_step_and_ignores_a_slow_reply() {
        let mut clock = ServerClock::default();
        let offsets = [None, Some(1040), Some(9050), Some(9002), None, Some(50)].map(|shown| {
            clock.record(1000..=1100, shown);
            clock.offset
        });
        assert_eq!(offsets, [None, Some(0), Some(8000), Some(8000), Some(8000), Some(-1000)]);
    }
}
