//! Spreading a pass over a snapshot's slots across threads.

use std::{
    num::NonZero,
    panic,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use super::SLOTS_PER_STEP;
use crate::Result;

/// Less than this for each thread is done before the thread has started.
const BYTES_PER_THREAD: usize = 512 << 10;
/// More would only queue for the eviction policy's stripes.
const MAX_THREADS: usize = 8;

/// How many threads a snapshot of this length deserves.
pub(super) fn threads_for(bytes: usize) -> usize {
    match (bytes / BYTES_PER_THREAD).min(MAX_THREADS) {
        0 | 1 => 1,
        wanted => wanted.min(thread::available_parallelism().map_or(1, NonZero::get)),
    }
}

/// Runs `work` on `items`, some at a time, until the first error. The calling thread takes part,
/// and runs `between` after each of its steps.
pub(super) fn share<T: Sync>(
    items: &[T],
    threads: usize,
    work: impl Fn(&[T]) -> Result<()> + Sync,
    mut between: impl FnMut(),
) -> Result<()> {
    // A few big slots are shared out singly.
    let step = (items.len() / (threads * 16)).clamp(1, SLOTS_PER_STEP);
    let next = AtomicUsize::new(0);
    let take_steps = |between: &mut dyn FnMut()| {
        while let Some(rest @ [_, ..]) = items.get(next.fetch_add(step, Relaxed)..) {
            work(&rest[..step.min(rest.len())])
                .inspect_err(|_| next.store(items.len(), Relaxed))?;
            between();
        }
        Ok(())
    };
    thread::scope(|scope| {
        // If the system has no thread to spare, the others do its part.
        let spawn = |_| {
            let builder = thread::Builder::new().name("slotwise-load".into());
            builder.spawn_scoped(scope, || take_steps(&mut || {})).ok()
        };
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut outcome = take_steps(&mut between);
        for helper in helpers {
            outcome =
                outcome.and(helper.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        }
        outcome
    })
}
