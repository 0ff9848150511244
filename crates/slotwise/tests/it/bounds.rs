//! One budget for the whole cache, kept at any size and with any number of threads.

use slotwise::{Cache, Cause, ErrorKind, Tag, Update};
use slotwise_core::raw::Usage;

use crate::support::{listened, on_threads};

/// Each value weighs as much as it says.
fn weighed(bytes: usize) -> Cache<usize> {
    Cache::builder().max_bytes(bytes, |_, &weight| weight).build()
}

#[test]
fn a_full_cache_is_full_and_admits_every_insert() {
    for capacity in [1, 7, 1000, 3000] {
        let cache = Cache::new(capacity);
        for key in 0..capacity * 3 + 20 {
            cache.insert(key, key).unwrap();
            assert_eq!(cache.get(key), Some(key));
            assert_eq!(cache.len(), capacity.min(key + 1));
        }
        cache.raw_store().audit();
    }
}

#[test]
fn inserts_on_many_threads_never_exceed_the_entries() {
    for capacity in [1, 7, 1000, 3000] {
        let cache = Cache::new(capacity);
        on_threads(16, |thread| {
            for n in 0..600 {
                cache.insert((thread % 12, n), n).unwrap();
                assert!(cache.len() <= capacity);
            }
        });
        // Of two threads that insert one key, both may have made room for it.
        assert!((cache.len() + 4) * 10 >= capacity * 9 && !cache.is_empty(), "{cache:?}");
        cache.raw_store().audit();
    }
}

#[test]
fn inserts_on_many_threads_never_exceed_the_bytes() {
    let cache = weighed(20_000);
    on_threads(16, |thread| {
        let mut rng = fastrand::Rng::with_seed(thread);
        for _ in 0..800 {
            let weight = if rng.u8(..50) == 0 { 19_000 } else { rng.usize(..500) };
            cache.insert(rng.u8(..), weight).unwrap();
            assert!(cache.bytes() <= 20_000);
        }
    });
    cache.raw_store().audit();
}

#[test]
fn every_value_leaves_once_while_threads_write_and_the_bound_moves() {
    let (cache, heard) = listened(Cache::builder().max_entries(50));
    on_threads(8, |thread| {
        let mut rng = fastrand::Rng::with_seed(thread);
        for value in thread * 1000..(thread + 1) * 1000 {
            let key = Tag(rng.u8(..20)).key(rng.u8(..8));
            match rng.u8(..3) {
                0 => cache.insert(&key, value),
                1 => cache.update(&key, |_| Update::Replace(value)),
                _ => cache.transaction(&[&key], |tx| tx.insert(&key, value)),
            }
            .unwrap();
            match rng.u8(..40) {
                0 => cache.set_max_entries(rng.usize(1..100)),
                1 => _ = cache.invalidate_tag(rng.u8(..20)),
                2..8 => _ = cache.remove(&key),
                _ => {}
            }
        }
    });
    cache.raw_store().audit();
    let left = heard().into_iter().map(|(value, _)| value);
    let mut values: Vec<u64> = left.chain(cache.iter().map(|(_, value)| value)).collect();
    values.sort_unstable();
    assert!(values.into_iter().eq(0..8000));
}

#[test]
fn one_tag_may_use_the_whole_budget() {
    let cache = Cache::new(2000);
    cache.insert_many((0..6000).map(|n| (Tag("all").key(n), n))).unwrap();
    assert_eq!(cache.keys_of_tag("all").len(), 2000);
    cache.raw_store().audit();
}

#[test]
fn one_value_may_use_the_whole_budget_and_not_a_byte_more() {
    let cache = weighed(10_000);
    cache.insert("big", 0).unwrap();
    let most = 10_000 - cache.bytes();
    cache.insert_many((0..50).map(|n| (n, 100))).unwrap();
    cache.insert("big", most).unwrap();
    assert_eq!((cache.len(), cache.bytes()), (1, 10_000));
    for too_much in [most + 1, usize::MAX] {
        cache.insert("big", 1).unwrap();
        assert_eq!(cache.insert("big", too_much).unwrap_err().kind(), ErrorKind::TooLarge);
        assert_eq!(cache.get("big"), None);
    }
}

