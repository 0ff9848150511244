//! Keeps the removal listener from being called inside itself.
//!
//! A listener's write may evict or reclaim more entries, and theirs more again: by recursion, as
//! deep as the cache is large. So what leaves meanwhile waits here for the listener to return.

use std::{
    cell::RefCell,
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::{self, ThreadId},
};

use parking_lot::Mutex;

use crate::sync::CacheId;

crate::sync::thread_local! {
    /// The families whose listeners are on this thread's stack.
    static LISTENING: RefCell<Vec<CacheId>> = const { RefCell::new(Vec::new()) };
}

/// Marks this thread as the caller of a family's listener, until dropped.
pub(super) struct Listening(());

impl Listening {
    /// `None` if it is that already.
    pub(super) fn begin(config: CacheId) -> Option<Self> {
        let mark = |caches: &RefCell<Vec<_>>| {
            let mut caches = caches.borrow_mut();
            (!caches.contains(&config)).then(|| caches.push(config)).is_some()
        };
        // The list is gone while a thread's other locals are being dropped.
        LISTENING.try_with(mark).unwrap_or(true).then(|| Self(()))
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = LISTENING.try_with(|caches| caches.borrow_mut().pop());
    }
}

/// A queue for each thread.
pub(super) struct Backlog<T> {
    queues: Mutex<HashMap<ThreadId, Vec<T>>>,
    /// Whether there is any, to read without the lock.
    is_occupied: AtomicBool,
}

impl<T> Backlog<T> {
    pub(super) fn new() -> Self {
        Self { queues: Mutex::default(), is_occupied: AtomicBool::new(false) }
    }

    pub(super) fn push(&self, item: T) {
        let mut queues = self.queues.lock();
        queues.entry(thread::current().id()).or_default().push(item);
        self.is_occupied.store(true, Relaxed);
    }

    /// All that this thread has pushed, if anything.
    pub(super) fn take(&self) -> Option<Vec<T>> {
        if !self.is_occupied.load(Relaxed) {
            return None;
        }
        let mut queues = self.queues.lock();
        let queue = queues.remove(&thread::current().id());
        self.is_occupied.store(!queues.is_empty(), Relaxed);
        queue
    }
}
