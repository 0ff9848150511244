//! Locks, atomics and per-thread state.
//!
//! The store takes them from here, so that with `--cfg shuttle` a test can explore its
//! interleavings. Hints and statistics, which no guarantee rests on, use `std`'s atomics.

mod prefetch;
mod reentry;
#[cfg(shuttle)]
mod simulated;
#[cfg(not(shuttle))]
mod slot_lock;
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

pub(crate) use prefetch::prefetch;
pub(crate) use reentry::{CacheId, Inside};
#[cfg(shuttle)]
pub(crate) use simulated::SlotLock;
#[cfg(not(shuttle))]
pub(crate) use slot_lock::SlotLock;
pub(crate) use thread_index::ThreadIndex;
