//! Reclaiming expired entries on time in a cache that nobody writes.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use crate::{Result, store::Store};

/// An entry with an earlier deadline may be stored during a pause, so none is longer than this.
pub const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Entries that expire closer together than this are reclaimed together.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// One step looks at about this many entries, so that a task soon yields.
const ENTRIES_PER_STEP: usize = 4096;

/// Reclaims some of a store's expired entries, and returns how long to pause before the next step.
pub fn upkeep_step<V>(store: &Store<V>) -> Duration {
    if store.maintain_within(ENTRIES_PER_STEP) {
        return Duration::ZERO;
    }
    let next = store.next_expiry().filter(|_| !store.is_follower());
    let left = next.map_or(LONGEST_PAUSE, |next| next.since(store.config().now()));
    left.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

/// Takes steps, with the pauses that they ask for, until one gives none.
pub async fn upkeep<S: Future>(
    mut step: impl FnMut() -> Option<Duration>,
    mut sleep: impl FnMut(Duration) -> S,
) {
    while let Some(pause) = step() {
        sleep(pause).await;
    }
}

/// A thread that reclaims a cache's expired entries on time.
///
/// The thread ends when this or the cache is dropped. The removal listener runs on it, and if the
/// listener panics there, the thread goes on.
#[derive(Debug)]
#[must_use = "dropping it stops the thread"]
pub struct Upkeep {
    _stop: mpsc::Sender<()>,
}

impl Upkeep {
    /// [`upkeep`] on a new thread. It is not promised to apps.
    #[doc(hidden)]
    pub fn start(mut step: impl FnMut() -> Option<Duration> + Send + 'static) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let mut step = move || {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(&mut step))
                .unwrap_or(Some(SHORTEST_PAUSE))
        };
        thread::Builder::new().name("slotwise-upkeep".into()).spawn(move || {
            while step()
                .is_some_and(|it| stopped.recv_timeout(it) == Err(RecvTimeoutError::Timeout))
            {
            }
        })?;
        Ok(Self { _stop: stop })
    }
}
