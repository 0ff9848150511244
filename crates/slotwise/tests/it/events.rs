//! The removal listener, subscriptions and statistics.

use std::{iter, sync::Mutex, thread};

use slotwise::{Cache, Cause, Event, Filter, ManualClock, Subscription};

use crate::support::{calling_back, listened, on_threads, seconds};

fn written(key: &str) -> Event {
    Event::Written(key.into())
}

fn waiting(events: &mut Subscription) -> Vec<Event> {
    iter::from_fn(|| events.try_recv()).collect()
}

#[test]
fn each_cause_reaches_the_listener_and_the_statistics() {
    let clock = ManualClock::new();
    let (cache, heard) = listened(Cache::builder().max_entries(1).clock(clock.clone()));
    cache.insert_many([("a", 1), ("a", 2), ("b", 3)]).unwrap();
    assert_eq!(cache.get_many(&["a", "b", "c"]), [None, Some(3), None]);
    cache.remove("b");
    cache.insert_with_ttl("c", 4, seconds(1)).unwrap();
    clock.advance(seconds(1));
    cache.maintain();
    assert_eq!(
        heard(),
        [(1, Cause::Replaced), (2, Cause::Evicted), (3, Cause::Removed), (4, Cause::Expired)]
    );
    let stats = cache.stats();
    assert_eq!(
        [stats.hits, stats.misses, stats.inserts, stats.evictions, stats.expirations],
        [1, 2, 4, 1, 1]
    );
}

#[test]
fn the_hit_ratio_is_the_share_of_reads_that_hit() {
    let cache = Cache::new(10);
    assert_eq!(cache.stats().hit_ratio(), 0.0);
    cache.insert("k", ()).unwrap();
    cache.get_many(&["k", "k", "k", "absent"]);
    assert_eq!(cache.stats().hit_ratio(), 0.75);
}

#[test]
fn no_read_goes_uncounted_on_a_hundred_threads() {
    let cache = Cache::<()>::new(1);
    on_threads(100, |_| (0..200).for_each(|key| assert_eq!(cache.get(key), None)));
    assert_eq!(cache.stats().misses, 20_000);
}

#[test]
fn the_listener_may_write_to_the_cache() {
    let cache = calling_back(Cache::builder().max_entries(1), |cache, key, value| {
        if key == b"first" {
            cache.insert("rescued", value).unwrap();
        }
    });
    cache.insert_many([("first", 1), ("second", 2)]).unwrap();
    assert_eq!((cache.get("rescued"), cache.len()), (Some(1), 1));
}

#[test]
fn a_listener_that_writes_is_not_called_from_inside_itself() {
    let calls: [fn(&Cache<u64>); 3] = [
        Cache::maintain,
        |cache| cache.insert("next", 0).unwrap(),
        |cache| _ = cache.remove("forever"),
    ];
    for call in calls {
        let (clock, heard) = (ManualClock::new(), Mutex::new(0));
        // Each of these writes reclaims more entries, so by recursion they would fill the stack.
        let cache = calling_back(Cache::builder().clock(clock.clone()), move |cache, _, _| {
            let mut heard = heard.try_lock().expect("no outer call of the listener");
            *heard += 1;
            cache.insert(("heard", *heard), 0).unwrap();
        });
        cache.insert("forever", 0).unwrap();
        (0..3000).for_each(|n| cache.insert_with_ttl(n, n, seconds(1)).unwrap());
        clock.advance(seconds(1));
        call(&cache);
        let heard = 3000 + usize::from(!cache.contains_key("forever"));
        assert!(cache.contains_key(("heard", heard)) && !cache.contains_key(("heard", heard + 1)));
        cache.raw_store().audit();
    }
}

#[test]
fn a_subscription_hears_only_its_keys() {
    let cache = Cache::new(10);
    let [mut tag, mut prefix] =
        [Filter::tag("t"), Filter::prefix("user:")].map(|it| cache.subscribe(it, 10));
    cache.insert_many([("user:{t}", 1), ("user:2", 2), ("{tt}", 3), ("t", 4)]).unwrap();
    cache.remove("user:2");
    assert_eq!(waiting(&mut tag), [written("user:{t}")]);
    let removed = Event::Removed("user:2".into(), Cause::Removed);
    assert_eq!(waiting(&mut prefix), [written("user:{t}"), written("user:2"), removed]);
}

#[test]
fn a_slow_subscriber_is_told_where_and_how_much_it_missed() {
    let cache = Cache::new(10);
    let mut events = cache.subscribe(Filter::all(), 2);
    cache.insert_many(["a", "b", "c", "d", "e"].map(|key| (key, ()))).unwrap();
    assert_eq!(events.try_recv(), Some(written("a")));
    cache.insert_many([("f", ()), ("g", ())]).unwrap();
    assert_eq!(
        waiting(&mut events),
        [written("b"), Event::Missed(3), written("f"), Event::Missed(1)]
    );
}

#[test]
fn every_write_is_delivered_or_counted_as_missed() {
    let cache = Cache::default();
    let events = cache.subscribe(Filter::all(), 4);
    let weight = |event| if let Event::Missed(count) = event { count } else { 1 };
    let subscriber = thread::spawn(move || events.map(weight).sum::<u64>());
    on_threads(4, |_| cache.insert_many((0..2000).map(|n| (n, ()))).unwrap());
    drop(cache);
    assert_eq!(subscriber.join().unwrap(), 8000);
}

#[test]
fn a_subscription_tells_a_quiet_cache_from_one_that_is_gone() {
    let cache = Cache::new(10);
    let mut events = cache.subscribe(Filter::all(), 10);
    assert_eq!((events.recv_timeout(seconds(0)), events.is_closed()), (None, false));
    cache.insert("last", 1).unwrap();
    drop(cache);
    assert!(events.is_closed());
    assert_eq!(Vec::from_iter(events), [written("last")]);
}

#[test]
fn a_subscriber_hears_of_each_key_that_clear_removes_and_of_none_that_moves() {
    let cluster = slotwise::Cluster::builder().shards(1).build().unwrap();
    let client = cluster.client();
    client.insert("k", 1).unwrap();
    let mut events = client.subscribe(Filter::prefix(""), 16).unwrap();
    cluster.move_slots(slotwise::Slot::of("k"), cluster.add_shard().unwrap()).unwrap();
    assert_eq!(events.try_recv(), None);
    client.clear().unwrap();
    assert_eq!(events.try_recv(), Some(Event::Removed("k".into(), Cause::Removed)));
}
