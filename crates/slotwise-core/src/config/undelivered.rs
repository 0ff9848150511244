//! Keeps the removal listener, and the `Drop` of values, from recursing without end.
//!
//! Either may write to the cache, which evicts or reclaims more entries, and theirs more again: as
//! deep as the cache is large. So what leaves meanwhile waits here for the outer call.

use std::{
    cell::{Cell, RefCell},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::{self, ThreadId},
};

use parking_lot::Mutex;

use crate::{Cause, KeyBuf, sync::CacheId, table::Table, time::Timestamp};

/// Up to this depth, the values that a `Drop` displaces are dropped inside it.
const MAX_NESTED_DROPS: u32 = 4;

crate::sync::thread_local! {
    /// The caches whose values this thread will deliver when it returns to an outer call.
    static DELIVERING: RefCell<Vec<CacheId>> = const { RefCell::new(Vec::new()) };
    /// How many of this thread's calls, to any cache, are dropping values.
    static DROPPING: Cell<u32> = const { Cell::new(0) };
}

/// Values that have left a store.
pub(crate) struct Departed<V> {
    /// Those that the listener hears of.
    pub(crate) announced: Vec<(KeyBuf, V, Cause)>,
    pub(crate) silent: Vec<V>,
    /// Whole tables, each with the time of its removal if the listener is to hear of it.
    pub(crate) tables: Vec<(Table<V>, Option<Timestamp>)>,
}

impl<V> Default for Departed<V> {
    fn default() -> Self {
        Self { announced: Vec::new(), silent: Vec::new(), tables: Vec::new() }
    }
}

/// Marks this thread as the one that delivers what a cache has left undelivered, until dropped.
pub(crate) struct Delivering(());

impl Delivering {
    /// `None` if an outer call is that already.
    pub(crate) fn begin(cache: CacheId) -> Option<Self> {
        let mark = |caches: &RefCell<Vec<_>>| {
            let mut caches = caches.borrow_mut();
            (!caches.contains(&cache)).then(|| caches.push(cache)).is_some()
        };
        // The list is gone while a thread's other locals are being dropped.
        DELIVERING.try_with(mark).unwrap_or(true).then(|| Self(()))
    }
}

impl Drop for Delivering {
    fn drop(&mut self) {
        let _ = DELIVERING.try_with(|caches| caches.borrow_mut().pop());
    }
}

/// Counts this call as dropping values, until dropped.
pub(crate) struct Dropping {
    outer_calls: u32,
}

impl Dropping {
    #[inline]
    pub(crate) fn begin() -> Self {
        Self { outer_calls: DROPPING.with(|depth| depth.replace(depth.get() + 1)) }
    }

    #[inline]
    pub(crate) fn is_too_deep(&self) -> bool {
        self.outer_calls >= MAX_NESTED_DROPS
    }
}

impl Drop for Dropping {
    #[inline]
    fn drop(&mut self) {
        DROPPING.with(|depth| depth.set(self.outer_calls));
    }
}

/// A queue for each thread that has anything waiting.
pub(crate) struct Undelivered<V> {
    queues: Mutex<Vec<(ThreadId, Vec<Departed<V>>)>>,
    /// Whether there is any, to read without the lock.
    is_occupied: AtomicBool,
}

impl<V> Undelivered<V> {
    pub(super) fn new() -> Self {
        Self { queues: Mutex::default(), is_occupied: AtomicBool::new(false) }
    }

    pub(crate) fn push(&self, departed: Departed<V>) {
        let (mut queues, thread) = (self.queues.lock(), thread::current().id());
        match queues.iter_mut().find(|(owner, _)| *owner == thread) {
            Some((_, queue)) => queue.push(departed),
            None => queues.push((thread, vec![departed])),
        }
        self.is_occupied.store(true, Relaxed);
    }

    /// All that this thread has pushed, if anything.
    pub(crate) fn take(&self) -> Option<Vec<Departed<V>>> {
        if !self.is_occupied.load(Relaxed) {
            return None;
        }
        let (mut queues, thread) = (self.queues.lock(), thread::current().id());
        let index = queues.iter().position(|(owner, _)| *owner == thread)?;
        let (_, queue) = queues.swap_remove(index);
        self.is_occupied.store(!queues.is_empty(), Relaxed);
        Some(queue)
    }
}