#[test]
fn a_cache_of_no_entries_refuses_writes_and_still_loads() {
    let cache = Cache::new(0);
    assert_eq!(cache.insert("k", 1).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(cache.get_or_insert_with("k", || 2), 2);
    assert!(cache.is_empty());
}

#[test]
fn an_unbounded_cache_can_be_bounded_later() {
    let (cache, heard) = listened(Cache::builder());
    cache.insert_many((0..3000).map(|n| (n, n))).unwrap();
    cache.set_max_entries(10);
    assert_eq!(cache.len(), 10);
    assert_eq!(heard().iter().filter(|(_, cause)| *cause == Cause::Evicted).count(), 2990);
    cache.set_max_entries(None);
    cache.insert_many((3000..3100).map(|n| (n, n))).unwrap();
    assert_eq!(cache.len(), 110);
    cache.raw_store().audit();
}

#[test]
fn an_eviction_far_below_the_bound_allocates_nothing_for_that_bound() {
    // An insert meets this when the bound is raised under it. Reserving gets there on one thread.
    let entries = 1 << 61;
    let cache = Cache::new(entries);
    cache.insert("k", ()).unwrap();
    drop(
        cache
            .raw_store()
            .reserve(slotwise::Slot::of("k"), Usage { entries: entries as u64, bytes: 0 })
            .unwrap(),
    );
    assert_eq!((cache.len(), cache.stats().evictions), (0, 1));
}

#[test]
fn removals_do_not_grow_the_eviction_queues() {
    for distinct in [1, 50_000] {
        let cache = Cache::new(1_000_000);
        for key in (0..distinct).cycle().take(50_000) {
            cache.insert(key, ()).unwrap();
            cache.remove(key);
        }
        let handles = cache.raw_store().queued_handles();
        assert!(handles < 10_000, "{handles} for {distinct} keys");
    }
}

#[test]
fn keys_that_return_soon_after_their_eviction_outlast_a_sweep() {
    let cache = Cache::builder().max_entries(1000).seed(1).build();
    for keys in [0..1200, 1000..1100, 2000..5000] {
        keys.for_each(|key| cache.get_or_insert_with(key, || ()));
    }
    let kept = (1000..1100).filter(|key| cache.contains_key(key)).count();
    assert!(kept >= 90, "{kept}");
}

#[test]
fn keys_in_use_outlast_a_sweep_of_cold_ones() {
    let cache = Cache::new(1000);
    for key in (0..4).flat_map(|_| 0..500) {
        cache.get_or_insert_with(("hot", key), || ());
    }
    cache.insert_many((0..10_000).map(|key| (key, ()))).unwrap();
    let kept = (0..500).filter(|key| cache.contains_key(("hot", key))).count();
    assert!(kept >= 480, "{kept}");
}

#[test]
fn the_largest_bound_is_a_bound_like_any_other() {
    let cache = Cache::builder().max_entries(usize::MAX).max_bytes(1 << 30, |_, _| 0).build();
    cache.set_max_bytes(None);
    cache.insert_many((0..1000).zip(0u64..)).unwrap();
    assert_eq!(cache.len(), 1000);
}

#[test]
fn a_large_slot_keeps_its_weight_through_overwrites_and_removals() {
    let cache = weighed(1 << 30);
    for weight in [10, 3] {
        cache.insert_many((0..2000).map(|n| (Tag("t").key(n), weight))).unwrap();
    }
    cache.remove(Tag("t").key(7));
    cache.raw_store().audit();
    cache.clear();
    assert_eq!(cache.bytes(), 0);
}
