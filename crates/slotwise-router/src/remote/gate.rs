//! Counts the calls in flight on a server, so that its slots come back only between calls.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use slotwise_core::Result;

use crate::errors::unavailable;

/// A call may be a future that nobody polls.
const MAX_WAIT_FOR_CALLS: Duration = Duration::from_secs(60);

/// A lock for readers and one writer, whose readers may leave on another thread.
#[derive(Default)]
pub(crate) struct Gate {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    calls: usize,
    is_closed: bool,
}

/// Shows that no call is in flight, and that none can begin.
pub(crate) struct Stopped<'a>(&'a Gate);

impl Gate {
    pub(super) fn try_enter(&self) -> bool {
        let mut state = self.state.lock();
        state.calls += usize::from(!state.is_closed);
        !state.is_closed
    }

    pub(super) fn leave(&self) {
        let mut state = self.state.lock();
        state.calls -= 1;
        if state.calls == 0 && state.is_closed {
            self.emptied.notify_one();
        }
    }

    /// Holds new calls, and waits for those in flight.
    pub fn stop_calls(&self) -> Result<Stopped<'_>> {
        let stopped = Stopped(self);
        let mut state = self.state.lock();
        state.is_closed = true;
        self.emptied.wait_while_for(&mut state, |state| state.calls > 0, MAX_WAIT_FOR_CALLS);
        match state.calls {
            0 => Ok(stopped),
            calls => Err(unavailable(format!(
                "{calls} calls on the server did not end within {MAX_WAIT_FOR_CALLS:?}"
            ))),
        }
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = false;
    }
}
