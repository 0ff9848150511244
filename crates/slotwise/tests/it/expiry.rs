//! Deadlines, on a manual clock.

use std::time::Duration;

use slotwise::{Cache, Cause, ManualClock, Tag, Ttl};

use crate::support::{listened, seconds};

#[test]
fn nothing_is_served_from_the_nanosecond_of_its_deadline() {
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).time_to_live(seconds(5)).build();
    cache.insert_many([("{t}a", 1), ("{t}b", 2)]).unwrap();
    clock.advance(seconds(5) - Duration::from_nanos(1));
    let mut entries = cache.iter();
    assert!(entries.next().is_some());
    clock.advance(Duration::from_nanos(1));
    assert_eq!(entries.next(), None);
    assert_eq!(cache.get_many(&["{t}a", "{t}b"]), [None, None]);
    assert!(!cache.contains_key("{t}a") && !cache.persist("{t}a"));
    assert!(cache.keys_of_tag("t").is_empty());
    assert_eq!(cache.remove("{t}a"), None);
}

#[test]
fn the_longest_duration_is_fine_everywhere() {
    let (clock, max) = (ManualClock::new(), Duration::MAX);
    let cache = Cache::builder()
        .clock(clock.clone())
        .time_to_live(max)
        .time_to_idle(max)
        .refresh_after(max)
        .build();
    cache.insert_with_ttl("k", 1, max).unwrap();
    assert!(cache.expire("k", max));
    clock.advance(seconds(1 << 40));
    cache.maintain();
    assert!(matches!(cache.get_or_refresh("k"), Some((1, None))));
}

#[test]
fn a_lifetime_comes_from_the_write_then_the_value_then_the_cache() {
    let cache = Cache::builder()
        .clock(ManualClock::new())
        .time_to_live(seconds(60))
        .expire_after(|_, &lifetime: &Option<u64>| lifetime.map(seconds))
        .build();
    cache.insert_with_ttl("write", Some(7), seconds(1)).unwrap();
    cache.insert_many([("value", Some(7)), ("cache", None)]).unwrap();
    let left = ["write", "value", "cache"].map(|key| cache.ttl(key));
    assert_eq!(left, [1, 7, 60].map(|left| Some(Ttl::Left(seconds(left)))));
}

#[test]
fn writes_alone_reclaim_what_has_expired() {
    for tags in [1, 3000] {
        let clock = ManualClock::new();
        let cache = Cache::builder().clock(clock.clone()).build();
        (0..3000).for_each(|n| cache.insert_with_ttl(Tag(n % tags).key(n), n, seconds(1)).unwrap());
        clock.advance(seconds(1));
        (0..3000).for_each(|n| cache.insert("other", n).unwrap());
        assert_eq!((cache.len(), cache.stats().expirations), (1, 3000));
    }
}

#[test]
fn expired_entries_go_before_live_ones() {
    let clock = ManualClock::new();
    let (cache, heard) = listened(Cache::builder().max_entries(2000).clock(clock.clone()));
    (0..2000).for_each(|n| cache.insert_with_ttl(n, n, seconds(1 + n % 2 * 100)).unwrap());
    clock.advance(seconds(1));
    cache.insert_many((2000..3000).map(|n| (n, n))).unwrap();
    let heard = heard();
    assert_eq!(heard.len(), 1000);
    assert!(heard.iter().all(|&(n, cause)| n % 2 == 0 && cause == Cause::Expired));
}

#[test]
fn the_system_clock_is_the_default() {
    let cache = Cache::new(10);
    cache.insert_with_ttl("gone", 1, Duration::ZERO).unwrap();
    cache.insert_with_ttl("kept", 2, seconds(3600)).unwrap();
    assert_eq!(cache.get_many(&["gone", "kept"]), [None, Some(2)]);
    assert!(
        matches!(cache.ttl("kept"), Some(Ttl::Left(left)) if (3000..=3600).contains(&left.as_secs()))
    );
}

/// A manual clock would skip the switch from the coarse clock to the exact one.
#[test]
fn the_coarse_clock_serves_nothing_late() {
    let (cache, lifetime) = (Cache::new(10), Duration::from_micros(200));
    for _ in 0..20 {
        cache.insert_with_ttl("k", 1, lifetime).unwrap();
        let start = std::time::Instant::now();
        while start.elapsed() <= 2 * lifetime {}
        assert_eq!(cache.get("k"), None);
    }
}
