use slotwise_core::ErrorKind;
use slotwise_router::{Problem, Refusal, SetSlot, SlotSet};

use super::*;

#[test]
fn a_new_cluster_has_rediss_ranges_and_spreads_its_keys() {
    let (cluster, client) = filled(manual(0), 300);
    let ranges: Vec<_> = cluster.topology().shards.iter().map(|it| it.slots.to_string()).collect();
    assert_eq!(ranges, ["0-5460", "5461-10922", "10923-16383"]);
    assert!(cluster.nodes().iter().all(|node| (80..120).contains(&node.len())));
    assert_eq!((client.len().unwrap(), client.route_stats().moved), (300, 0));
    assert_healthy(&cluster);
}

#[test]
fn a_shape_that_cannot_be_built_is_refused() {
    for builder in [manual(0).shards(0), manual(usize::MAX), manual(0).node_timeout(Duration::ZERO)]
    {
        assert_eq!(builder.build().unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn nodes_answer_as_redis_does_through_a_move() {
    let (cluster, client) = filled(manual(0), 0);
    let (slot, to) = (Slot::of("t"), other_than(&cluster, owner(&cluster, "t")));
    let (source, target) = (master(&cluster, "t"), cluster.master_of(to).unwrap());
    client.insert("{t}old", 1).unwrap();
    assert_eq!(source.request().get_many(&["a", "b"]), Err(Refusal::CrossSlot));

    let moving = cluster.begin_move(slot, to).unwrap();
    assert_eq!(source.request().get("{t}old"), Ok(Some(1)));
    assert_eq!(source.request().get("{t}new"), Err(Refusal::Ask { slot, target: target.id() }));
    assert_eq!(source.request().get_many(&["{t}old", "{t}new"]), Err(Refusal::TryAgain));
    assert_eq!(target.asking().get("{t}new"), Ok(None));
    assert_eq!(target.request().get("{t}new"), Err(Refusal::Moved { slot, owner: source.id() }));

    client.insert("{t}new", 2).unwrap();
    assert_eq!((client.route_stats().ask, client.route_of(slot)), (1, source.id()));
    moving.finish().unwrap();
    assert_eq!(client.get_many(&["{t}old", "{t}new"]).unwrap(), [Some(1), Some(2)]);
    assert_eq!((client.route_stats().moved, client.route_of(slot)), (1, target.id()));
}

#[test]
fn repeated_moves_refresh_the_whole_map() {
    let (cluster, client) = filled(manual(0), 1000);
    cluster.drain(cluster.shards()[0]).unwrap();
    assert_holds(&client, 1000);
    let stats = client.route_stats();
    assert_eq!((stats.moved, stats.refreshes), (4, 1));
}

#[test]
fn a_call_that_outwaits_its_cap_says_where_it_went() {
    let (cluster, client) = filled(manual(0).max_wait(SECOND), 0);
    client.insert("{t}a", 1).unwrap();
    let _open = cluster.begin_move(Slot::of("t"), other_than(&cluster, owner(&cluster, "t")));
    let error = client.transaction(&["{t}a", "{t}b"], |tx| tx.insert("{t}b", 2)).unwrap_err();
    assert_eq!((error.kind(), Refusal::of(&error)), (ErrorKind::TryAgain, Some(Refusal::TryAgain)));
    assert!(error.to_string().contains(&format!("{:.8} (TRYAGAIN", master(&cluster, "t").id())));
    assert_eq!(cluster.elapsed(), SECOND);
}

#[test]
fn setslot_moves_a_slot_and_refuses_as_redis_does() {
    let (cluster, client) = filled(manual(1), 0);
    let (slot, source) = (Slot::of("bar"), master(&cluster, "bar"));
    let target = master(&cluster, "foo");
    client.insert("bar", 1).unwrap();
    let refusal = |node: &Node<u64>, change| node.set_slot(slot, change).unwrap_err().to_string();
    assert_eq!(
        refusal(&target, SetSlot::Migrating(source.id())),
        "I'm not the owner of hash slot 5061"
    );
    assert!(refusal(&source, SetSlot::Node(target.id())).starts_with("Can't assign hashslot 5061"));

    target.set_slot(slot, SetSlot::Importing(source.id())).unwrap();
    source.set_slot(slot, SetSlot::Migrating(target.id())).unwrap();
    assert_eq!(
        slotwise_router::raw::migrate(&source, target.id(), slot, &[b"bar"], false).unwrap(),
        1
    );
    for shard in [target.shard(), source.shard(), cluster.shards()[1]] {
        cluster.master_of(shard).unwrap().set_slot(slot, SetSlot::Node(target.id())).unwrap();
    }
    assert_eq!(target.request().get("bar"), Ok(Some(1)));
    assert_healthy(&cluster);
}

#[test]
fn fix_mends_lost_slots_stray_keys_and_forgotten_nodes() {
    let (cluster, client) = filled(manual(1), 0);
    let (source, target) = (master(&cluster, "bar"), master(&cluster, "foo"));
    client.insert_many([("foo", 1), ("bar", 2)]).unwrap();
    assert_eq!(cluster.begin_move(Slot::of("bar"), target.shard()).unwrap().step(9).unwrap(), 1);
    for node in [&source, &target] {
        node.set_slot(Slot::of("bar"), SetSlot::Stable).unwrap();
    }
    target.delete_slots(Slot::of("foo")).unwrap();
    source.forget(replica(&cluster, "hello2").id()).unwrap();
    assert_eq!(target.request().get("foo"), Err(Refusal::SlotNotServed));
    let problems = cluster.check().problems;
    assert!(problems.contains(&Problem::Uncovered(SlotSet::from(Slot::of("foo")))));
    assert!(problems.iter().any(|problem| matches!(problem, Problem::StrayKeys { .. })));

    assert_eq!(cluster.fix().unwrap().to_string(), "healthy");
    assert_eq!(client.get_many(&["foo", "bar"]).unwrap(), [Some(1), Some(2)]);
}

#[test]
fn a_removed_nodes_handle_does_not_reach_its_successor() {
    let (cluster, _) = filled(manual(0), 0);
    let shard = cluster.add_shard().unwrap();
    let removed = cluster.master_of(shard).unwrap();
    cluster.remove_shard(shard).unwrap();
    cluster.move_slots(Slot::of("k"), cluster.add_shard().unwrap()).unwrap();
    assert_eq!(removed.request().get("k"), Err(Refusal::Unreachable));
    assert_healthy(&cluster);
}

#[test]
fn views_name_the_hottest_and_the_biggest() {
    let (cluster, client) = filled(manual(0).max_bytes(1 << 20, |_, &value| value as usize), 100);
    cluster.reset_traffic();
    for key in [7, 7, 7, 8, 8, 9] {
        client.get(key).unwrap();
    }
    let hottest: Vec<_> =
        cluster.hottest_keys(2).into_iter().map(|it| (it.key, it.requests)).collect();
    assert_eq!(hottest, [(b"7".to_vec(), 3), (b"8".to_vec(), 2)]);
    assert_eq!(cluster.hottest_slots(1)[0].slot, Slot::of(7));
    let biggest: Vec<_> = cluster.biggest_keys(2).into_iter().map(|it| it.key).collect();
    assert_eq!(biggest, [b"99", b"98"]);
    assert_eq!(
        cluster.slot_usage().iter().map(|it| it.bytes).sum::<usize>(),
        client.bytes().unwrap()
    );
}

#[test]
#[should_panic = "re-entrant call"]
fn a_closure_that_calls_the_cluster_panics_instead_of_hanging() {
    let (cluster, client) = filled(manual(0), 1);
    let _ = client.read(0, |_| cluster.rebalance());
}

#[test]
fn clusters_on_one_thread_sample_their_traffic_apart() {
    let build =
        |one_in| slotwise_router::Cluster::<u64>::builder().sample_traffic(one_in).build().unwrap();
    let (sparse, exact) = (build(1024), build(1));
    let clients = [sparse.client(), exact.client()];
    (0..20_000).for_each(|call| _ = clients[call % 2].get("k").unwrap());
    assert_eq!(exact.hottest_slots(1)[0].requests, 10_000);
    assert!(sparse.slot_usage().iter().all(|slot| slot.requests < 50_000));
}

#[test]
fn a_cluster_of_1025_nodes_is_refused_by_name() {
    for builder in [manual(0).shards(1025), manual(4).shards(205)] {
        assert!(builder.build().unwrap_err().to_string().contains("1 to 1024 nodes"));
    }
}

#[test]
fn a_call_that_gives_up_has_had_no_effect() {
    let (cluster, client) = filled(manual(0).max_wait(SECOND), 0);
    let keys = ["{t}a", "{t}b"];
    client.insert(keys[0], 1).unwrap();
    let to = other_than(&cluster, owner(&cluster, "t"));
    let moving = cluster.begin_move(Slot::of("t"), to).unwrap();
    let outcome = client.transaction(&keys, |tx| keys.iter().try_for_each(|key| tx.insert(key, 2)));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TryAgain);
    moving.finish().unwrap();
    assert_eq!(client.get_many(&keys).unwrap(), [Some(1), None]);
}
