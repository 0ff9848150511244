//! Hit ratios of the default policy on patterns that have tripped other policies.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use slotwise::Cache;

use crate::support::on_threads;

const CAPACITY: usize = 10_000;

#[derive(Clone, Copy, Debug)]
enum Pattern {
    /// Each key is read once, this many inserts after its own, as a one-time code is.
    ReadOnce(u64),
    /// The same, and a miss stores the key again.
    ReadOnceAndReload(u64),
    /// Each key is read four times, this many inserts apart.
    ReadFourTimes(u64),
    /// A loop over this many keys.
    Loop(u64),
    /// A few of 100,000 keys take most reads.
    Skewed,
}

use Pattern::*;

/// Runs a pattern on keys of its own, and returns the percent of hits in its second half.
fn run(cache: &Cache<()>, pattern: Pattern, threads: u64) -> f64 {
    let (base, next) = (cache.stats().inserts << 20, AtomicU64::new(0));
    let insert = |key: u64| cache.insert(base + key, ()).unwrap();
    let read = |key: Option<u64>| key.map(|key| cache.get(base + key));
    let load = |key| read(key).filter(Option::is_none).and(key).into_iter().for_each(insert);
    let step = |at: u64| match pattern {
        ReadOnce(gap) => _ = (insert(at), read(at.checked_sub(gap))),
        ReadOnceAndReload(gap) => _ = (insert(at), load(at.checked_sub(gap))),
        ReadFourTimes(gap) => {
            insert(at);
            (1..=4).for_each(|times| _ = read(at.checked_sub(times * gap)));
        }
        Loop(keys) => load(Some(at % keys)),
        // The inverse of Zipf's distribution with the exponent 0.9.
        Skewed => load(Some((1.0 + 2.162 * fastrand::Rng::with_seed(at).f64()).powi(10) as u64)),
    };
    let steps = if let Loop(keys) = pattern { 10 * keys } else { 100_000 };
    let [before, after] = [steps / 2, steps].map(|end| {
        let take = || next.fetch_update(Relaxed, Relaxed, |at| (at < end).then_some(at + 1)).ok();
        let work = |_| std::iter::from_fn(take).for_each(step);
        // The stripe that a new thread begins in depends on which other threads are alive.
        if threads == 1 {
            work(0)
        } else {
            on_threads(threads, work)
        }
        cache.stats()
    });
    let (hits, misses) = (after.hits - before.hits, after.misses - before.misses);
    100.0 * hits as f64 / (hits + misses) as f64
}

#[track_caller]
fn assert_hits(threads: u64, phases: &[(Pattern, f64)]) {
    let cache = Cache::builder().seed(1).max_entries(CAPACITY).build();
    for &(pattern, at_least) in phases {
        let hits = run(&cache, pattern, threads);
        assert!(hits >= at_least, "{pattern:?} hit {hits:.1}% on {threads} threads");
    }
}

#[test]
fn keys_that_are_read_once_are_there_to_be_read() {
    assert_hits(1, &[(ReadOnce(1000), 99.0)]);
    assert_hits(1, &[(Skewed, 60.0), (ReadOnce(4000), 99.0), (Skewed, 58.0)]);
}

#[test]
fn keys_that_are_reloaded_or_read_a_few_times_are_kept() {
    assert_hits(1, &[(ReadOnceAndReload(2000), 97.0), (ReadFourTimes(1500), 95.0)]);
}

#[test]
fn a_loop_longer_than_the_cache_keeps_a_part_of_itself() {
    assert_hits(1, &[(Loop(15_000), 60.0)]);
    assert_hits(1, &[(ReadOnce(4000), 98.0), (Loop(15_000), 55.0)]);
}

#[test]
fn several_threads_share_one_policy() {
    assert_hits(3, &[(Loop(15_000), 50.0), (ReadOnce(2000), 90.0), (Skewed, 56.0)]);
}

#[test]
fn large_values_that_nobody_reads_give_way_to_small_ones() {
    for size in [1000, 10_000] {
        let cache = Cache::builder().seed(1).max_bytes(64 << 20, |_, &size| size).build();
        cache.insert_many((0..128).map(|key| (("large", key), 1 << 20))).unwrap();
        let keys = (32 << 20) / size;
        let pass = || (0..keys).filter(|key| cache.insert_if_absent(key, size).unwrap()).count();
        let read_pass = || (0..keys).for_each(|key| _ = cache.get_or_insert_with(key, || size));
        (0..10).for_each(|_| read_pass());
        assert!(pass() < keys / 100, "values of {size} bytes");
    }
}
