use std::time::Duration;

/// A point on the steady clock, in eight bytes. Arithmetic on it saturates. It equals Unix time until
/// the wall clock is stepped: [`WallOffset`](super::WallOffset) converts between the two.
///
/// It counts nanoseconds up to the year 2262 and milliseconds from there, so it is exact both for
/// an app's lifetimes and for any deadline that Redis accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

const NANOS_PER_MILLI: u64 = 1_000_000;
/// Where nanoseconds give way to milliseconds.
const FAR_MILLIS: u64 = i64::MAX as u64 / NANOS_PER_MILLI;
const FAR: u64 = FAR_MILLIS * NANOS_PER_MILLI;

impl Timestamp {
    /// The earliest time there is.
    pub const MIN: Self = Self(0);
    /// The latest time there is.
    pub const MAX: Self = Self(FAR + (i64::MAX as u64 - FAR_MILLIS));

    /// This time plus `duration`.
    #[inline]
    pub fn saturating_add(self, duration: Duration) -> Self {
        match u64::try_from(u128::from(self.0) + duration.as_nanos()) {
            Ok(nanos @ ..FAR) => Self(nanos),
            _ => Self::from_epoch(self.since_epoch().saturating_add(duration)),
        }
    }

    /// This time minus `duration`.
    pub fn saturating_sub(self, duration: Duration) -> Self {
        Self::from_epoch(self.since_epoch().saturating_sub(duration))
    }

    /// The time from `earlier` to this, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        self.since_epoch().saturating_sub(earlier.since_epoch())
    }

    /// The reverse of [`to_bits`](Self::to_bits).
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    /// A number that orders as the times do.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    pub(super) fn from_epoch(since: Duration) -> Self {
        match u64::try_from(since.as_nanos()) {
            Ok(nanos @ ..FAR) => Self(nanos),
            _ => Self(FAR + (since.as_millis().min(i64::MAX as u128) as u64 - FAR_MILLIS)),
        }
    }

    pub(super) fn since_epoch(self) -> Duration {
        match self.0.checked_sub(FAR) {
            None => Duration::from_nanos(self.0),
            Some(millis) => Duration::from_millis(FAR_MILLIS + millis),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_is_exact_and_then_saturates() {
        let start = Timestamp::from_epoch(Duration::from_millis(1 << 41));
        for step in [Duration::from_nanos(1), Duration::from_secs(1 << 40)] {
            assert_eq!(start.saturating_add(step).since(start), step);
        }
        assert_eq!(start.saturating_add(Duration::MAX), Timestamp::MAX);
        assert_eq!(Timestamp::MAX.saturating_add(Duration::from_secs(1)), Timestamp::MAX);
    }
}
