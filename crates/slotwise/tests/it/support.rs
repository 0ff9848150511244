//! Helpers that several topics share.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Barrier, Mutex, OnceLock},
    thread,
    time::Duration,
};

use slotwise::{Cache, CacheBuilder, Cause};

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Runs `work(thread's number)` on that many threads, started together.
pub fn on_threads(threads: u64, work: impl Fn(u64) + Sync) {
    let (start, work) = (&Barrier::new(threads as usize), &work);
    thread::scope(|scope| {
        for number in 0..threads {
            scope.spawn(move || {
                start.wait();
                work(number);
            });
        }
    });
}

/// The message of the panic that `f` must end in.
#[track_caller]
pub fn panic_of<R>(f: impl FnOnce() -> R) -> String {
    let panic = panic::catch_unwind(AssertUnwindSafe(f)).err().expect("a panic");
    panic.downcast_ref::<&str>().map(ToString::to_string).or(panic.downcast_ref().cloned()).unwrap()
}

/// A cache, and a function that takes what its listener has heard so far.
pub fn listened(builder: CacheBuilder<u64>) -> (Cache<u64>, impl Fn() -> Vec<(u64, Cause)>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let cache = builder
        .on_removal(move |_, &value, cause| log.lock().unwrap().push((value, cause)))
        .build();
    (cache, move || std::mem::take(&mut *heard.lock().unwrap()))
}

/// A cache whose listener is given the cache.
pub fn calling_back(
    builder: CacheBuilder<u64>,
    listener: impl Fn(&Cache<u64>, &[u8], u64) + Send + Sync + 'static,
) -> Cache<u64> {
    let handle = Arc::new(OnceLock::new());
    let known = handle.clone();
    let cache = builder
        .on_removal(move |key, &value, _| listener(known.get().unwrap(), key, value))
        .build();
    handle.get_or_init(|| cache).clone()
}
