//! One load a key, which never overwrites newer data. Futures are polled by hand, so that each
//! test fixes the order of events.

use std::{
    future::{pending, poll_fn},
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
};

use slotwise::{Cache, Cluster, ManualClock, Ttl};

use crate::support::{calling_back, on_threads, panic_of, seconds};

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Gives its value at the second poll.
async fn slowly<T>(value: T) -> T {
    let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
    poll_fn(|_| polls.next().unwrap()).await;
    value
}

#[test]
fn thirty_two_threads_on_a_cold_key_run_one_loader() {
    let (cache, loads) = (Cache::new(10), AtomicU64::new(0));
    on_threads(32, |_| {
        let value = cache.get_or_insert_with("cold", || {
            while cache.stats().misses < 32 {
                thread::yield_now();
            }
            loads.fetch_add(1, SeqCst) + 7
        });
        assert_eq!(value, 7);
    });
    assert_eq!(loads.into_inner(), 1);
}

#[test]
fn a_thread_waits_for_a_task_and_a_task_is_woken_by_a_thread() {
    let cache = Cache::new(10);
    let mut task = pin!(cache.get_or_insert_with_async("a", || slowly(1)));
    assert!(poll(task.as_mut()).is_pending());
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(cache.get_or_insert_with("a", || 2), 1));
        while cache.stats().misses < 2 {
            thread::yield_now();
        }
        assert_eq!(poll(task), Poll::Ready(1));
    });

    struct Wakes(AtomicU64);
    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    let wakes = Arc::new(Wakes(AtomicU64::new(0)));
    let mut task = pin!(cache.get_or_insert_with_async("b", || async { 2 }));
    cache.get_or_insert_with("b", || {
        let elsewhere = || task.as_mut().poll(&mut Context::from_waker(&wakes.clone().into()));
        assert!(thread::scope(|scope| scope.spawn(elsewhere).join().unwrap()).is_pending());
        1
    });
    assert_eq!((wakes.0.load(SeqCst), poll(task)), (1, Poll::Ready(1)));
}

#[test]
fn an_error_is_shared_with_waiters_of_its_type_and_not_cached() {
    let cache = Cache::new(10);
    let mut first = pin!(cache.try_get_or_insert_with_async("k", || slowly(Err("down"))));
    let mut same = pin!(cache.try_get_or_insert_with_async("k", || async { Ok::<_, &str>(1) }));
    let mut other = pin!(cache.try_get_or_insert_with_async("k", || async { Ok::<_, u8>(2) }));
    assert!(poll(first.as_mut()).is_pending() && poll(same.as_mut()).is_pending());
    assert!(poll(other.as_mut()).is_pending());
    let (Poll::Ready(Err(error)), Poll::Ready(Err(shared))) = (poll(first), poll(same)) else {
        panic!("both should have failed");
    };
    assert!(Arc::ptr_eq(&error, &shared) && cache.is_empty());
    assert_eq!(poll(other), Poll::Ready(Ok(2)));
}

#[test]
fn a_load_that_races_a_change_never_lands() {
    let changes: [fn(&Cache<u64>); 6] = [
        |cache| cache.insert("{t}k", 2).unwrap(),
        |cache| _ = cache.remove("{t}k"),
        |cache| cache.clear(),
        |cache| cache.retain(|key, _| key != b"{t}k"),
        |cache| _ = cache.invalidate_tag("t"),
        |cache| _ = cache.tag_transaction("t", |tx| tx.remove("{t}k")),
    ];
    for change in changes {
        let cache = Cache::new(10);
        let mut stale = pin!(cache.get_or_insert_with_async("{t}k", || slowly(1)));
        assert!(poll(stale.as_mut()).is_pending());
        change(&cache);
        // A caller that comes after the change does not wait for the stale load.
        let mut fresh = pin!(cache.get_or_insert_with_async("{t}k", || slowly(2)));
        let early = poll(fresh.as_mut());
        assert_eq!(poll(stale), Poll::Ready(1));
        assert_ne!(cache.get("{t}k"), Some(1));
        assert_eq!(if early.is_ready() { early } else { poll(fresh) }, Poll::Ready(2));
        assert_eq!(cache.get("{t}k"), Some(2));
    }
}

