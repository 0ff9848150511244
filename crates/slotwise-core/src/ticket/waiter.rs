//! A caller's place among those who wait for another's load.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use super::{
    Flight, Outcome,
    cycle::{Style, Waiting},
    shard::{TicketId, TicketShard},
};

/// After a wait that gives no outcome, keep this until the key has been claimed again: dropping it
/// while the load has no loader wakes another waiter.
pub struct Waiter {
    pub(super) shard: Arc<TicketShard>,
    pub(super) id: TicketId,
    pub(super) flight: Arc<Flight>,
}

impl Waiter {
    /// Whether the load may be unable to end before the caller's own does.
    pub fn is_passed_over(&self) -> bool {
        self.flight.is_passed_over()
    }

    /// Blocks until the load ends. `None` if it was abandoned or passed over.
    pub(crate) fn wait(&self) -> Option<Outcome> {
        let _waiting = self.flight.begin_waiting(Style::Blocking)?;
        self.flight.wait()
    }

    /// Waits in a task until the load ends. `None` if it was abandoned or passed over.
    pub fn wait_async(&self) -> impl Future<Output = Option<Outcome>> + Send + Unpin + '_ {
        Wait { waiting: None, task: None, flight: &self.flight }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        if self.flight.leave() {
            // This waiter may have been woken to take the load over, so another must be.
            self.flight.wake_newest();
            let mut records = self.shard.lock();
            if self.flight.is_deserted() {
                records.remove(self.id);
            }
        }
    }
}

impl fmt::Debug for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiter").field("slot", &self.id.slot).finish_non_exhaustive()
    }
}

struct Wait<'a> {
    waiting: Option<Waiting>,
    /// Where its waker is kept.
    task: Option<u64>,
    flight: &'a Flight,
}

impl Future for Wait<'_> {
    type Output = Option<Outcome>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { waiting, task, flight } = self.get_mut();
        *waiting = waiting.take().or_else(|| flight.begin_waiting(Style::Polled));
        if waiting.is_none() { Poll::Ready(None) } else { flight.poll(task, context.waker()) }
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let _waker = self.task.and_then(|task| self.flight.take_waker(task));
    }
}
