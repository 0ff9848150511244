//! `Eviction::Lru`.

use slotwise::{Cache, Cause, Eviction, Update};

use crate::support::{listened, on_threads};

#[test]
fn on_one_thread_the_least_recently_used_goes_first() {
    const CAPACITY: usize = 50;
    let (cache, heard) = listened(Cache::builder().max_entries(CAPACITY).eviction(Eviction::Lru));
    let (mut random, mut oldest_first) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..20_000 {
        let key = random.u64(..100);
        let is_present = oldest_first.contains(&key);
        let is_used = match random.u8(..8) {
            0 | 1 => cache.insert(key, key).is_ok(),
            2 => cache.update(key, |_| Update::Replace(key)).is_ok(),
            3 | 4 => cache.get(key).is_some(),
            5 => cache.read(key, |_| ()).is_some(),
            6 => cache.remove(key).is_some() != is_present,
            _ => {
                assert_eq!(
                    (cache.peek(key).is_some(), cache.contains_key(key)),
                    (is_present, is_present)
                );
                continue;
            }
        };
        oldest_first.retain(|&other| other != key);
        oldest_first.extend(is_used.then_some(key));
        let evicted = heard().into_iter().filter(|it| it.1 == Cause::Evicted).map(|it| it.0);
        assert!(evicted.eq(oldest_first.drain(..oldest_first.len().saturating_sub(CAPACITY))));
    }
    cache.raw_store().audit();
}

#[test]
fn every_threads_reads_count_before_an_eviction() {
    let cache = Cache::builder().max_entries(1000).eviction(Eviction::Lru).build();
    cache.insert_many((0..1000).map(|key| (key, ()))).unwrap();
    on_threads(4, |thread| (thread..500).step_by(4).for_each(|key| cache.get(key).unwrap()));
    cache.insert_many((1000..1500).map(|key| (key, ()))).unwrap();
    assert!((0..1000).all(|key| cache.contains_key(key) == (key < 500)));
}

#[test]
fn threads_keep_the_bound_and_removals_leave_no_growing_list() {
    let cache = Cache::builder().max_entries(100).eviction(Eviction::Lru).build();
    on_threads(4, |thread| {
        for key in 0..5000 {
            cache.insert((thread, key), ()).unwrap();
            cache.get((thread, key / 2));
            cache.remove((thread, key - i32::from(key % 3 > 0)));
            assert!(cache.len() <= 100);
        }
    });
    cache.raw_store().audit();
    assert!(cache.raw_store().queued_handles() < 500);
}

#[test]
fn a_bound_that_comes_later_knows_the_order() {
    let cache = Cache::builder().eviction(Eviction::Lru).build();
    cache.insert_many((0..100).map(|key| (key, ()))).unwrap();
    cache.set_max_entries(3);
    assert!((97..100).all(|key| cache.contains_key(key)));
}
