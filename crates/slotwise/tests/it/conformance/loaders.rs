//! Loaders, and refreshing ahead. A move voids a load, so slots stand still while one runs.

use std::{
    cell::{Cell, RefCell},
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    task::{Context, Poll, Waker},
    time::Duration,
};

use slotwise::{Item, Result, Update};
use test_servers::wait_until;

use super::{Setup, Subject};

on_any_slots!(
    one_reader_refreshes_an_old_value,
    a_failed_refresh_can_pause_the_next,
    a_loader_runs_only_on_a_miss,
    a_failed_load_is_not_cached,
    a_loader_sets_its_lifetime,
    a_bulk_load_asks_for_the_missing_keys,
    threads_share_one_load,
    a_slow_load_never_overwrites_newer_truth,
    a_cancelled_task_passes_its_load_on,
    an_absence_is_not_cached,
    a_guard_stores_its_value_unless_the_key_changes_first,
    a_spawned_load_outlives_its_caller,
    loads_are_counted_and_timed,
    a_peek_is_no_read_and_a_computation_gives_its_result,
);
on_local_slots!(a_refresh_keeps_or_replaces_labels, a_failed_reload_gives_the_old_value_for_a_time);

const MINUTE: Duration = Duration::from_secs(60);

/// Polls a future until it is ready, or until `is_far_enough`. On local slots one poll does.
fn drive<F: Future + ?Sized>(
    mut future: Pin<&mut F>,
    is_far_enough: impl Fn() -> bool,
) -> Poll<F::Output> {
    let mut polled = Poll::Pending;
    wait_until("the future has come far enough", || {
        polled = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        polled.is_ready() || is_far_enough()
    });
    polled
}

fn a_loader_runs_only_on_a_miss(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!(it.get_or_insert_with("k", || 1)?, 1);
    assert_eq!(it.get_or_insert_with("k", || unreachable!("it is cached"))?, 1);
    assert_eq!(it.get("k")?, Some(1));
    Ok(())
}

fn a_failed_load_is_not_cached(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!(it.try_get_or_insert_with("k", || Err("down"))?, Err("down".into()));
    let panicking = || it.get_or_insert_with("k", || panic!("expected"));
    assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    assert_eq!(it.get("k")?, None);
    assert_eq!(it.try_get_or_insert_with("k", || Ok(2))?, Ok(2));
    assert_eq!(it.get("k")?, Some(2));
    Ok(())
}

fn a_loader_sets_its_lifetime(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!(it.try_get_or_insert_with_ttl("k", || Ok((1, MINUTE)))?, Ok(1));
    it.assert_left("k", MINUTE)
}

fn a_bulk_load_asks_for_the_missing_keys(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert(1, 10)?;
    let mut asked = Vec::new();
    let values = it.try_get_many_or_insert_with(&[1, 2, 3, 2, 4], |missing| {
        asked.push(missing.into_iter().copied().collect::<Vec<_>>());
        Ok(vec![(4, 40), (2, 20)])
    })?;
    assert_eq!(values, Ok(vec![Some(10), Some(20), None, Some(20), Some(40)]));
    assert_eq!(asked, [[2, 3, 4]]);
    assert_eq!(it.get_many(&[2, 3, 4])?, [Some(20), None, Some(40)]);
    Ok(())
}

fn threads_share_one_load(setup: Setup) -> Result<()> {
    let it = setup.build();
    let (arrived, loads) = (AtomicU64::new(0), AtomicU64::new(0));
    let load = || {
        while arrived.load(SeqCst) < 8 {
            std::thread::yield_now();
        }
        loads.fetch_add(1, SeqCst)
    };
    it.without_moves(|| {
        it.on_threads(8, |_| {
            arrived.fetch_add(1, SeqCst);
            it.get_or_insert_with("k", load).map(|value| assert_eq!(value, 0))
        })
    })?;
    assert_eq!(loads.into_inner(), 1);
    Ok(())
}