#[test]
fn a_cancelled_or_panicking_load_passes_to_a_waiter() {
    let cache = Cache::new(10);
    let mut cancelled = Box::pin(cache.get_or_insert_with_async("k", pending));
    let mut panicking =
        pin!(cache.get_or_insert_with_async("k", || async { panic!("{}", slowly("down").await) }));
    let mut last = pin!(cache.get_or_insert_with_async("k", || async { 3 }));
    assert!(poll(cancelled.as_mut()).is_pending() && poll(panicking.as_mut()).is_pending());
    drop(cancelled);
    assert!(poll(panicking.as_mut()).is_pending() && poll(last.as_mut()).is_pending());
    assert_eq!(panic_of(|| poll(panicking)), "down");
    assert_eq!((poll(last), cache.get("k")), (Poll::Ready(3), Some(3)));
}

#[test]
fn a_loader_may_ask_for_any_key_but_its_own() {
    let cache = Cache::new(10);
    assert_eq!(cache.get_or_insert_with("{t}a", || cache.get_or_insert_with("{t}b", || 1) + 1), 2);
    let load = |key| cache.get_or_insert_with(key, || cache.get_or_insert_with("own", || 1));
    let task = pin!(cache.get_or_insert_with_async("own", || {
        cache.get_or_insert_with_async("own", || async { 1 })
    }));
    let messages = [
        panic_of(|| load("own")),
        panic_of(|| cache.get_or_insert_with("own", || load("between"))),
        panic_of(|| poll(task)),
    ];
    assert!(messages.iter().all(|message| message.contains("recursive load")), "{messages:?}");
    assert_eq!(cache.raw_store().open_tickets(), 0);
}

#[test]
fn a_task_that_a_blocking_loader_happens_to_poll_loads_for_itself() {
    let cache = Cache::new(10);
    let mut bystander = pin!(cache.get_or_insert_with_async("k", || slowly(2)));
    let loaded = cache.get_or_insert_with("k", || {
        assert!(poll(bystander.as_mut()).is_pending());
        1
    });
    assert_eq!((loaded, poll(bystander), cache.get("k")), (1, Poll::Ready(2), Some(1)));

    // If the loader does wait for that task, it does not hang, and endless recursion is caught.
    let task = || poll(pin!(cache.get_or_insert_with_async("a", || async { 3 })));
    assert_eq!(cache.get_or_insert_with("a", || u64::from(task() == Poll::Ready(3))), 1);
    fn recurse(cache: &Cache<u64>) -> u64 {
        let task = || poll(pin!(cache.get_or_insert_with_async("b", || async { recurse(cache) })));
        cache.get_or_insert_with("b", || task().is_ready().into())
    }
    assert!(panic_of(|| recurse(&cache)).contains("recursive load"));
    assert_eq!(cache.raw_store().open_tickets(), 0);
}

#[test]
fn a_bystanders_wait_makes_no_other_loader_recursive() {
    let cache = Cache::new(10);
    let mut other = pin!(cache.get_or_insert_with_async("other", || async {
        slowly(()).await;
        cache.get_or_insert_with_async("k", || async { 2 }).await
    }));
    let mut bystander = pin!(cache.get_or_insert_with_async("other", pending));
    assert!(poll(other.as_mut()).is_pending());
    cache.get_or_insert_with("k", || {
        assert!(poll(bystander.as_mut()).is_pending());
        let elsewhere = thread::scope(|scope| scope.spawn(|| poll(other.as_mut())).join());
        assert_eq!(elsewhere.unwrap(), Poll::Ready(2));
        1
    });
    assert_eq!(poll(bystander), Poll::Ready(2));
}

#[test]
fn the_listener_may_reload_a_key_whose_expiry_a_load_found() {
    let clock = ManualClock::new();
    let cache = calling_back(Cache::builder().clock(clock.clone()), |cache, key, value| {
        cache.get_or_insert_with(key, || value + 1);
    });
    cache.insert_with_ttl("k", 1, seconds(1)).unwrap();
    clock.advance(seconds(1));
    assert_eq!(cache.get_or_insert_with("k", || 9), 2);
}

#[test]
fn one_whose_reload_expires_at_once_fails_clearly() {
    let clock = ManualClock::new();
    let builder = Cache::builder().time_to_live(seconds(1)).clock(clock.clone());
    let time = clock.clone();
    let cache = calling_back(builder, move |cache, key, value| {
        cache.get_or_insert_with(key, || value + 1);
        time.advance(seconds(if value <= 2 { 1 } else { 0 }));
    });
    cache.insert("k", 1).unwrap();
    clock.advance(seconds(1));
    assert!(panic_of(|| cache.get_or_insert_with("k", || 9)).contains("recursive load"));
    assert_eq!(cache.raw_store().open_tickets(), 0);
}

