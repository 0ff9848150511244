//! Catches a closure that calls back into the cache whose lock it runs under.

use std::{
    cell::{Cell, RefCell},
    num::NonZeroU64,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// Names one cache, or all the stores of one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CacheId(NonZeroU64);

impl CacheId {
    pub(crate) fn unique() -> Self {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(NonZeroU64::MIN.saturating_add(ISSUED.fetch_add(1, Relaxed)))
    }
}

super::thread_local! {
    /// The first cache in which this thread holds a lock.
    static OUTERMOST: Cell<Option<CacheId>> = const { Cell::new(None) };
    /// The others, when a closure of one cache calls another.
    static NESTED: RefCell<Vec<CacheId>> = const { RefCell::new(Vec::new()) };
}

/// Marks the thread as holding a lock of a cache, until dropped.
pub(crate) struct Inside {
    nested: bool,
}

impl Inside {
    /// # Panics
    /// If the thread is inside that cache already.
    #[inline]
    pub(crate) fn enter(cache: CacheId) -> Self {
        let outermost = OUTERMOST.with(Cell::get);
        match outermost {
            None => OUTERMOST.with(|cell| cell.set(Some(cache))),
            Some(outermost) => enter_nested(outermost, cache),
        }
        Self { nested: outermost.is_some() }
    }

    /// `None` if the thread is inside any cache already.
    #[inline(always)]
    pub(crate) fn enter_outermost(cache: CacheId) -> Option<Self> {
        OUTERMOST.with(Cell::get).is_none().then(|| Self::enter(cache))
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        if self.nested { leave_nested() } else { OUTERMOST.with(|cell| cell.set(None)) }
    }
}

// The list is gone while a thread's other locals are being dropped, and they may still use a cache.
#[cold]
fn enter_nested(outermost: CacheId, cache: CacheId) {
    let among_nested = NESTED.try_with(|nested| nested.borrow().contains(&cache));
    assert!(
        outermost != cache && !among_nested.unwrap_or(false),
        "re-entrant call: a closure that runs under a slot's lock called back into the same \
         cache, which could deadlock. Return from the closure first, or use a transaction",
    );
    let _ = NESTED.try_with(|nested| nested.borrow_mut().push(cache));
}

#[cold]
fn leave_nested() {
    let _ = NESTED.try_with(|nested| nested.borrow_mut().pop());
}
