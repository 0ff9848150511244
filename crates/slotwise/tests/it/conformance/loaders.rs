//! Loaders, and refreshing ahead. A move voids a load, so slots stand still while one runs.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    pin::pin,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    task::{Context, Poll, Waker},
    time::Duration,
};

use slotwise::Result;

use super::{Setup, Subject};

on_any_slots!(
    a_loader_runs_only_on_a_miss,
    a_failed_load_is_not_cached,
    a_loader_sets_its_lifetime,
    a_bulk_load_asks_for_the_missing_keys,
    threads_share_one_load,
    a_slow_load_never_overwrites_newer_truth,
    a_cancelled_task_passes_its_load_on,
);
on_local_slots!(one_reader_refreshes_an_old_value);

const MINUTE: Duration = Duration::from_secs(60);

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
    let mut context = Context::from_waker(Waker::noop());
    let mut first = Box::pin(it.get_or_insert_with_async("k", std::future::pending));
    let mut second = pin!(it.get_or_insert_with_async("k", || async { 2 }));
    it.without_moves(|| {
        assert!(first.as_mut().poll(&mut context).is_pending());
        assert!(second.as_mut().poll(&mut context).is_pending());
        drop(first);
        assert!(matches!(second.as_mut().poll(&mut context), Poll::Ready(Ok(2))));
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
