//! Waiting for a limited time.

use std::time::{Duration, Instant};

use super::Shared;

/// Measures a wait against its limit. A manual cluster counts the time that it is stepped.
/// Any other counts real time, including the time between sleeps.
pub(crate) struct Timeout<'a, V> {
    cluster: &'a Shared<V>,
    limit: Duration,
    start: Option<Instant>,
    slept: Duration,
}

impl<'a, V: Send + Sync + 'static> Timeout<'a, V> {
    pub fn start(cluster: &'a Shared<V>, limit: Duration) -> Self {
        let start = (!cluster.settings.is_manual && !cfg!(shuttle)).then(Instant::now);
        Self { cluster, limit, start, slept: Duration::ZERO }
    }

    pub fn elapsed(&self) -> Duration {
        self.start.map_or(self.slept, |start| start.elapsed())
    }

    pub fn left(&self) -> Duration {
        self.limit.saturating_sub(self.elapsed())
    }

    /// Sleeps for `pause`, or until the limit. Returns false, at once, if the limit has passed.
    pub fn sleep(&mut self, pause: Duration) -> bool {
        let left = self.left();
        if !left.is_zero() {
            self.slept += self.cluster.wait(pause.min(left));
        }
        !left.is_zero()
    }
}
