//! Locks, atomics and per-thread state.
//!
//! The store takes them from here, so that with `--cfg shuttle` a test can explore its
//! interleavings. Hints and statistics, which no guarantee rests on, use `std`'s atomics.

mod prefetch;
mod reentry;
#[cfg(shuttle)]
mod simulated;
mod thread_index;

#[cfg(not(shuttle))]
pub use {
    parking_lot::{Condvar, Mutex, MutexGuard, RwLock},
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
    simulated::{Condvar, Mutex, MutexGuard, RwLock},
};

pub(crate) use prefetch::prefetch;
pub(crate) use reentry::{FamilyId, Inside};
pub(crate) use thread_index::ThreadIndex;
