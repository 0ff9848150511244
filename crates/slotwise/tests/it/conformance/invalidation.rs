//! Removing by prefix and by label.

use slotwise::{Item, Result, Update};

use super::{Kind, Setup, Subject};

on_any_slots!(a_prefix_removes_its_keys_and_voids_only_their_loads);
on_local_slots!(
    a_label_removes_its_entries_in_any_slot,
    labels_stay_with_a_value_until_it_is_replaced,
    a_label_voids_only_the_loads_that_give_it,
    labels_survive_a_snapshot,
);

fn a_prefix_removes_its_keys_and_voids_only_their_loads(setup: Setup) -> Result<()> {
    let it = setup.build();
    it.insert_many(vec![("user:1", 1), ("user:2", 2), ("users", 3), ("{user:}", 4)])?;
    assert_eq!(it.invalidate_prefix("user:")?, 2);
    assert_eq!(it.scan_all(10)?, ["users", "{user:}"]);
    for (key, cached) in [("user:3", None), ("shop:3", Some(7))] {
        let load = || it.invalidate_prefix("user:").map(|_| 7).unwrap();
        assert_eq!(it.without_moves(|| it.get_or_insert_with(key, load))?, 7);
        assert_eq!(it.get(key)?, cached);
    }
    Ok(())
}

fn pages(it: &Subject) -> Result<()> {
    (0..30).try_for_each(|page| {
        it.insert_item(
            page,
            Item::new(page).label(("product", page % 10)).label(("seller", page % 3)),
        )
    })
}

fn a_label_removes_its_entries_in_any_slot(setup: Setup) -> Result<()> {
    let it = setup.build();
    pages(&it)?;
    assert_eq!([it.invalidate_label("seller:0")?, it.invalidate_label(("product", 0))?], [10, 2]);
    assert_eq!([it.invalidate_label("seller:0")?, it.invalidate_label("seller")?], [0, 0]);
    for page in 0..30 {
        assert_eq!(it.contains_key(page)?, page % 3 > 0 && page % 10 > 0, "{page}");
    }
    Ok(())
}

fn labels_stay_with_a_value_until_it_is_replaced(setup: Setup) -> Result<()> {
    type Change = fn(&Subject) -> Result<()>;
    let changes: [(Change, _); 8] = [
        (|it| it.modify("{t}k", |value| *value += 1).map(drop), 1),
        (|it| it.update("{t}k", |_| Update::Replace(2)), 1),
        (|it| it.expire("{t}k", std::time::Duration::from_secs(60)).map(drop), 1),
        (|it| it.tag_transaction("t", |tx| tx.rename("{t}k", "{t}other").map(drop)), 1),
        (|it| it.tag_transaction("t", |tx| tx.update("{t}k", |_| Update::Replace(2))), 1),
        (|it| it.insert("{t}k", 2), 0),
        (|it| it.update("{t}k", |_| Update::Insert(2)), 0),
        (|it| it.insert_item("{t}k", Item::new(2).label("another")), 0),
    ];
    let it = setup.build();
    for (index, (change, removed)) in changes.into_iter().enumerate() {
        it.insert_item("{t}k", Item::new(1).label("l"))?;
        change(&it)?;
        assert_eq!(
            (it.invalidate_label("l")?, it.len()?),
            (removed, 1 - removed),
            "change {index}"
        );
    }
    Ok(())
}

fn a_label_voids_only_the_loads_that_give_it(setup: Setup) -> Result<()> {
    let it = setup.build();
    for (label, cached) in [("changed", None), ("other", Some(1))] {
        let load =
            || it.invalidate_label("changed").map(|_| Ok(Some(Item::new(1).label(label)))).unwrap();
        assert_eq!(it.without_moves(|| it.try_get_or_insert_item_with("k", load))?, Ok(Some(1)));
        assert_eq!(it.get("k")?, cached);
    }
    assert_eq!(it.invalidate_label("other")?, 1);
    Ok(())
}

fn labels_survive_a_snapshot(setup: Setup) -> Result<()> {
    let (it, folder) = (setup.build(), tempfile::tempdir()?);
    let (path, plain) = (folder.path().join("snapshot"), Setup::new(Kind::Cache).build());
    pages(&it)?;
    it.save(&path)?;
    it.clear()?;
    for target in [it, plain] {
        target.load(&path)?;
        assert_eq!(target.invalidate_label("seller:1")?, 10);
    }
    Ok(())
}

#[test]
#[cfg(feature = "remote")]
#[ignore = "needs redis-server"]
fn labels_are_refused_by_name_on_remote_slots() -> Result<()> {
    use slotwise::{Cluster, ErrorKind, cluster::SlotSet, remote::RemoteShard};

    let (server, cluster) = (test_servers::Server::start(), Cluster::builder().build()?);
    let (client, remote) =
        (cluster.client(), cluster.add_remote(RemoteShard::connect(server.url())?)?);
    let labelled = || Item::new(1_u64).label("l");
    client.insert_item("k", labelled())?;
    let moved = cluster.move_slots(SlotSet::all(), remote).map(drop);
    assert_eq!(client.invalidate_label("l")?, 1);
    cluster.move_slots(SlotSet::all(), remote)?;
    let loaded =
        client.try_get_or_insert_item_with("k", || Ok::<_, ()>(Some(labelled()))).map(drop);
    for refusal in [moved, loaded, client.insert_item("k", labelled())].map(Result::unwrap_err) {
        assert!(
            refusal.kind() == ErrorKind::Unsupported && refusal.to_string().contains("label"),
            "{refusal}"
        );
    }
    client.is_empty().map(|is_empty| assert!(is_empty))
}
