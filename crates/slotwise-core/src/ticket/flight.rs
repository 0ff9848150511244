//! A load under way, which threads and tasks can wait for.

use std::{
    any::Any,
    collections::BTreeMap,
    mem,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use super::cycle::{Style, Waiting};
use crate::sync::{Condvar, Mutex};

/// How long a writer waits for a held key. If the holder is slower, the write voids its ticket.
const HOLD_PATIENCE: Duration = Duration::from_secs(1);

/// What a load came to. Waiters may differ in their error types, so each downcasts for itself.
#[derive(Clone)]
pub(crate) enum Outcome {
    Value(Arc<dyn Any + Send + Sync>),
    Failure(Arc<dyn Any + Send + Sync>),
    /// A bulk load found nothing for this key.
    Absent,
}

#[derive(Default)]
pub(crate) struct Flight {
    state: Mutex<State>,
    ended: Condvar,
    /// Whether the next caller should start a load of its own beside this one.
    is_passed_over: AtomicBool,
}

#[derive(Default)]
struct State {
    has_ended: bool,
    /// `None` after the end if the load was abandoned.
    outcome: Option<Outcome>,
    wakers: BTreeMap<u64, Waker>,
    tasks: u64,
}

impl Flight {
    pub(super) fn end(&self, outcome: Option<Outcome>) {
        let mut state = self.state.lock();
        (state.has_ended, state.outcome) = (true, outcome);
        let wakers = mem::take(&mut state.wakers);
        drop(state);
        self.ended.notify_all();
        wakers.into_values().for_each(Waker::wake);
    }

    pub(super) fn is_passed_over(&self) -> bool {
        self.is_passed_over.load(Relaxed)
    }

    /// `None` if the wait might never end. A second load is then the lesser harm, since a panic
    /// could hit a program that has done nothing wrong.
    fn begin_waiting(&self, style: Style) -> Option<Waiting> {
        let waiting = Waiting::begin(self, style);
        self.is_passed_over.fetch_or(waiting.is_none(), Relaxed);
        waiting
    }

    /// Blocks until the load ends. `None` if it was abandoned or passed over.
    pub(crate) fn wait(&self) -> Option<Outcome> {
        let _waiting = self.begin_waiting(Style::Blocking)?;
        let mut state = self.state.lock();
        while !state.has_ended {
            self.ended.wait(&mut state);
        }
        state.outcome.clone()
    }

    /// [`wait`](Self::wait) for a task.
    pub(crate) fn wait_async(self: Arc<Self>) -> Wait {
        Wait { waiting: None, task: None, flight: self }
    }

    /// Blocks until a hold is dropped, or for [`HOLD_PATIENCE`].
    pub(crate) fn wait_for_release(&self) {
        let mut state = self.state.lock();
        if !state.has_ended {
            self.ended.wait_for(&mut state, HOLD_PATIENCE);
        }
    }
}

pub(crate) struct Wait {
    waiting: Option<Waiting>,
    /// Where its waker is kept.
    task: Option<u64>,
    flight: Arc<Flight>,
}

impl Future for Wait {
    type Output = Option<Outcome>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { waiting, task, flight } = self.get_mut();
        *waiting = waiting.take().or_else(|| flight.begin_waiting(Style::Polled));
        if waiting.is_none() {
            return Poll::Ready(None);
        }
        let mut state = flight.state.lock();
        if state.has_ended {
            return Poll::Ready(state.outcome.clone());
        }
        state.tasks += 1;
        let task = *task.get_or_insert(state.tasks);
        state.wakers.insert(task, context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let _waker = self.task.and_then(|task| self.flight.state.lock().wakers.remove(&task));
    }
}
