//! A scan gives every key that was there throughout, once.

use std::collections::HashSet;

use slotwise::{Cache, Cursor, KeyBuf, Tag};

#[test]
fn a_scan_survives_growth_and_shrinkage() {
    let spread: fn(u32) -> KeyBuf = |n| Tag(n % 50).key(n);
    for key in [spread, |n| Tag("one").key(n)] {
        let cache = Cache::default();
        cache.insert_many((0..600).map(|n| (key(n), ()))).unwrap();
        let (mut seen, mut next, mut pages) = (Vec::new(), Some(Cursor::START), 0);
        while let Some(cursor) = next {
            // A cursor may travel as a number.
            let page = cache.scan(u64::from(cursor).into(), 120);
            seen.extend(page.keys);
            (next, pages) = (page.next, pages + 1);
            let passing = (1000..5000).map(key);
            match pages % 3 {
                1 => cache.insert_many(passing.map(|key| (key, ()))).unwrap(),
                2 => passing.for_each(|key| _ = cache.remove(key)),
                _ => {}
            }
        }
        assert!(pages > 3);
        let distinct: HashSet<_> = seen.iter().map(Vec::as_slice).collect();
        assert_eq!(distinct.len(), seen.len());
        assert!((0..600).all(|n| distinct.contains(&key(n)[..])));
        cache.raw_store().audit();
    }
}

#[test]
fn the_body_of_a_loop_over_the_cache_may_write_to_it() {
    let cache = Cache::default();
    cache.insert_many((0..2000).map(|n| (Tag("one").key(n), n))).unwrap();
    assert_eq!(cache.iter().filter(|(key, value)| cache.remove(key) == Some(*value)).count(), 2000);
}

#[test]
fn retain_visits_each_entry_of_a_large_slot_once() {
    let (cache, mut visits) = (Cache::default(), 0);
    cache.insert_many((0..5000).map(|n| (Tag("one").key(n), n))).unwrap();
    cache.retain(|_, n| {
        visits += 1;
        n % 100 == 0
    });
    assert_eq!((visits, cache.len()), (5000, 50));
    cache.raw_store().audit();
}

#[test]
fn a_cursor_past_the_end_gives_an_empty_last_page() {
    let cache = Cache::default();
    cache.insert("k", 1).unwrap();
    let page = cache.scan(u64::MAX.into(), usize::MAX);
    assert_eq!((page.keys.len(), page.next), (0, None));
}