fn a_slow_load_never_overwrites_newer_truth(setup: Setup) -> Result<()> {
    type Change = fn(&Subject) -> Result<()>;
    let changes: [(Change, _); 4] = [
        (|it| it.insert("{t}k", 2), Some(2)),
        (|it| it.remove("{t}k").map(drop), None),
        (|it| it.invalidate_tag("t").map(drop), None),
        (|it| it.clear(), None),
    ];
    let it = setup.build();
    for (change, expected) in changes {
        let load = || change(&it).map(|()| 1).unwrap();
        assert_eq!(it.without_moves(|| it.get_or_insert_with("{t}k", load))?, 1);
        assert_eq!(it.remove("{t}k")?, expected);
    }
    Ok(())
}

fn a_cancelled_task_passes_its_load_on(setup: Setup) -> Result<()> {
    let it = setup.build();
    let has_begun = Cell::new(false);
    let mut first = Box::pin(it.get_or_insert_with_async("k", || {
        has_begun.set(true);
        std::future::pending()
    }));
    let mut second = pin!(it.get_or_insert_with_async("k", || async { 2 }));
    it.without_moves(|| {
        assert!(drive(first.as_mut(), || has_begun.get()).is_pending());
        assert!(drive(second.as_mut(), || it.stats().unwrap().misses == 2).is_pending());
        drop(first);
        assert!(matches!(drive(second, || false), Poll::Ready(Ok(2))));
    });
    assert_eq!(it.get("k")?, Some(2));
    Ok(())
}

fn one_reader_refreshes_an_old_value(setup: Setup) -> Result<()> {
    let it = Setup { refresh_after: Some(MINUTE), ..setup }.build();
    it.insert("k", 1)?;
    assert!(matches!(it.get_or_refresh("k")?, Some((1, None))));
    it.pass(MINUTE);
    let Some((1, Some(refresh))) = it.get_or_refresh("k")? else { panic!("it is old") };
    assert!(matches!(it.without_moves(|| it.get_or_refresh("k"))?, Some((1, None))));
    assert!(refresh.complete(2)?);

    it.pass(MINUTE);
    let Some((2, Some(overtaken))) = it.get_or_refresh("k")? else { panic!("it is old again") };
    it.insert("k", 3)?;
    assert!(!overtaken.complete(4)?);
    assert_eq!(it.get("k")?, Some(3));
    Ok(())
}

fn an_absence_is_not_cached(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!(it.optionally_get_or_insert_with("k", || None)?, None);
    assert_eq!(
        it.try_get_or_insert_item_with("k", || Ok(Some(Item::new(1).ttl(MINUTE))))?,
        Ok(Some(1))
    );
    assert_eq!(it.optionally_get_or_insert_with("k", || None)?, Some(1));
    it.assert_left("k", MINUTE)
}

fn a_guard_stores_its_value_unless_the_key_changes_first(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.without_moves(|| {
        drop(it.get_or_guard("k")?.unwrap_err());
        let overtaken = it.get_or_guard("k")?.unwrap_err();
        it.remove("k")?;
        assert!(!overtaken.insert(1)?);

        let guard = it.get_or_guard("k")?.unwrap_err();
        let mut waiter = pin!(it.get_or_insert_with_async("k", || async { 3 }));
        assert!(drive(waiter.as_mut(), || it.stats().unwrap().misses == 4).is_pending());
        assert!(std::thread::spawn(|| guard.insert(2)).join().unwrap()?);
        assert!(matches!(drive(waiter, || false), Poll::Ready(Ok(2))));
        assert_eq!(it.get_or_guard("k")?.ok(), Some(2));
        Ok(())
    })
}

fn a_spawned_load_outlives_its_caller(setup: Setup) -> Result<()> {
    let it = setup.build();
    let tasks = RefCell::new(Vec::new());
    it.without_moves(|| {
        // Each caller times out as soon as it waits for the load.
        for value in [1, 2] {
            let caller =
                pin!(it.try_get_or_spawn("k", |task| tasks.borrow_mut().push(task), value));
            let waits = || !tasks.borrow().is_empty() && it.stats().unwrap().misses == value;
            assert!(drive(caller, waits).is_pending());
        }
        assert_eq!(tasks.borrow().len(), 1);
        assert!(drive(tasks.borrow_mut()[0].as_mut(), || false).is_ready());
    });
    assert_eq!(it.get("k")?, Some(1));
    Ok(())
}

