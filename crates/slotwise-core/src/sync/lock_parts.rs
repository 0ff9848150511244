//! What the biased lock is built from. Its loom model replaces this module.

pub(super) use std::sync::atomic::{
    AtomicBool, AtomicU8, AtomicUsize,
    Ordering::{Relaxed, Release, SeqCst},
};
use std::time::Duration;

use crossbeam_utils::{Backoff, CachePadded};
pub(super) use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::ThreadIndex;

/// Ending a bias costs a cache miss for each thread, so it takes this many reads to earn one.
pub(super) const READS_FOR_BIAS: u8 = 32;

/// A thread has two flags, because a miss reads the ghost table under its partition's lock.
static READER_FLAGS: [CachePadded<[AtomicUsize; 2]>; ThreadIndex::OWNED] =
    [const { CachePadded::new([const { AtomicUsize::new(0) }; 2]) }; ThreadIndex::OWNED];

/// This thread's flags, unless it shares its index or has none yet.
#[inline(always)]
pub(super) fn my_reader_flags() -> Option<&'static [AtomicUsize; 2]> {
    Some(&READER_FLAGS[ThreadIndex::if_owned()?.get()])
}

pub(super) fn assign_reader_flags() {
    ThreadIndex::current();
}

pub(super) fn all_reader_flags() -> impl Iterator<Item = &'static AtomicUsize> {
    ThreadIndex::owned().flat_map(|thread| READER_FLAGS[thread.get()].iter())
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