#[test]
fn a_listener_that_would_wait_for_its_callers_load_fails_clearly() {
    let builder = Cache::builder().max_entries(1);
    let cache = calling_back(builder, |cache, _, _| _ = cache.get_or_insert_with("b", || 2));
    cache.insert("old", 0).unwrap();
    // Storing "a" evicts, while "b" has not landed.
    let load = || cache.try_get_many_or_insert_with(&["a", "b"], |_| Ok::<_, ()>([("a", 1)]));
    assert!(panic_of(load).contains("recursive load"));
    assert_eq!(cache.raw_store().open_tickets(), 0);
}

#[cfg(feature = "remote")]
#[test]
fn so_does_one_that_would_wait_for_an_async_clients_load() {
    let known = Arc::new(std::sync::OnceLock::new());
    let handle = known.clone();
    let listener = move |_: &[u8], _: &u64, _| {
        _ = slotwise::Client::get_or_insert_with(handle.get().unwrap(), "b", || 2);
    };
    let cluster = Cluster::builder().shards(1).max_entries(1).on_removal(listener).build().unwrap();
    known.get_or_init(|| cluster.client()).insert("old", 0).unwrap();

    let client = cluster.client().into_async();
    let found = |_| async { Ok::<_, ()>([("a", 1)]) };
    let load = pin!(client.try_get_many_or_insert_with(&["a", "b"], found));
    assert!(panic_of(|| poll(load)).contains("recursive load"));
}

#[cfg(feature = "remote")]
#[test]
fn an_async_client_waits_for_a_failover_outside_its_task() {
    let cluster = Cluster::<u64>::builder().build().unwrap();
    let (client, slot) = (cluster.client().into_async(), slotwise::Slot::of("k"));
    let master = cluster.master_of(cluster.owner_of(slot).unwrap()).unwrap().id();
    assert!(poll(pin!(client.insert("k", 1))).is_ready());
    cluster.pause(master).unwrap();
    assert!(poll(pin!(client.get("k"))).is_pending());
    cluster.resume(master).unwrap();
}

#[test]
fn a_future_is_send_and_little_bigger_than_its_loader() {
    fn size(future: impl Future + Send) -> usize {
        size_of_val(&future)
    }
    let large = || async {
        let buffer = [0_u8; 8192];
        slowly(()).await;
        buffer.len()
    };
    let extra = size(Cache::new(1).get_or_insert_with_async("k", large)) - size(large());
    assert!(extra < 400, "{extra} bytes more");
}

#[test]
fn a_loader_can_set_its_values_lifetime() {
    let cache = Cache::builder().clock(ManualClock::new()).time_to_live(seconds(60)).build();
    cache.try_get_or_insert_with_ttl("k", || Ok::<_, ()>((1, seconds(5)))).unwrap();
    assert_eq!(cache.ttl("k"), Some(Ttl::Left(seconds(5))));
}

#[test]
fn a_bulk_load_asks_once_for_what_nobody_has_or_is_loading() {
    let cache = Cache::new(10);
    cache.insert(1, 10).unwrap();
    let mut single = pin!(cache.get_or_insert_with_async(2, || slowly(20)));
    assert!(poll(single.as_mut()).is_pending());
    let mut bulk = pin!(cache.try_get_many_or_insert_with_async(&[1, 2, 3, 4, 3, 5], |missing| {
        assert_eq!(missing, [&3, &4, &5]);
        cache.remove(5);
        async { Ok::<_, ()>([(5, 50), (3, 30), (9, 90)]) }
    }));
    assert!(poll(bulk.as_mut()).is_pending() && poll(single).is_ready());
    assert_eq!(
        poll(bulk),
        Poll::Ready(Ok(vec![Some(10), Some(20), Some(30), None, Some(30), Some(50)]))
    );
    assert_eq!(cache.get_many(&[3, 5, 9]), [Some(30), None, None]);
}

#[test]
fn one_reader_at_a_time_refreshes_an_old_value() {
    let clock = ManualClock::new();
    let cache = Cache::builder()
        .clock(clock.clone())
        .refresh_after(seconds(10))
        .time_to_live(seconds(60))
        .build();
    let ticket = || cache.get_or_refresh("k").unwrap().1;
    cache.insert("k", 1).unwrap();
    assert!(ticket().is_none());
    clock.advance(seconds(10));
    let dropped = ticket().unwrap();
    assert!(matches!(cache.get_or_refresh("k"), Some((1, None))));
    assert_eq!(cache.raw_store().open_tickets(), 1);
    drop(dropped);
    let sent = ticket().unwrap();
    assert_eq!(sent.key(), b"k");
    assert!(thread::spawn(|| sent.complete(2)).join().unwrap().unwrap());
    assert!(matches!(cache.get_or_refresh("k"), Some((2, None))));

    clock.advance(seconds(10));
    let overtaken = ticket().unwrap();
    cache.insert("k", 3).unwrap();
    assert!(!overtaken.complete(9).unwrap());
    assert_eq!(cache.get("k"), Some(3));

    clock.advance(seconds(10));
    assert!(ticket().unwrap().complete_with_ttl(4, seconds(7)).unwrap());
    assert_eq!((cache.get("k"), cache.ttl("k")), (Some(4), Some(slotwise::Ttl::Left(seconds(7)))));
}

