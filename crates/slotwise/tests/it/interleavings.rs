//! Small races, each under many of shuttle's schedules. Only these tests run in such a build:
//!
//! ```text
//! RUSTFLAGS="--cfg shuttle" cargo test -p slotwise --test it --target-dir target/shuttle interleavings
//! ```

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use shuttle::{
    Config, Runner,
    scheduler::{PctScheduler, RandomScheduler},
    thread,
};
use slotwise::{Cache, Error, ErrorKind, Update};

use crate::support::listened;

const SCHEDULES: usize = 150;
const A: &str = "{t}a";
const B: &str = "{t}b";

/// Random schedules switch threads often. PCT's switch rarely, which lets one thread overtake another.
fn explore(race: impl Fn() + Clone + Send + Sync + 'static) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    Runner::new(RandomScheduler::new_from_seed(1, SCHEDULES), config.clone()).run(race.clone());
    Runner::new(PctScheduler::new_from_seed(1, 3, SCHEDULES), config).run(race);
}

/// Runs each call on a thread of its own, and returns their results.
fn race<R: Send + 'static, const N: usize>(
    cache: &Cache<u64>,
    calls: [fn(&Cache<u64>) -> R; N],
) -> [R; N] {
    let threads = calls.map(|call| {
        let cache = cache.clone();
        thread::spawn(move || call(&cache))
    });
    threads.map(|thread| thread.join().unwrap())
}

/// Its partitions split while the threads race.
fn builder() -> slotwise::CacheBuilder<u64> {
    Cache::builder().seed(1).split_partitions_at(1)
}

fn increment(count: Option<&u64>) -> Update<u64> {
    Update::Replace(count.unwrap_or(&0) + 1)
}

#[test]
fn inserts_evictions_and_removals_keep_the_bound_and_lose_no_value() {
    fn insert(cache: &Cache<u64>, key: &str, value: u64) {
        cache.insert(key, value).unwrap();
        assert!(cache.len() <= cache.bounds().entries.unwrap());
    }
    for capacity in [1, 2] {
        explore(move || {
            let (cache, heard) = listened(builder().max_entries(capacity));
            insert(&cache, "x", 0);
            race(
                &cache,
                [
                    |cache| {
                        [(A, 1), ("x", 2)]
                            .into_iter()
                            .for_each(|(key, value)| insert(cache, key, value))
                    },
                    |cache| {
                        [("y", 3), (B, 4)]
                            .into_iter()
                            .for_each(|(key, value)| insert(cache, key, value))
                    },
                    |cache| ["x", A].into_iter().for_each(|key| _ = cache.remove(key)),
                ],
            );
            let mut values: Vec<u64> =
                cache.get_many(&["x", "y", A, B]).into_iter().flatten().collect();
            assert_eq!(cache.len(), values.len());
            values.extend(heard().iter().map(|left| left.0));
            values.sort_unstable();
            assert_eq!(values, [0, 1, 2, 3, 4]);
        });
    }
}

#[test]
fn commits_and_a_shrinking_bound_end_within_it() {
    explore(|| {
        let cache = builder().max_entries(3).build();
        race(
            &cache,
            [
                |cache| _ = cache.transaction(&[A, B], |tx| tx.insert(A, 1).and(tx.insert(B, 2))),
                |cache| cache.update("x", increment).unwrap(),
                |cache| cache.insert("y", 3).unwrap(),
                |cache| cache.set_max_entries(1),
            ],
        );
        let held = cache.get_many(&["x", "y", A, B]).into_iter().flatten().count();
        assert!(held <= 1 && held == cache.len(), "{held} in {cache:?}");
    });
}

#[test]
fn racing_callers_run_one_loader() {
    explore(|| {
        let (cache, loads) = (builder().build(), Arc::new(AtomicU64::new(0)));
        let callers = [false, false, true].map(|is_task| {
            let (cache, loads) = (cache.clone(), loads.clone());
            let load = move || loads.fetch_add(1, SeqCst);
            thread::spawn(move || match is_task {
                true => shuttle::future::block_on(
                    cache.get_or_insert_with_async(A, || async { load() }),
                ),
                false => cache.get_or_insert_with(A, load),
            })
        });
        assert_eq!(callers.map(|caller| caller.join().unwrap()), [0; 3]);
    });
}

#[test]
fn a_load_never_outlives_the_invalidation_that_follows_a_change() {
    let invalidations: [fn(&Cache<u64>); 3] = [
        |cache| _ = cache.remove(A),
        |cache| _ = cache.invalidate_tag("t"),
        |cache| cache.insert(A, 2).unwrap(),
    ];
    for invalidate in invalidations {
        explore(move || {
            let cache = builder().build();
            cache.insert("source", 1).unwrap();
            let reader = cache.clone();
            let reader = thread::spawn(move || {
                reader.get_or_insert_with(A, || reader.get("source").unwrap())
            });
            cache.insert("source", 2).unwrap();
            invalidate(&cache);
            reader.join().unwrap();
            assert_ne!(cache.get(A), Some(1));
            assert_eq!(cache.raw_store().open_tickets(), 0);
        });
    }
}

#[test]
fn an_optimistic_commit_loses_no_update() {
    fn optimistically(cache: &Cache<u64>) -> bool {
        let watch = cache.watch(&[A]).unwrap();
        let count = cache.get(A).unwrap_or(0);
        let committed = cache.commit(watch, |tx| tx.insert(A, count + 1));
        committed.inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Conflict)).is_ok()
    }
    explore(|| {
        let cache = builder().build();
        let done = race(
            &cache,
            [optimistically, optimistically, |cache| cache.update(A, increment).is_ok()],
        );
        assert_eq!(cache.get(A), Some(done.into_iter().map(u64::from).sum()));
    });
}

#[test]
fn no_reader_sees_half_of_a_commit_or_an_invalidation() {
    explore(|| {
        let cache = builder().build();
        race(
            &cache,
            [
                |cache| {
                    cache
                        .transaction(&[A, B], |tx| {
                            tx.update(A, increment).and(tx.update(B, increment))
                        })
                        .unwrap()
                },
                |cache| assert_ne!(cache.invalidate_tag("t"), 1),
                |cache| {
                    assert!(
                        cache
                            .read_transaction(&[A, B], |tx| Ok::<_, Error>(
                                tx.get(A)? == tx.get(B)?
                            ))
                            .unwrap()
                    )
                },
            ],
        );
    });
}
