//! What the biased lock is built from. Its loom model replaces this module.

pub(super) use std::sync::atomic::{
    AtomicBool, AtomicU8, AtomicUsize,
    Ordering::{Relaxed, Release, SeqCst},
};
use std::time::Duration;

use crossbeam_utils::Backoff;
pub(super) use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::ThreadIndex;
pub(super) use super::thread_index::{all_reader_flags, my_reader_flags};

/// Ending a bias costs a cache miss for each thread, so it takes this many reads to earn one.
pub(super) const READS_FOR_BIAS: u8 = 32;

pub(super) fn assign_reader_flags() {
    ThreadIndex::current();
}

/// A reader's closure may be slow, and clearing a flag wakes nobody, so this ends up sleeping.
pub(super) fn wait_while(is_busy: impl Fn() -> bool) {
    let backoff = Backoff::new();
    while is_busy() {
        if backoff.is_completed() {
            std::thread::sleep(Duration::from_micros(20));
        } else {
            backoff.snooze();
        }
    }
}
