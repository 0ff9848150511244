//! Paces a call that loses races to other processes.

use std::time::{Duration, Instant};

use slotwise_core::{Error, ErrorKind, raw::quoted};

/// However short its `max_wait` is, a call gets this many tries.
const MIN_TRIES: u32 = 8;
const MAX_PAUSE_MICROS: u64 = 5000;

#[derive(Default)]
pub(crate) struct Race(Option<(Instant, u32)>);

impl Race {
    /// A random, growing pause, so that two processes do not collide again. `None` at the end.
    #[cold]
    pub fn next_pause(&mut self, max_wait: Duration) -> Option<Duration> {
        let (start, tries) = self.0.get_or_insert_with(|| (Instant::now(), 0));
        *tries += 1;
        let longest = (25 << (*tries).min(10)).min(MAX_PAUSE_MICROS);
        (*tries < MIN_TRIES || start.elapsed() < max_wait)
            .then(|| Duration::from_micros(fastrand::u64(..longest)))
    }
}

pub(super) fn conflict(key: &[u8]) -> Error {
    let message = format!(
        "{} or another key of the call changed on the server meanwhile, and the call had no effect",
        quoted(key)
    );
    Error::new(ErrorKind::Conflict, message)
}
