//! Saving and loading.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, UNIX_EPOCH},
};

use slotwise::{
    Bincode, Cache, CacheBuilder, Codec, Error, LoadReport, ManualClock, Slot, SnapshotOptions,
    Text, Ttl,
};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn left(count: u64) -> Option<Ttl> {
    Some(Ttl::Left(seconds(count)))
}

/// A builder whose clock stands this long after the fixtures were saved.
fn at<V: Send + Sync + 'static>(elapsed: u64) -> CacheBuilder<V> {
    Cache::builder().clock(ManualClock::starting_at(UNIX_EPOCH + seconds((1 << 30) + elapsed)))
}

fn saved<V, C: Codec<V>>(cache: &Cache<V, C>) -> Vec<u8> {
    let mut file = Vec::new();
    let report = cache.save_to(&mut file, SnapshotOptions::new()).unwrap();
    assert_eq!(report.bytes, file.len() as u64);
    file
}

/// Loaded, expired, already present, no room.
fn load<V: Send + Sync, C: Codec<V>>(cache: &Cache<V, C>, file: &[u8]) -> [u64; 4] {
    let LoadReport { loaded, expired, already_present, no_room, .. } =
        cache.load_from(file, SnapshotOptions::new()).unwrap();
    cache.raw_store().audit();
    [loaded, expired, already_present, no_room]
}

#[test]
fn a_file_big_enough_for_several_threads_comes_back_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cache.snapshot");
    let [source, target] = [(); 2].map(|()| Cache::<String>::new(12_001));
    source.insert_many((0..10_000).map(|key| (key, format!("{key:120}")))).unwrap();
    source.insert_many((0..2000).map(|key| (format!("{{big}}{key}"), String::new()))).unwrap();
    source.insert("", "x".repeat(300_000)).unwrap();

    let mut reports = [Vec::new(), Vec::new()];
    let [saving, loading] =
        reports.each_mut().map(|seen| SnapshotOptions::new().on_progress(|step| seen.push(step)));
    assert_eq!(source.save_with(&path, saving).unwrap().entries, 12_001);
    assert_eq!(target.load_with(&path, loading).unwrap().loaded, 12_001);
    assert!(target.iter().collect::<BTreeMap<_, _>>() == source.iter().collect());
    target.raw_store().audit();
    for steps in reports {
        assert!(steps.is_sorted_by_key(|step| step.done));
        assert!(steps.iter().all(|step| step.total == steps.last().unwrap().done));
    }
}

#[test]
fn the_first_format_is_read_and_written_as_specified() {
    let file = include_bytes!("../fixtures/v1-bincode.snapshot");
    let cache = at::<u64>(0).codec(Bincode::with_version(3)).build();
    assert_eq!(load(&cache, file), [2, 0, 0, 0]);
    assert_eq!(saved(&cache), file);
    assert_eq!(cache.get_many(&["foo", "bar"]), [Some(300), Some(7)]);

    let file = include_bytes!("../fixtures/v1-text.snapshot");
    let cache =
        at::<String>(0).codec(Text).time_to_idle(seconds(99)).refresh_after(seconds(99)).build();
    assert_eq!(load(&cache, file), [1, 0, 0, 0]);
    assert_eq!(saved(&cache), file);
    assert_eq!(cache.get("foo").unwrap(), "größe");
}

#[test]
fn deadlines_run_while_the_app_is_down() {
    let source = at::<u64>(0).build();
    source.insert("forever", 0).unwrap();
    source.insert_with_ttl("short", 1, seconds(10)).unwrap();
    source.insert_with_ttl("long", 2, seconds(100)).unwrap();
    let target = at::<u64>(10).time_to_live(seconds(5)).build();
    assert_eq!(load(&target, &saved(&source)), [2, 1, 0, 0]);
    assert_eq!([target.ttl("long"), target.ttl("forever")], [left(90), Some(Ttl::Forever)]);
}

