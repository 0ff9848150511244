//! JavaScript's clocks, for WebAssembly in a browser or under Node, where `std` has none.

use std::{
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use web_time::{Instant, web::SystemTimeExt};

/// Browsers blur both clocks, so a smaller gap between them means nothing.
const SHORTEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) fn wall_time() -> SystemTime {
    web_time::SystemTime::now().to_std()
}

/// `performance.now()` may stand still while the machine sleeps, so a leap of the date counts as
/// time that has passed. A date that was set forward looks the same, and ends lifetimes early.
pub(super) fn uptime() -> Duration {
    static LAST: LazyLock<Mutex<(Instant, SystemTime, Duration)>> =
        LazyLock::new(|| Mutex::new((Instant::now(), wall_time(), Duration::ZERO)));
    let mut last = LAST.lock();
    let (last_instant, last_wall, last_uptime) = *last;
    let (instant, wall) = (Instant::now(), wall_time());
    let awake = instant.duration_since(last_instant);
    let by_date = wall.duration_since(last_wall).unwrap_or_default();
    let uptime = last_uptime + if by_date >= awake + SHORTEST_SLEEP { by_date } else { awake };
    *last = (instant, wall, uptime);
    uptime
}
