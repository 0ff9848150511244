//! Calls on one key, and batches of them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use slotwise::{ErrorKind, Result, Update};

use super::{Setup, failure};

on_any_slots!(
    a_value_is_written_read_and_removed,
    keys_are_bytes,
    insert_if_absent_keeps_the_first_value,
    update_decides_from_the_present_value,
    modify_changes_only_a_value_that_is_there,
    a_batch_keeps_its_order,
    retain_and_clear_remove_across_slots,
    a_panic_in_a_closure_changes_nothing,
    concurrent_updates_all_count,
    a_closure_cannot_call_back,
);
on_local_slots!(a_value_that_can_never_fit_is_refused);

fn a_value_is_written_read_and_removed(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!((it.get("k")?, it.contains_key("k")?, it.is_empty()?), (None, false, true));
    it.insert("k", 1)?;
    assert_eq!((it.get("k")?, it.contains_key("k")?, it.is_empty()?), (Some(1), true, false));
    it.insert("k", 2)?;
    assert_eq!(it.read("k", |value| value * 10)?, Some(20));
    assert_eq!(it.len()?, 1);
    assert_eq!([it.remove("k")?, it.remove("k")?, it.get("k")?], [Some(2), None, None]);
    assert_eq!(it.len()?, 0);
    Ok(())
}

fn keys_are_bytes(setup: Setup) -> Result<()> {
    let it = setup.build();
    let keys: [&[u8]; 7] = [b"", b"\0", b"\r\n", b"\xff\xfe", b"{}", b"*", &[b'x'; 5000]];
    for (key, value) in keys.into_iter().zip(0..) {
        it.insert(key, value)?;
    }
    assert_eq!(it.get_many(&keys)?, (0..7).map(Some).collect::<Vec<_>>());
    it.insert(42, 7)?;
    assert_eq!(it.get("42")?, Some(7));
    Ok(())
}

fn insert_if_absent_keeps_the_first_value(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!([it.insert_if_absent("k", 1)?, it.insert_if_absent("k", 2)?], [true, false]);
    assert_eq!(it.get("k")?, Some(1));
    Ok(())
}

fn update_decides_from_the_present_value(setup: Setup) -> Result<()> {
    let it = setup.build();
    let increment = |old: Option<&u64>| Update::Replace(old.map_or(1, |old| old + 1));
    it.update("k", |_| Update::Keep)?;
    assert_eq!(it.get("k")?, None);
    it.update("k", increment)?;
    it.update("k", increment)?;
    it.update("k", |_| Update::Keep)?;
    assert_eq!(it.get("k")?, Some(2));
    it.update("k", |_| Update::Remove)?;
    assert_eq!(it.get("k")?, None);
    Ok(())
}

fn modify_changes_only_a_value_that_is_there(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!(it.modify("k", |value| std::mem::replace(value, 9))?, None);
    it.insert_if_absent("k", 1)?;
    assert_eq!(it.modify("k", |value| std::mem::replace(value, 2))?, Some(1));
    assert_eq!(it.get("k")?, Some(2));
    Ok(())
}

fn a_batch_keeps_its_order(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_many((0..150).map(|n| (n * 2, n)).chain([(0, 1000)]).collect())?;
    let keys: Vec<u64> = (0..300).rev().chain([2, 2]).collect();
    let value = |&key: &u64| (key % 2 == 0).then_some(if key == 0 { 1000 } else { key / 2 });
    assert_eq!(it.get_many(&keys)?, keys.iter().map(value).collect::<Vec<_>>());
    assert_eq!(it.get_many(&[""; 0])?, []);
    assert_eq!(it.len()?, 150);
    Ok(())
}

fn retain_and_clear_remove_across_slots(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_many((0..8).map(|n| (format!("{{{}}}{n}", n % 3), n)).collect())?;
    it.retain(|key, value| value % 2 == 0 && key != b"{1}4")?;
    assert_eq!(it.scan_all(10)?, ["{0}0", "{0}6", "{2}2"]);
    it.clear()?;
    assert_eq!((it.len()?, it.get("{0}0")?), (0, None));
    Ok(())
}

fn a_panic_in_a_closure_changes_nothing(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert("k", 1)?;
    assert!(catch_unwind(AssertUnwindSafe(|| it.update("k", |_| panic!("expected")))).is_err());
    assert_eq!(it.get("k")?, Some(1));
    it.insert("k", 2)?;
    assert_eq!(it.get("k")?, Some(2));
    Ok(())
}

fn concurrent_updates_all_count(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.on_threads(3, |_| {
        (0..40).try_for_each(|_| it.update("k", |old| Update::Replace(old.unwrap_or(&0) + 1)))
    })?;
    assert_eq!(it.get("k")?, Some(120));
    Ok(())
}

fn a_value_that_can_never_fit_is_refused(setup: Setup) -> Result<()> {
    let it = Setup { max_bytes: Some(10_000), ..setup }.build();
    it.insert("k", 100)?;
    assert_eq!(it.bytes()?, 100 + "k".len() + size_of::<u64>() + 32);
    assert_eq!(failure(it.insert("k", 10_000)), Some(ErrorKind::TooLarge));
    assert_eq!((it.get("k")?, it.bytes()?), (None, 0));

    let batch = vec![("a", 1), ("b", 10_000), ("c", 3)];
    assert_eq!(failure(it.insert_many(batch)), Some(ErrorKind::TooLarge));
    assert_eq!(it.get_many(&["a", "b", "c"])?, [Some(1), None, Some(3)]);
    Ok(())
}

fn a_closure_cannot_call_back(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert("foo", 1)?;
    // In a cluster, these two keys start on different shards.
    let call_back = || it.without_moves(|| it.read("foo", |_| it.get("bar")));
    let panic = catch_unwind(AssertUnwindSafe(call_back)).unwrap_err();
    let message = panic.downcast_ref::<&str>().copied();
    let message = message.or(panic.downcast_ref::<String>().map(String::as_str));
    assert!(message.is_some_and(|it| it.contains("re-entrant")), "{message:?}");
    assert_eq!(it.get("foo")?, Some(1));
    Ok(())
}