#[test]
fn an_idle_deadline_runs_on_and_slides_again() {
    let source = at::<u64>(0).time_to_idle(seconds(30)).build();
    source.insert("k", 1).unwrap();
    let (idling, plain) = (at::<u64>(10).time_to_idle(seconds(30)).build(), at::<u64>(10).build());
    for (target, after_a_read) in [(idling, 30), (plain, 20)] {
        load(&target, &saved(&source));
        assert_eq!(target.ttl("k"), left(20));
        target.get("k");
        assert_eq!(target.ttl("k"), left(after_a_read));
    }
}

#[test]
fn live_keys_are_neither_replaced_nor_evicted() {
    let (source, target) = (Cache::<u64>::default(), Cache::<u64>::new(10));
    source.insert_many((0..100).map(|key| (key, 0))).unwrap();
    target.insert_many((96..104).map(|key| (key, 1))).unwrap();
    assert_eq!(load(&target, &saved(&source)), [2, 0, 4, 94]);
    assert!((96..104).all(|key| target.get(key) == Some(1)));
}

#[test]
fn a_smaller_cache_keeps_the_hottest() {
    let source = Cache::<u64>::default();
    for key in 1000..1400 {
        source.insert(key, key % 2).unwrap();
        (0..key % 2).for_each(|_| _ = source.get(key));
    }
    let weight = 1000 + source.bytes() / 400;
    let by_bytes = Cache::<u64>::builder().max_bytes(250 * weight, |_, _| 1000).build();
    for target in [Cache::new(250), by_bytes] {
        assert_eq!(load(&target, &saved(&source)), [250, 0, 0, 150]);
        let kept = [0, 1].map(|hits| target.iter().filter(|(_, it)| *it == hits).count());
        assert_eq!(kept, [50, 200]);
    }
}

#[test]
fn only_the_chosen_slots_are_saved_or_loaded() {
    let (source, target) = (Cache::<u64>::default(), Cache::<u64>::default());
    source.insert_many([("a", 1), ("b", 2), ("c", 3)]).unwrap();
    let of = |keys: [&str; 3]| SnapshotOptions::new().slots(keys.map(Slot::of));
    let mut file = Vec::new();
    assert_eq!(source.save_to(&mut file, of(["b", "a", "b"])).unwrap().entries, 2);
    target.load_from(&file, of(["b", "c", "b"])).unwrap();
    assert_eq!(target.get_many(&["a", "b", "c"]), [None, Some(2), None]);
}

#[test]
fn no_transaction_is_torn() {
    let cache = Cache::<i64>::default();
    let keys: Vec<_> = (0..2000).map(|account| format!("{{bank}}{account}")).collect();
    cache.insert_many(keys.iter().map(|key| (key, 0))).unwrap();
    let is_done = AtomicBool::new(false);
    let sums: Vec<i64> = thread::scope(|scope| {
        scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(5);
            while !is_done.load(SeqCst) {
                let pair = [(); 2].map(|()| &keys[random.usize(..keys.len())]);
                let transfer = cache.transaction(&pair, |tx| {
                    for (key, change) in pair.into_iter().zip([1, -1]) {
                        let balance = tx.get(key)?.copied().unwrap();
                        tx.insert(key, balance + change)?;
                    }
                    Ok::<_, Error>(())
                });
                transfer.unwrap();
            }
        });
        let sum = |_| {
            let (copy, mut file) = (Cache::<i64>::default(), Vec::new());
            cache.save_to(&mut file, SnapshotOptions::new().slots([Slot::of("bank")])).ok()?;
            copy.load_from(&file, SnapshotOptions::new()).ok()?;
            Some(copy.iter().map(|(_, balance)| balance).sum::<i64>())
        };
        let sums = (0..10).filter_map(sum).collect();
        is_done.store(true, SeqCst);
        sums
    });
    assert_eq!(sums, [0; 10]);
}
