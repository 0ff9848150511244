//! A bounded queue to one thread or task. A sender never waits: what does not fit is counted.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

/// A message, or how many were dropped in its place.
pub(super) type Received<T> = Result<T, u64>;

struct Channel<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    capacity: usize,
    /// Whether there is something to receive, so that polling takes no lock.
    is_ready: AtomicBool,
    is_closed: AtomicBool,
}

struct State<T> {
    /// Each message, after the number that were dropped just before it.
    queue: VecDeque<(u64, T)>,
    /// How many were dropped since the last one that was queued.
    missed: u64,
    waker: Option<Waker>,
}

pub(super) struct Sender<T>(Arc<Channel<T>>);
pub(super) struct Receiver<T>(Arc<Channel<T>>);

pub(super) fn channel<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    let channel = Arc::new(Channel {
        state: Mutex::new(State { queue: VecDeque::new(), missed: 0, waker: None }),
        changed: Condvar::new(),
        capacity: capacity.max(1),
        is_ready: AtomicBool::new(false),
        is_closed: AtomicBool::new(false),
    });
    (Sender(channel.clone()), Receiver(channel))
}

impl<T> Sender<T> {
    /// Queues what `message` gives, if there is room. The caller wakes the task with no lock held.
    #[must_use]
    pub(super) fn send(&self, message: impl FnOnce() -> T) -> Option<Waker> {
        self.send_or_miss(Some(message))
    }

    /// Counts a message as dropped.
    #[must_use]
    pub(super) fn miss(&self) -> Option<Waker> {
        self.send_or_miss(None::<fn() -> T>)
    }

    fn send_or_miss(&self, message: Option<impl FnOnce() -> T>) -> Option<Waker> {
        let mut state = self.0.state.lock();
        match message.filter(|_| state.queue.len() < self.0.capacity && !self.is_closed()) {
            Some(message) => {
                let missed = mem::take(&mut state.missed);
                state.queue.push_back((missed, message()));
            }
            None => state.missed += 1,
        }
        self.0.is_ready.store(true, SeqCst);
        self.0.changed.notify_one();
        state.waker.take()
    }

    /// Whether the receiver has been dropped.
    pub(super) fn is_closed(&self) -> bool {
        self.0.is_closed.load(SeqCst)
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
        let waker = self.0.state.lock().waker.take();
        self.0.changed.notify_one();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Receiver<T> {
    pub(super) fn try_recv(&mut self) -> Option<Received<T>> {
        self.0.is_ready.load(SeqCst).then(|| self.pop(&mut self.0.state.lock()))?
    }

    /// `None` after the timeout, or once the sender has been dropped and all is received.
    pub(super) fn recv(&mut self, timeout: Option<Duration>) -> Option<Received<T>> {
        let mut state = self.0.state.lock();
        let must_wait = |_: &mut _| !self.0.is_ready.load(SeqCst) && !self.is_closed();
        match timeout {
            Some(timeout) => _ = self.0.changed.wait_while_for(&mut state, must_wait, timeout),
            None => self.0.changed.wait_while(&mut state, must_wait),
        }
        self.pop(&mut state)
    }

    pub(super) fn poll_recv(&mut self, context: &Context<'_>) -> Poll<Option<Received<T>>> {
        let mut state = self.0.state.lock();
        match self.pop(&mut state) {
            None if !self.is_closed() => {
                state.waker = Some(context.waker().clone());
                Poll::Pending
            }
            received => Poll::Ready(received),
        }
    }

    /// Whether the sender has been dropped.
    pub(super) fn is_closed(&self) -> bool {
        self.0.is_closed.load(SeqCst)
    }

    pub(super) fn len(&self) -> usize {
        self.0.state.lock().queue.len()
    }

    fn pop(&self, state: &mut State<T>) -> Option<Received<T>> {
        let missed = state.queue.front_mut().map_or(&mut state.missed, |(missed, _)| missed);
        let received = match mem::take(missed) {
            0 => Ok(state.queue.pop_front()?.1),
            missed => Err(missed),
        };
        if state.queue.is_empty() {
            state.queue.shrink_to(64);
            self.0.is_ready.store(state.missed > 0, SeqCst);
        }
        Some(received)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.is_closed.store(true, SeqCst);
        // A message's `Drop` may use the cache, so it runs after the lock.
        let _unread = mem::take(&mut self.0.state.lock().queue);
    }
}
