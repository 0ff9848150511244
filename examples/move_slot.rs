//! Moves one slot from a cache to another while four threads go on counting in it:
//! `cargo run --example move_slot`.
//!
//! The writers follow Redis's rule for a slot that is moving: a key that the source still has is
//! written there, and any other at the target.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use slotwise::{Cache, Result, Slot};

const COUNTERS: u64 = 100_000;
const WRITERS: u64 = 4;

fn key(counter: u64) -> String {
    format!("{{visits}}:{counter}")
}

/// Counts until told to stop, half the time on one hot key, and returns how often it did.
fn write(source: &Cache<u64>, target: &Cache<u64>, seed: u64, stop: &AtomicBool) -> Result<u64> {
    let (mut random, mut writes) = (fastrand::Rng::with_seed(seed), 0);
    while !stop.load(Relaxed) {
        let key = key(if random.bool() { 0 } else { random.u64(..COUNTERS) });
        if source.modify(&key, |count| *count += 1)?.is_none() {
            target.modify(&key, |count| *count += 1)?;
        }
        writes += 1;
    }
    Ok(writes)
}

fn move_slot(source: &Cache<u64>, target: &Cache<u64>, slot: Slot) -> Result<()> {
    let (start, mut sent, mut moved) = (Instant::now(), 0, 0);
    let mut export = source.export_slot(slot)?.max_keys(1000);
    while let Some(batch) = export.next_batch()? {
        // `batch.to_bytes()` would cross a network here.
        thread::sleep(Duration::from_micros(200));
        target.import(&batch)?;
        sent += batch.len();
        moved += export.acknowledge(&batch);
    }
    let (elapsed, resent) = (start.elapsed(), sent - moved);
    println!("moved {moved} keys of slot {slot} in {elapsed:.0?}, with {resent} resends");
    Ok(())
}

fn main() -> Result<()> {
    let (source, target) = (&Cache::default(), &Cache::default());
    source.insert_many((0..COUNTERS).map(|counter| (key(counter), 0)))?;

    let stop = &AtomicBool::new(false);
    let writes = thread::scope(|scope| {
        let spawn = |seed| scope.spawn(move || write(source, target, seed, stop));
        let writers: Vec<_> = (0..WRITERS).map(spawn).collect();
        let outcome = move_slot(source, target, Slot::of("visits"));
        stop.store(true, Relaxed);
        outcome?;
        writers.into_iter().map(|it| it.join().expect("a writer panicked")).sum::<Result<u64>>()
    })?;

    let counted: u64 = target.iter().map(|(_, count)| count).sum();
    println!("{writes} writes ran meanwhile, and the target has counted {counted}");
    assert_eq!((source.len(), target.len() as u64, counted), (0, COUNTERS, writes));
    Ok(())
}
