//! Locks, atomics and per-thread state.
//!
//! The store takes them from here, so that with `--cfg shuttle` a test can explore its
//! interleavings. Hints and statistics, which no guarantee rests on, use `std`'s atomics.

#[cfg(not(shuttle))]
mod biased_lock;
#[cfg(not(shuttle))]
mod lock_parts;
mod per_thread;
mod prefetch;
mod reentry;
#[cfg(shuttle)]
mod simulated;
#[cfg(all(test, not(shuttle)))]
mod tests;
mod thread_index;

#[cfg(not(shuttle))]
pub use {
    parking_lot::{Condvar, Mutex, MutexGuard},
    std::{
        sync::atomic::{AtomicBool, AtomicU64},
        thread::yield_now,
        thread_local,
    },
};
#[cfg(shuttle)]
pub use {
    shuttle::{
        sync::atomic::{AtomicBool, AtomicU64},
        thread::yield_now,
        thread_local,
    },
    simulated::{Condvar, Mutex, MutexGuard},
};

#[cfg(not(shuttle))]
pub(crate) use biased_lock::{BiasedLock, ReadGuard, WriteGuard};
pub(crate) use once_cell::race::OnceBox;
pub(crate) use per_thread::PerThread;
pub(crate) use prefetch::prefetch;
pub(crate) use reentry::{CacheId, Inside};
#[cfg(shuttle)]
pub(crate) use simulated::{BiasedLock, ReadGuard, WriteGuard};
pub(crate) use thread_index::ThreadIndex;