fn loads_are_counted_and_timed(setup: Setup) -> Result<()> {
    let (it, moment) = (setup.build(), Duration::from_millis(3));
    for outcome in [Err("down"), Ok(1), Ok(2)] {
        _ = it.try_get_or_insert_with("k", || {
            it.pass(moment);
            outcome
        })?;
    }
    let stats = it.stats()?;
    assert_eq!((stats.loads, stats.load_failures, stats.load_time), (2, 1, 2 * moment));
    Ok(())
}

fn a_peek_is_no_read_and_a_computation_gives_its_result(setup: Setup) -> Result<()> {
    let it = setup.build();
    let add = || it.compute("k", |old| (Update::Replace(old.unwrap_or(&0) + 1), old.copied()));
    assert_eq!([add()?, add()?, it.peek("k")?, it.peek("absent")?], [None, Some(1), Some(2), None]);
    assert_eq!((it.stats()?.hits, it.stats()?.misses), (0, 0));
    Ok(())
}

fn a_failed_refresh_can_pause_the_next(setup: Setup) -> Result<()> {
    let it = Setup { refresh_after: Some(MINUTE), ..setup }.build();
    it.insert("k", 1)?;
    it.pass(MINUTE);
    assert!(it.get_or_refresh("k")?.unwrap().1.unwrap().retry_after(2 * MINUTE)?);
    it.pass(MINUTE);
    assert!(matches!(it.get_or_refresh("k")?, Some((1, None))));
    it.pass(MINUTE);
    assert!(it.get_or_refresh("k")?.unwrap().1.unwrap().complete(2)?);
    let stats = it.stats()?;
    assert_eq!((stats.loads, stats.load_failures), (2, 1));
    Ok(())
}

fn a_refresh_keeps_or_replaces_labels(setup: Setup) -> Result<()> {
    let it = Setup { refresh_after: Some(MINUTE), ..setup }.build();
    it.insert_item("k", Item::new(1).label("l"))?;
    it.pass(MINUTE);
    assert!(it.get_or_refresh("k")?.unwrap().1.unwrap().complete(2)?);
    it.pass(MINUTE);
    let refresh = it.get_or_refresh("k")?.unwrap().1.unwrap();
    it.invalidate_label("new")?;
    assert!(!refresh.complete_item(Item::new(3).label("new"))?);
    assert_eq!(it.invalidate_label("l")?, 1);
    it.insert_item("k", Item::new(1).label("l"))?;
    it.pass(MINUTE);
    assert!(it.get_or_refresh("k")?.unwrap().1.unwrap().complete_item(Item::new(3).label("new"))?);
    assert_eq!((it.invalidate_label("l")?, it.invalidate_label("new")?), (0, 1));
    Ok(())
}

fn a_failed_reload_gives_the_old_value_for_a_time(setup: Setup) -> Result<()> {
    let it =
        Setup { time_to_live: Some(MINUTE), stale_if_error: Some(2 * MINUTE), ..setup }.build();
    let reload = |key| it.try_get_or_insert_with(key, || Err("down")).map(Result::ok);
    it.insert_many(vec![("kept", 1), ("removed", 2), ("{t}tagged", 3), ("prefixed", 4)])?;
    it.insert("gone", 6)?;
    it.insert_item("labelled", Item::new(5).label("l"))?;
    it.pass(2 * MINUTE);
    // A move leaves expired entries behind.
    it.without_moves(|| {
        it.maintain()?;
        assert_eq!([it.get("kept")?, it.peek("kept")?, reload("kept")?], [None, None, Some(1)]);
        assert_eq!(it.remove("removed")?, None);
        assert_eq!(
            it.invalidate_tag("t")? + it.invalidate_prefix("pre")? + it.invalidate_label("l")?,
            0
        );
        assert_eq!(it.optionally_get_or_insert_with("gone", || None)?, None);
        for key in ["removed", "{t}tagged", "prefixed", "labelled", "gone"] {
            assert_eq!(reload(key)?, None, "{key}");
        }
        it.pass(MINUTE);
        assert_eq!(reload("kept")?, None);
        Ok(())
    })
}