#[test]
fn an_async_loader_can_choose_its_values_lifetime() {
    let cache = Cache::builder().clock(ManualClock::new()).build();
    let client = Cluster::builder().manual().build().unwrap().client();
    let loader = || async { Ok::<_, ()>((1, seconds(7))) };
    assert!(poll(pin!(cache.try_get_or_insert_with_ttl_async("k", loader))).is_ready());
    assert!(poll(pin!(client.try_get_or_insert_with_ttl_async("k", loader))).is_ready());
    assert_eq!([cache.ttl("k"), client.ttl("k").unwrap()], [Some(Ttl::Left(seconds(7))); 2]);
}

/// Polls only the futures that were woken, as an executor does.
struct Tasks<'a, T> {
    futures: Vec<Option<Pin<Box<dyn Future<Output = T> + 'a>>>>,
    woken: Arc<std::sync::Mutex<Vec<usize>>>,
    polls: usize,
    done: Vec<T>,
}

impl<'a, T> Tasks<'a, T> {
    fn start<F: Future<Output = T> + 'a>(futures: impl Iterator<Item = F>) -> Self {
        let futures: Vec<_> = futures.map(|future| Some(Box::pin(future) as _)).collect();
        let woken = Arc::new((0..futures.len()).collect::<Vec<_>>().into());
        let mut tasks = Self { futures, woken, polls: 0, done: Vec::new() };
        tasks.run();
        tasks
    }

    fn run(&mut self) {
        struct Task(usize, Arc<std::sync::Mutex<Vec<usize>>>);
        impl Wake for Task {
            fn wake(self: Arc<Self>) {
                self.1.lock().unwrap().push(self.0);
            }
        }
        loop {
            let woken = std::mem::take(&mut *self.woken.lock().unwrap());
            if woken.is_empty() {
                return;
            }
            for task in woken {
                let Some(future) = &mut self.futures[task] else { continue };
                let waker = Arc::new(Task(task, self.woken.clone())).into();
                self.polls += 1;
                if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                    self.futures[task] = None;
                    self.done.push(value);
                }
            }
        }
    }
}

#[test]
fn cancelling_the_waiters_of_a_hung_load_takes_linear_work_in_any_order() {
    const WAITERS: usize = 8000;
    let orders: [fn(usize) -> usize; 3] =
        [|nth| nth, |nth| (WAITERS - nth) % WAITERS, |nth| nth * 7919 % WAITERS];
    for order in orders {
        let cache = Cache::<u64>::new(10);
        let mut tasks =
            Tasks::start((0..WAITERS).map(|_| cache.get_or_insert_with_async("k", pending)));
        for nth in 0..WAITERS {
            tasks.futures[order(nth)] = None;
            tasks.run();
            assert!(tasks.polls <= 10 * WAITERS, "{} polls for {nth} cancellations", tasks.polls);
        }
        assert_eq!(cache.raw_store().open_tickets(), 0);
    }
}

#[test]
fn every_waiter_is_served_whatever_becomes_of_those_woken_to_take_over() {
    type Mishap = fn(&Cache<u64>, &mut Tasks<'_, u64>);
    let mishaps: [Mishap; 4] = [
        |_, _| {},
        |_, tasks| tasks.futures.iter_mut().skip(50).for_each(|future| *future = None),
        |cache, _| cache.insert("k", 1).unwrap(),
        |cache, _| _ = cache.remove("k"),
    ];
    for mishap in mishaps {
        let cache = Cache::new(10);
        let load = |task| async move { if task == 0 { pending().await } else { 1 } };
        let mut tasks = Tasks::start(
            (0..100).map(|task| cache.get_or_insert_with_async("k", move || load(task))),
        );
        tasks.futures[0] = None;
        mishap(&cache, &mut tasks);
        let left = tasks.futures.iter().flatten().count();
        tasks.run();
        assert_eq!((&tasks.done, cache.raw_store().open_tickets()), (&vec![1; left], 0));
    }
}
