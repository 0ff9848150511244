//! What reclaims entries and memory, and how tasks hear of it.

use std::{
    pin::pin,
    sync::{Arc, OnceLock, mpsc},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use slotwise::{
    Cache, Cause, Cluster, Error, Event, Filter, ManualClock, Removal, Removals, Ttl, WeakCache,
};

use crate::support::{listened, seconds};

#[test]
fn a_read_drops_the_expired_value_that_it_finds() {
    let (clock, value) = (ManualClock::new(), Arc::new(()));
    let cache = Cache::builder().clock(clock.clone()).time_to_live(seconds(1)).build();
    cache.insert_many((0..1000).map(|key| (key, value.clone()))).unwrap();
    clock.advance(seconds(1));
    assert!((0..1000).all(|key| cache.get(key).is_none()));
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn large_transactions_reclaim_as_much_as_they_add() {
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).time_to_live(seconds(10)).build();
    for second in 0..60 {
        let insert_all = |tx: &mut slotwise::Transaction<'_, ()>| {
            (0..500).try_for_each(|key| tx.insert(slotwise::Tag(second).key(key), ()))
        };
        cache.tag_transaction::<_, Error>(second, insert_all).unwrap();
        clock.advance(seconds(1));
    }
    assert!(cache.len() < 7000, "{} entries for 5,000 live ones", cache.len());
}

#[test]
fn a_value_that_expires_at_once_evicts_nothing() {
    let cache = Cache::builder().max_bytes(1 << 20, |_, &size| size).build();
    cache.insert_many((0..900).map(|key| (key, 1000))).unwrap();
    let loaded = cache.try_get_or_insert_with_ttl("big", || Ok::<_, ()>((800_000, Duration::ZERO)));
    assert_eq!((loaded, cache.len()), (Ok(800_000), 900));
}

#[test]
fn drops_that_write_do_not_nest_without_end() {
    struct Writer(Option<WeakCache<Writer>>);
    impl Drop for Writer {
        fn drop(&mut self) {
            if let Some(cache) = self.0.as_ref().and_then(WeakCache::upgrade) {
                cache.insert("fixed", Writer(None)).unwrap();
            }
        }
    }
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).build();
    for key in 0..10_000 {
        cache.insert_with_ttl(key, Writer(Some(cache.downgrade())), seconds(1)).unwrap();
    }
    clock.advance(seconds(1));
    cache.insert("k", Writer(None)).unwrap();
    cache.maintain();
    assert_eq!(cache.len(), 2);
}

#[test]
fn drops_that_overwrite_the_next_key_do_not_nest_without_end() {
    struct Link(Option<(WeakCache<Link>, u64)>);
    impl Drop for Link {
        fn drop(&mut self) {
            if let Some((cache, next)) = self.0.take()
                && let Some(cache) = cache.upgrade()
            {
                cache.insert(next, Link(None)).unwrap();
            }
        }
    }
    let cache = Cache::default();
    for key in 0..20_000 {
        cache.insert(key, Link(Some((cache.downgrade(), key + 1)))).unwrap();
    }
    cache.insert(0, Link(None)).unwrap();
    assert_eq!(cache.len(), 20_001);
}

#[test]
fn a_step_of_the_date_changes_no_lifetime() {
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).build();
    cache.insert_with_ttl("before", 1, seconds(600)).unwrap();
    clock.set_wall_time(clock.wall_time() + seconds(3600));
    cache.insert("after", 2).unwrap();
    cache.expire_at("after", clock.wall_time() + seconds(60));
    assert_eq!(
        ["before", "after"].map(|key| cache.ttl(key)),
        [600, 60].map(|it| Some(Ttl::Left(seconds(it))))
    );
}

#[test]
fn a_peek_does_not_restart_the_idle_time() {
    let clock = ManualClock::new();
    let cache = Cache::builder().clock(clock.clone()).time_to_idle(seconds(2)).build();
    cache.insert("k", 1).unwrap();
    let peeks = [(); 2].map(|()| (clock.advance(seconds(1)), cache.peek("k")).1);
    assert_eq!(peeks, [Some(1), None]);
}

