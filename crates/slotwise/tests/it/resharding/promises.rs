//! What a move keeps, and what it never does, whichever way it is made.

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::Duration,
};

use slotwise::{
    Cause, Cluster, ClusterBuilder, Cursor, ErrorKind, Event, Filter, ManualClock, Result, Slot,
    Tag,
    cluster::{Balance, Plan, SetSlot},
};

use super::other_shard;

const MINUTE: Duration = Duration::from_secs(60);
const WAYS: [fn(Plan) -> Plan; 2] = [|plan| plan, Plan::key_by_key];

fn builder() -> ClusterBuilder<u64> {
    Cluster::builder().shards(2).seed(1)
}

fn slot() -> Slot {
    Tag("t").slot()
}

fn move_away(cluster: &Cluster<u64>, way: fn(Plan) -> Plan) -> Result<()> {
    cluster.run(&way(cluster.plan_move(slot(), other_shard(cluster, slot()))?)).map(drop)
}

#[test]
fn an_expiry_in_a_half_moved_slot_is_told_once_and_before_the_next_write() -> Result<()> {
    for ends_with_setslot in [false, true] {
        let clock = ManualClock::new();
        let cluster = builder().clock(clock.clone()).time_to_live(MINUTE).build()?;
        let client = cluster.client();
        client.insert_many([("{t}rewritten", 1), ("{t}left", 2)])?;
        let moving = cluster.begin_move(slot(), other_shard(&cluster, slot()))?;
        let mut events = client.subscribe(Filter::prefix("{t}rewritten"), 10)?;
        clock.advance(MINUTE);
        client.insert("{t}rewritten", 3)?;
        if ends_with_setslot {
            let target = cluster.master_of(moving.open_slot().to)?;
            target.set_slot(slot(), SetSlot::Node(target.id()))?;
        } else {
            moving.finish()?;
        }
        assert_eq!((client.len()?, client.stats()?.expirations), (1, 2));
        let key = b"{t}rewritten".to_vec();
        let expected = [Event::Removed(key.clone(), Cause::Expired), Event::Written(key)];
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| events.try_recv())), expected);
    }
    Ok(())
}

#[test]
fn a_move_ends_while_its_slot_is_flooded_and_keeps_the_targets_bound() -> Result<()> {
    for way in WAYS {
        let cluster = builder().max_entries(300).build()?;
        let (client, nodes, is_over) = (cluster.client(), cluster.nodes(), AtomicBool::new(false));
        client.insert_many((0..600).map(|n| (n, n)))?;
        client.insert_many((0..100).map(|n| (Tag("t").key(n), n)))?;
        let flood = || {
            (0u64..).take_while(|_| !is_over.load(SeqCst)).for_each(|n| {
                client.insert(Tag("t").key(n), n).unwrap();
                assert!(nodes.iter().all(|node| node.len() <= 300));
            })
        };
        thread::scope(|scope| {
            scope.spawn(flood);
            let moved = (0..6).try_for_each(|_| move_away(&cluster, way));
            is_over.store(true, SeqCst);
            moved
        })?;
        assert!(cluster.check().is_healthy());
    }
    Ok(())
}

#[test]
fn a_slot_over_the_targets_byte_bound_is_refused_whole() -> Result<()> {
    for way in WAYS {
        let cluster = builder().max_bytes(100_000, |_, _| 1000).build()?;
        let (client, owner) = (cluster.client(), cluster.owner_of(slot()));
        client.insert_many((0..20).map(|n| (Tag("t").key(n), n)))?;
        cluster.set_max_bytes(other_shard(&cluster, slot()), 10_000)?;
        let refusal = move_away(&cluster, way).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::TooLarge);
        assert!(refusal.to_string().contains("bounded at 10000 bytes"), "{refusal}");
        assert_eq!((cluster.owner_of(slot()), client.len()?), (owner, 20));
        assert!(cluster.check().is_healthy());
    }
    Ok(())
}

#[test]
fn moved_keys_are_evicted_and_expire_in_their_new_shard() -> Result<()> {
    for way in WAYS {
        let clock = ManualClock::new();
        let cluster = builder().clock(clock.clone()).build()?;
        let client = cluster.client();
        client.insert_many((0..50).map(|n| (Tag("t").key(n), n)))?;
        client.insert_with_ttl("{t}brief", 0, MINUTE)?;
        move_away(&cluster, way)?;
        clock.advance(MINUTE);
        client.maintain()?;
        cluster.set_max_entries(cluster.owner_of(slot()).unwrap(), 10)?;
        let stats = client.stats()?;
        assert_eq!((client.len()?, stats.expirations, stats.evictions), (10, 1, 40));
    }
    Ok(())
}

