//! Transactions over declared keys, and their optimistic form.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use slotwise::{Error, ErrorKind, Result, Transaction};

use super::{Setup, failure};

on_any_slots!(
    a_transaction_sees_its_writes_and_commits_them_all,
    an_error_or_a_panic_undoes_everything,
    keys_must_share_a_slot_and_be_declared,
    concurrent_transfers_keep_their_sum,
    a_watch_commits_only_if_nothing_changed,
);

const KEYS: [&str; 3] = ["{t}a", "{t}b", "{t}c"];
const HOUR: Duration = Duration::from_secs(3600);

fn transfer(tx: &mut Transaction<'_, u64>, from: &str, to: &str) -> Result<()> {
    let [source, target] = [from, to].map(|key| tx.get(key).map(|it| it.copied().unwrap_or(0)));
    let (source, target) = (source?, target?);
    tx.insert(from, source - source.min(7))?;
    tx.insert(to, target + source.min(7))
}

fn a_transaction_sees_its_writes_and_commits_them_all(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_with_ttl("{t}a", 1, HOUR)?;
    let seen = it.transaction(&KEYS, |tx| {
        tx.rename("{t}a", "{t}b")?;
        tx.insert("{t}c", 3)?;
        KEYS.iter().map(|key| Ok(tx.get(key)?.copied())).collect::<Result<Vec<_>>>()
    })?;
    assert_eq!(seen, [None, Some(1), Some(3)]);
    assert_eq!(it.get_many(&KEYS)?, seen);
    it.assert_left("{t}b", HOUR)
}

fn an_error_or_a_panic_undoes_everything(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert("{t}a", 10)?;
    let refused = it.transaction(&KEYS, |tx| {
        transfer(tx, "{t}a", "{t}b")?;
        Err::<(), _>(Error::new(ErrorKind::Refused, "the app's own"))
    });
    assert_eq!(refused.unwrap_err().to_string(), "the app's own");
    let panicking = |tx: &mut Transaction<'_, u64>| tx.remove("{t}a").map(|_| panic!("expected"));
    assert!(catch_unwind(AssertUnwindSafe(|| it.transaction(&KEYS, panicking))).is_err());
    assert_eq!(it.get_many(&KEYS)?, [Some(10), None, None]);
    Ok(())
}

fn keys_must_share_a_slot_and_be_declared(setup: Setup) -> Result<()> {
    let it = setup.build();
    let crossing = it.transaction::<()>(&["foo", "bar"], |_| unreachable!("it is refused first"));
    assert_eq!(failure(crossing), Some(ErrorKind::CrossSlot));
    assert_eq!(failure(it.watch(&["foo", "bar"])), Some(ErrorKind::CrossSlot));
    let straying = it.transaction(&KEYS, |tx| tx.insert("{t}a", 1).and(tx.insert("{t}z", 2)));
    assert_eq!(failure(straying), Some(ErrorKind::UndeclaredKey));
    assert!(it.is_empty()?);
    Ok(())
}

fn concurrent_transfers_keep_their_sum(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.transaction(&KEYS, |tx| KEYS.iter().try_for_each(|key| tx.insert(key, 100)))?;
    let sum = |tx: &Transaction<'_, u64>| KEYS.iter().map(|key| Ok(*tx.get(key)?.unwrap())).sum();
    it.on_threads(3, |thread| {
        (0..20 + thread).try_for_each(|_| {
            it.transaction(&KEYS, |tx| transfer(tx, KEYS[thread], KEYS[(thread + 1) % 3]))?;
            it.read_transaction(&KEYS, sum).map(|sum: u64| assert_eq!(sum, 300))
        })
    })
}

fn a_watch_commits_only_if_nothing_changed(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert("{t}a", 10)?;
    let watch = it.watch(&KEYS)?;
    // A move counts as a change.
    it.without_moves(|| {
        it.insert("{t}unwatched", 1)?;
        it.commit(watch, |tx| transfer(tx, "{t}a", "{t}b"))
    })?;

    let watch = it.watch(&KEYS)?;
    it.insert("{t}c", 5)?;
    let outrun = it.commit(watch, |tx| transfer(tx, "{t}a", "{t}b"));
    assert_eq!(failure(outrun), Some(ErrorKind::Conflict));
    assert_eq!(it.get_many(&KEYS)?, [Some(3), Some(7), Some(5)]);
    Ok(())
}
