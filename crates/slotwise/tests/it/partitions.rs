//! Slots share a lock while a cache is small, and no call can tell.

use std::{collections::BTreeSet, thread};

use slotwise::{Cache, Cursor, Error, Eviction, Slot, Update};

use crate::support::on_threads;

#[test]
fn partitions_appear_only_as_they_are_needed() {
    let cache = Cache::<u64>::default();
    cache.insert_many((0..500).zip(0..)).unwrap();
    cache.retain(|_, value| value % 2 == 0);
    assert_eq!((cache.iter().count(), cache.get_or_insert_with("k", || 1)), (250, 1));
    cache.clear();
    assert_eq!(cache.count_keys_in_slot(Slot::of("k")), 0);
    assert_eq!(cache.raw_store().partition_count(), 1);
    cache.insert_many((0..5000).zip(0..)).unwrap();
    assert_eq!(cache.raw_store().partition_count(), 256);
    cache.update(1, |_| Update::Keep).unwrap();
    assert_eq!(cache.raw_store().partition_count(), 256 + 63);
    cache.raw_store().audit();
}

#[test]
fn a_closure_holds_up_no_call_on_a_neighbouring_slot() {
    let is_neighbour = |key: &u64| Slot::of(key).index() == Slot::of("k").index() ^ 1;
    let neighbour = (0..).find(is_neighbour).unwrap();
    type Call = fn(&Cache<u64>, &dyn Fn());
    let calls: [Call; 4] = [
        |cache, meanwhile| cache.read("k", |_| meanwhile()).unwrap(),
        |cache, meanwhile| cache.modify("k", |_| meanwhile()).unwrap().unwrap(),
        |cache, meanwhile| cache.compute("k", |_| (Update::Keep, meanwhile())).unwrap(),
        |cache, meanwhile| {
            cache.transaction(&["k"], |_| Ok::<_, Error>(()).map(|()| meanwhile())).unwrap()
        },
    ];
    for call in calls {
        let cache = Cache::new(100);
        cache.insert("k", 1).unwrap();
        // This would never return if the other thread had to wait.
        call(&cache, &|| {
            thread::scope(|scope| _ = scope.spawn(|| cache.insert(neighbour, 2).unwrap()))
        });
        assert_eq!(cache.get(neighbour), Some(2));
    }
}

#[test]
fn an_insert_finds_its_victims_beyond_a_locked_tag() {
    for eviction in [Eviction::Adaptive, Eviction::Lru] {
        let cache = Cache::builder().max_entries(1000).eviction(eviction).build();
        let key = |n| if (250..750).contains(&n) { format!("{n}") } else { format!("{{t}}{n}") };
        cache.insert_many((0..1000).map(|n| (key(n), n))).unwrap();
        let insert = || thread::scope(|scope| scope.spawn(|| cache.insert("other", 1)).join());
        cache.compute("{t}0", |_| (Update::Keep, insert())).unwrap().unwrap().unwrap();
    }
}

#[test]
fn a_cursor_survives_every_split() {
    let cache = Cache::builder().seed(1).split_partitions_at(300).build();
    cache.insert_many((0..200).map(|key| (key, ()))).unwrap();
    let (mut next, mut seen) = (Some(Cursor::START), BTreeSet::new());
    for step in 0.. {
        let Some(cursor) = next else { break };
        let page = cache.scan(cursor, if step < 10 { 7 } else { 2000 });
        assert!(page.keys.into_iter().all(|key| seen.insert(key)), "a key came twice");
        if step < 10 {
            cache.insert_many((0..2 << step).map(|key| ((step, key), ()))).unwrap();
            (0..step * 5).for_each(|key| _ = cache.read(key, |_| ()));
        }
        next = page.next;
    }
    assert!((0..200).all(|key: u8| seen.contains(key.to_string().as_bytes())));
    assert!(cache.raw_store().partition_count() > 1000);
}

#[test]
fn a_split_under_other_threads_loses_no_key_and_no_invalidation() {
    for _ in 0..5 {
        let cache = Cache::builder().split_partitions_at(3).build();
        let guard = cache.get_or_guard("loading").unwrap_err();
        on_threads(4, |thread| {
            for key in 0..500 {
                cache.insert((thread, key), key).unwrap();
                assert_eq!(cache.get((thread, key / 2)), Some(key / 2));
            }
        });
        cache.remove("loading");
        assert!(!guard.insert(1).unwrap());
        assert_eq!(cache.len(), 2000);
        cache.raw_store().audit();
    }
}

#[test]
fn an_insert_passes_over_4000_locked_victims() {
    let cache = Cache::builder().max_entries(5000).eviction(Eviction::Lru).seed(1).build();
    let key = |n| if n < 4000 { format!("{{t}}{n}") } else { format!("{n}") };
    (0..5000).for_each(|n| cache.insert(key(n), n).unwrap());
    let insert = || thread::scope(|scope| scope.spawn(|| cache.insert("other", 1)).join());
    cache.compute("{t}0", |_| (Update::Keep, insert())).unwrap().unwrap().unwrap();
    assert!(cache.contains_key("other") && !cache.contains_key(key(4000)));
}