#[test]
fn a_bound_on_memory_holds_fewer_entries_than_one_on_bytes() {
    let [by_bytes, by_memory] =
        [slotwise::CacheBuilder::max_bytes, slotwise::CacheBuilder::max_memory].map(|bound| {
            let cache = bound(Cache::builder(), 1 << 20, |_: &[u8], _: &u64| 0).build();
            cache.insert_many((0..50_000).zip(0..)).unwrap();
            cache.raw_store().audit();
            cache.len()
        });
    assert!((10_000..15_000).contains(&by_memory) && by_bytes > 23_000, "{by_memory} {by_bytes}");
}

#[test]
fn the_future_of_upkeep_reclaims_on_time_and_ends_with_its_cache() {
    let clock = ManualClock::new();
    let (cache, heard) = listened(Cache::builder().clock(clock.clone()));
    cache.insert_with_ttl("k", 1, Duration::from_millis(250)).unwrap();
    let sleep = |pause| {
        clock.advance(pause);
        let mut has_yielded = false;
        std::future::poll_fn(move |_| match std::mem::replace(&mut has_yielded, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
    };
    let mut upkeep = pin!(cache.upkeep(sleep));
    let mut poll = || upkeep.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    let steps = [(); 4].map(|()| (poll().is_pending(), heard().len()));
    assert_eq!(steps, [(true, 0), (true, 0), (true, 0), (true, 1)]);
    drop(cache);
    assert!(poll().is_ready());
}

#[test]
fn the_thread_of_upkeep_reclaims_in_an_idle_cluster_and_does_not_keep_it_alive() {
    let (clock, (listener, heard)) = (ManualClock::new(), mpsc::channel());
    let builder = Cluster::builder().clock(clock.clone());
    let client = builder
        .on_removal(move |_, _, cause| listener.send(cause).unwrap())
        .build()
        .unwrap()
        .client();
    let (_upkeep, weak) = (client.start_upkeep().unwrap(), client.downgrade());
    weak.upgrade().unwrap().insert_with_ttl("k", 1, seconds(1)).unwrap();
    clock.advance(seconds(1));
    assert_eq!(heard.recv(), Ok(Cause::Expired));
    drop(client);
    assert!(heard.recv().is_err() && weak.upgrade().is_none());
}

#[derive(Default)]
struct Woken(OnceLock<()>);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.get_or_init(|| ());
    }
}

/// What a waiting task receives once `cause` has woken it.
#[track_caller]
fn awaited<T>(future: impl Future<Output = T>, cause: impl FnOnce()) -> T {
    let (woken, mut future) = (Arc::new(Woken::default()), pin!(future));
    let waker = Waker::from(woken.clone());
    let mut context = Context::from_waker(&waker);
    assert!(future.as_mut().poll(&mut context).is_pending());
    cause();
    match future.poll(&mut context) {
        Poll::Ready(output) if woken.0.get().is_some() => output,
        _ => panic!("it was not woken, or is not ready"),
    }
}

#[test]
fn a_task_awaits_events_and_removals_until_the_cache_is_gone() {
    let (listener, mut removals) = Removals::channel(2);
    let cache = Cache::builder().on_removal(listener).build();
    let mut events = cache.subscribe(Filter::prefix("e"), 8).into_stream();
    let written = awaited(events.recv(), || cache.insert("e", 0).unwrap());
    assert_eq!(written, Some(Event::Written(b"e".into())));

    let replaced = |value| Some(Removal::Left(b"k".into(), value, Cause::Replaced));
    let first =
        awaited(removals.recv(), || (0..6).for_each(|value| cache.insert("k", value).unwrap()));
    assert_eq!(
        [first, removals.try_recv(), removals.try_recv()],
        [replaced(0), replaced(1), Some(Removal::Missed(3))]
    );
    assert_eq!(awaited(removals.recv(), || drop(cache)), None);
}

#[cfg(feature = "stream")]
#[test]
fn both_are_streams() {
    use futures_core::Stream;
    fn next<S: Stream + Unpin>(stream: &mut S) -> impl Future<Output = Option<S::Item>> {
        std::future::poll_fn(|context| std::pin::Pin::new(&mut *stream).poll_next(context))
    }
    let (listener, mut removals) = Removals::channel(2);
    let cache = Cache::builder().on_removal(listener).build();
    cache.insert("k", 1).unwrap();
    let mut events = cache.subscribe(Filter::prefix("other"), 8).into_stream();
    assert_eq!(
        awaited(next(&mut removals), || cache.clear()),
        Some(Removal::Left(b"k".into(), 1, Cause::Removed))
    );
    assert_eq!(awaited(next(&mut events), || drop(cache)), None);
}