#[test]
fn a_move_voids_a_load_and_a_watch() -> Result<()> {
    for way in WAYS {
        let cluster = builder().build()?;
        let client = cluster.client();
        let watch = client.watch(&["{t}watched"])?;
        let there_and_back = || (0..2).try_for_each(|_| move_away(&cluster, way)).map(|()| 1);
        assert_eq!(client.try_get_or_insert_with("{t}k", there_and_back)?.ok(), Some(1));
        assert_eq!(client.get("{t}k")?, None);
        let committed = client.commit(watch, |tx| tx.insert("{t}watched", 1));
        assert_eq!(committed.unwrap_err().kind(), ErrorKind::Conflict);
    }
    Ok(())
}

#[test]
fn a_scan_outlives_the_shard_it_began_on() -> Result<()> {
    let cluster = builder().build()?;
    let client = cluster.client();
    let keys: BTreeSet<_> = (0..200).map(|n| Tag(n % 20).key(n).to_vec()).collect();
    client.insert_many(keys.iter().zip(0..))?;
    let (mut found, mut next) = (BTreeSet::new(), Some(Cursor::START));
    while let Some(cursor) = next {
        let page = client.scan(cursor, 45)?;
        found.extend(page.keys);
        next = page.next;
        cluster.add_shard()?;
        cluster.drain(cluster.shards()[0])?;
        cluster.remove_shard(cluster.shards()[0])?;
    }
    assert_eq!(found, keys);
    Ok(())
}

#[test]
fn a_snapshot_loads_into_a_cluster_of_any_size() -> Result<()> {
    let path = tempfile::NamedTempFile::new()?.into_temp_path();
    let source = builder().build()?.client();
    source.insert_many((0..100).map(|n| (n, n)))?;
    source.save(&path)?;
    for shards in [1, 5] {
        let cluster = builder().shards(shards).build()?;
        cluster.client().load(&path)?;
        assert!((0..100).all(|n| cluster.client().get(n).unwrap() == Some(n)));
        assert!(cluster.nodes().iter().all(|node| !node.is_empty()));
    }
    Ok(())
}

#[test]
fn weights_and_a_cancelled_key_by_key_plan_leave_a_healthy_cluster() -> Result<()> {
    let cluster = builder().build()?;
    let plan = cluster.plan(Balance::Weights(vec![(cluster.shards()[0], 3)]))?;
    let slot_counts = || Vec::from_iter(cluster.topology().shards.iter().map(|it| it.slots.len()));
    assert_eq!((plan.slot_count(), slot_counts()), (4096, vec![8192, 8192]));
    cluster.run_with_progress(&plan.clone().key_by_key(), |_| ControlFlow::Break(()))?;
    assert!(cluster.check().is_healthy());
    assert_eq!(slot_counts(), [8193, 8191]);
    cluster.run(&plan)?;
    assert_eq!(slot_counts(), [12288, 4096]);
    Ok(())
}

#[test]
fn values_that_cannot_be_cloned_or_serialized_move() -> Result<()> {
    struct Opaque(u8);
    let cluster: Cluster<Opaque> = Cluster::builder().build()?;
    cluster.client().insert("{t}k", Opaque(7))?;
    cluster.move_slots(slot(), other_shard(&cluster, slot()))?;
    cluster.begin_move(slot(), other_shard(&cluster, slot()))?.finish()?;
    assert_eq!(cluster.client().read("{t}k", |value| value.0)?, Some(7));
    Ok(())
}

#[test]
fn a_panic_in_an_apps_code_leaves_no_hand_over_half_done() -> Result<()> {
    struct Fragile(bool);
    impl Drop for Fragile {
        fn drop(&mut self) {
            assert!(!self.0, "expected");
        }
    }
    let cluster: Cluster<Fragile> = Cluster::builder().build()?;
    cluster.client().insert("{t}k", Fragile(false))?;
    // The hand-over drops what an abandoned import has left at the target.
    let source = cluster.master_of(cluster.owner_of(slot()).unwrap())?;
    let target = cluster.master_of(other_shard(&cluster, slot()))?;
    target.set_slot(slot(), SetSlot::Importing(source.id()))?;
    target.asking().insert("{t}stray", Fragile(true))??;
    target.set_slot(slot(), SetSlot::Stable)?;

    let shard = target.shard();
    assert!(std::panic::catch_unwind(|| cluster.move_slots(slot(), shard)).is_err());
    assert!(cluster.check().is_healthy(), "{}", cluster.check());
    cluster.move_slots(slot(), shard)?;
    assert!(cluster.client().contains_key("{t}k")?);
    Ok(())
}
