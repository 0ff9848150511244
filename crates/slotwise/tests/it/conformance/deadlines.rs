//! Lifetimes and deadlines.

use std::time::Duration;

use slotwise::{Result, Ttl, Update};

use super::Setup;

on_any_slots!(
    reads_keep_an_idle_entry_alive,
    nothing_is_served_past_its_deadline,
    a_deadline_is_set_and_cleared,
    a_deadline_in_the_past_removes,
    only_an_insert_renews_the_lifetime,
);
on_local_slots!(maintain_reclaims_what_has_expired);

const MOMENT: Duration = Duration::from_millis(50);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

fn nothing_is_served_past_its_deadline(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_with_ttl("{t}brief", 1, MOMENT)?;
    it.insert_with_ttl("{t}long", 2, HOUR)?;
    it.pass(MOMENT);
    assert_eq!(it.get_many(&["{t}brief", "{t}long"])?, [None, Some(2)]);
    assert_eq!((it.ttl("{t}brief")?, it.contains_key("{t}brief")?), (None, false));
    assert_eq!(it.keys_of_tag("t")?, [b"{t}long"]);
    assert_eq!(it.scan_all(10)?, ["{t}long"]);
    assert!(!it.persist("{t}brief")?);
    assert!(it.insert_if_absent("{t}brief", 3)?);
    it.assert_left("{t}long", HOUR - MOMENT)
}

fn a_deadline_is_set_and_cleared(setup: Setup) -> Result<()> {
    let it = setup.build();
    assert_eq!([it.expire("k", HOUR)?, it.expire_at("k", it.now() + HOUR)?], [false; 2]);
    it.insert("k", 1)?;
    assert_eq!(it.ttl("k")?, Some(Ttl::Forever));
    assert!(it.expire("k", HOUR)?);
    it.assert_left("k", HOUR)?;
    assert!(it.expire_at("k", it.now() + MINUTE)?);
    it.assert_left("k", MINUTE)?;
    // Unlike Redis's PERSIST, this says whether there is a value.
    assert_eq!([it.persist("k")?, it.persist("k")?], [true; 2]);
    assert_eq!(it.ttl("k")?, Some(Ttl::Forever));
    Ok(())
}

fn a_deadline_in_the_past_removes(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_many(vec![("a", 1), ("b", 2), ("c", 3)])?;
    assert!(it.expire_at("a", it.now() - HOUR)?);
    it.insert_with_ttl("b", 4, Duration::ZERO)?;
    it.insert_with_ttl("c", 5, Duration::MAX)?;
    assert_eq!(it.get_many(&["a", "b", "c"])?, [None, None, Some(5)]);
    Ok(())
}

fn only_an_insert_renews_the_lifetime(setup: Setup) -> Result<()> {
    let it = Setup { time_to_live: Some(HOUR), ..setup }.build();
    it.update("k", |_| Update::InsertWithTtl(1, MINUTE))?;
    it.update("k", |_| Update::Replace(2))?;
    it.modify("k", |value| *value += 1)?;
    it.assert_left("k", MINUTE)?;
    it.insert("k", 4)?;
    it.assert_left("k", HOUR)
}

fn reads_keep_an_idle_entry_alive(setup: Setup) -> Result<()> {
    let it = Setup { time_to_idle: Some(3 * MINUTE), ..setup }.build();
    it.insert_many(vec![("read", 1), ("unread", 2)])?;
    it.pass(2 * MINUTE);
    assert_eq!((it.get("read")?, it.contains_key("unread")?), (Some(1), true));
    it.pass(2 * MINUTE);
    assert_eq!(it.get_many(&["read", "unread"])?, [Some(1), None]);
    it.pass(4 * MINUTE);
    assert_eq!(it.get("read")?, None);
    Ok(())
}

fn maintain_reclaims_what_has_expired(setup: Setup) -> Result<()> {
    let it = Setup { time_to_live: Some(MINUTE), ..setup }.build();
    it.insert_many((0..20).map(|n| (n, n)).collect())?;
    it.insert_with_ttl("long", 1, HOUR)?;
    assert_eq!(it.len()?, 21);
    it.pass(MINUTE);
    it.maintain()?;
    assert_eq!((it.len()?, it.stats()?.expirations), (1, 20));
    Ok(())
}
