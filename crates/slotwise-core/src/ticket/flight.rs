//! A load under way, which threads and tasks can wait for.
//!
//! When a loader is cancelled or panics, its flight stays, *vacant*, and the next caller to claim
//! the key takes it over. The other waiters sleep on, so a run of cancellations costs each a
//! constant number of wake-ups.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Poll, Waker},
    time::Duration,
};

use super::cycle::{Style, Waiting};
use crate::sync::{Condvar, Mutex};

/// How long a writer waits for a held key. If the holder is slower, the write voids its ticket.
const HOLD_PATIENCE: Duration = Duration::from_secs(1);

/// How many tasks a vacancy wakes. One would do, unless its future has been set aside unpolled.
const SUCCESSORS: usize = 8;

/// A load that outlasts the invalidation of more labels than this may not store any label.
const MAX_INVALIDATED_LABELS: usize = 1024;

/// What a load came to. Waiters may differ in their error types, so each downcasts for itself.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The loader's value.
    Value(Arc<dyn Any + Send + Sync>),
    /// The loader's error.
    Failure(Arc<dyn Any + Send + Sync>),
    /// The loader found nothing for this key.
    Absent,
}

#[derive(Default)]
pub(super) struct Flight {
    state: Mutex<State>,
    changed: Condvar,
    /// Whether the next caller should start a load of its own beside this one.
    is_passed_over: AtomicBool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    Running,
    Vacant,
    Ended,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// `None` unless the load has ended with one.
    outcome: Option<Outcome>,
    waiters: usize,
    /// In the order in which the tasks began to wait.
    wakers: BTreeMap<u64, Waker>,
    tasks: u64,
    /// The hashes of the labels that have been invalidated since the loader began.
    invalidated: BTreeSet<u64>,
}

impl Flight {
    pub(super) fn end(&self, outcome: Option<Outcome>) {
        let mut state = self.state.lock();
        (state.phase, state.outcome) = (Phase::Ended, outcome);
        let wakers = mem::take(&mut state.wakers);
        drop(state);
        self.changed.notify_all();
        wakers.into_values().for_each(Waker::wake);
    }

    pub(super) fn note_invalidated(&self, label: u64) {
        let invalidated = &mut self.state.lock().invalidated;
        if invalidated.len() <= MAX_INVALIDATED_LABELS {
            invalidated.insert(label);
        }
    }

    pub(super) fn has_outlived(&self, mut labels: impl Iterator<Item = u64>) -> bool {
        let invalidated = &self.state.lock().invalidated;
        labels.any(|it| invalidated.len() > MAX_INVALIDATED_LABELS || invalidated.contains(&it))
    }

    /// Leaves the load to a waiter. False if there is none.
    pub(super) fn vacate(&self) -> bool {
        let mut state = self.state.lock();
        state.phase = Phase::Vacant;
        state.waiters > 0
    }

    pub(super) fn wake_successors(&self) {
        self.changed.notify_all();
        (0..SUCCESSORS).for_each(|_| self.wake_newest());
    }

    /// The newest waiter is the furthest from its own timeout.
    pub(super) fn wake_newest(&self) {
        let newest = self.state.lock().wakers.pop_last();
        newest.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// True if the flight was vacant and is now the caller's. If not, the caller is a waiter.
    pub(super) fn take_over_or_join(&self) -> bool {
        let mut state = self.state.lock();
        let is_vacant = state.phase == Phase::Vacant;
        if is_vacant {
            state.phase = Phase::Running;
            state.invalidated.clear();
        } else {
            state.waiters += 1;
        }
        is_vacant
    }

    /// Counts a waiter out. Returns whether the flight is vacant.
    pub(super) fn leave(&self) -> bool {
        let mut state = self.state.lock();
        state.waiters -= 1;
        state.phase == Phase::Vacant
    }

    /// Whether it has neither a loader nor a waiter.
    pub(super) fn is_deserted(&self) -> bool {
        let state = self.state.lock();
        state.phase == Phase::Vacant && state.waiters == 0
    }

    pub(super) fn is_passed_over(&self) -> bool {
        self.is_passed_over.load(Relaxed)
    }

    /// `None` if the wait might never end. A second load is then the lesser harm, since a panic
    /// could hit a program that has done nothing wrong.
    pub(super) fn begin_waiting(&self, style: Style) -> Option<Waiting> {
        let waiting = Waiting::begin(self, style);
        self.is_passed_over.fetch_or(waiting.is_none(), Relaxed);
        waiting
    }

    /// Blocks while a loader runs.
    pub(super) fn wait(&self) -> Option<Outcome> {
        let mut state = self.state.lock();
        while state.phase == Phase::Running {
            self.changed.wait(&mut state);
        }
        state.outcome.clone()
    }

    /// [`wait`](Self::wait) for a task. `task` names the place of its waker.
    pub(super) fn poll(&self, task: &mut Option<u64>, waker: &Waker) -> Poll<Option<Outcome>> {
        let mut state = self.state.lock();
        if state.phase != Phase::Running {
            return Poll::Ready(state.outcome.clone());
        }
        state.tasks += 1;
        let task = *task.get_or_insert(state.tasks);
        state.wakers.insert(task, waker.clone());
        Poll::Pending
    }

    pub(super) fn take_waker(&self, task: u64) -> Option<Waker> {
        self.state.lock().wakers.remove(&task)
    }

    /// Blocks until a hold is dropped, or for [`HOLD_PATIENCE`].
    pub(super) fn wait_for_release(&self) {
        let mut state = self.state.lock();
        if state.phase == Phase::Running {
            self.changed.wait_for(&mut state, HOLD_PATIENCE);
        }
    }
}
