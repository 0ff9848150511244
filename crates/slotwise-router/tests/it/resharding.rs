use std::{
    ops::ControlFlow,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use slotwise_core::{Cursor, ErrorKind, Filter, Tag, Ttl, Update};
use slotwise_router::{Balance, Problem, SlotSet, raw};

use super::*;

fn tagged(client: &Client<u64>, keys: u64) {
    client.insert_many((0..keys).map(|n| (Tag("t").key(n), n))).unwrap();
}

#[test]
fn growing_and_shrinking_keeps_every_key_and_deadline_and_fires_no_event() {
    let removals = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&removals);
    let builder = manual(1).time_to_live(60 * SECOND).max_entries(5000);
    let (cluster, client) =
        filled(builder.on_removal(move |_, _, _| _ = count.fetch_add(1, SeqCst)), 2000);
    let mut events = client.subscribe(Filter::all(), 16).unwrap();
    cluster.advance(SECOND);

    let shard = cluster.add_shard().unwrap();
    assert_eq!(cluster.rebalance().unwrap().slots_moved, 4096);
    assert_eq!(cluster.remove_shard(shard).unwrap_err().kind(), ErrorKind::Topology);
    let few = cluster.plan_move(SlotSet::range(0..=200).unwrap(), shard).unwrap();
    assert!(cluster.run(&few.key_by_key()).unwrap().keys_moved > 0);
    cluster.drain(shard).unwrap();
    cluster.remove_shard(shard).unwrap();

    assert_holds(&client, 2000);
    assert!((0..2000).all(|key| client.ttl(key).unwrap() == Some(Ttl::Left(59 * SECOND))));
    assert_eq!((removals.load(SeqCst), events.try_recv()), (0, None));
    assert_eq!(cluster.nodes().iter().map(Node::len).sum::<usize>(), 4000);
    cluster.nodes().iter().for_each(|node| raw::store(node).audit());
    assert_healthy(&cluster);
}

#[test]
fn a_cancelled_plan_leaves_a_healthy_cluster_and_can_be_run_again() {
    let (cluster, client) = filled(manual(0), 500);
    cluster.add_shard().unwrap();
    let plan = cluster.plan(Balance::Slots).unwrap();
    let stopped = cluster.run_with_progress(&plan, |_| ControlFlow::Break(())).unwrap();
    assert!(stopped.slots_moved > 0 && !stopped.is_complete());
    assert_healthy(&cluster);
    assert!(cluster.run(&plan).unwrap().is_complete());
    assert!(cluster.plan(Balance::Slots).unwrap().is_empty());
    assert_holds(&client, 500);
}

#[test]
fn measured_load_moves_only_the_slots_that_carry_it() {
    let (cluster, client) = filled(manual(0), 0);
    let keys = (0..).filter(|key| Slot::of(key).index() < 5000).take(3);
    client.insert_many(keys.map(|key| (format!("{key}"), 1))).unwrap();
    for balance in [Balance::Bytes, Balance::Traffic] {
        assert_eq!(cluster.plan(balance).unwrap().slot_count(), 2);
    }
}

#[test]
fn the_target_makes_room_or_the_move_is_refused() {
    for key_by_key in [false, true] {
        let (cluster, client) = filled(manual(0), 300);
        tagged(&client, 50);
        let to = other_than(&cluster, owner(&cluster, "t"));
        let plan = cluster.plan_move(Slot::of("t"), to).unwrap();
        let plan = if key_by_key { plan.key_by_key() } else { plan };
        cluster.set_max_entries(to, 49).unwrap();
        assert_eq!(cluster.run(&plan).unwrap_err().kind(), ErrorKind::TooLarge);
        assert_healthy(&cluster);
        cluster.set_max_entries(to, 60).unwrap();
        assert_eq!(cluster.run(&plan).unwrap().keys_moved, 50);
        assert_eq!(cluster.master_of(to).unwrap().len(), 60);
        assert_eq!(client.keys_of_tag("t").unwrap().len(), 50);
    }
}

#[test]
fn a_half_moved_slot_is_scanned_whole_and_can_be_reversed_or_fixed() {
    let (cluster, client) = filled(manual(1), 0);
    tagged(&client, 2000);
    let (slot, from) = (Slot::of("t"), owner(&cluster, "t"));
    let mut moving = cluster.begin_move(slot, other_than(&cluster, from)).unwrap();
    let (mut found, mut next) = (Vec::new(), Some(Cursor::from(u64::from(slot.index()) << 32)));
    while let Some(cursor) = next {
        moving.step(50).unwrap();
        let page = client.scan(cursor, 100).unwrap();
        found.extend(page.keys);
        next = page.next;
    }
    assert_eq!(found.len(), 2000);
    found.sort();
    found.dedup();
    assert_eq!(found.len(), 2000);

    client.retain(|_, &value| value < 100).unwrap();
    moving.reverse().unwrap();
    assert!((0..100).all(|n| client.get(Tag("t").key(n)).unwrap() == Some(n)));
    assert_eq!(cluster.check().problems, [Problem::Open(moving.open_slot())]);
    assert!(cluster.fix().unwrap().is_healthy());
    assert_eq!((cluster.owner_of(slot), client.len().unwrap()), (Some(from), 100));
    assert_eq!(moving.step(1).unwrap_err().kind(), ErrorKind::Topology);
}

#[test]
fn writers_lose_nothing_while_their_slot_goes_back_and_forth() {
    let cluster = Cluster::<u64>::builder().replicas(1).max_entries(1000).build().unwrap();
    let (client, shards, is_done) = (cluster.client(), cluster.shards(), AtomicBool::new(false));
    let count = || {
        let mut increments = 0;
        while !is_done.load(SeqCst) {
            let key = Tag("t").key(increments % 20);
            client.update(key, |count| Update::Replace(count.unwrap_or(&0) + 1)).unwrap();
            increments += 1;
        }
        increments
    };
    let increments: u64 = thread::scope(|scope| {
        let writers = [scope.spawn(count), scope.spawn(count)];
        let moves = scope.spawn(|| {
            for round in 0..150 {
                let to = other_than(&cluster, owner(&cluster, "t"));
                if round % 3 == 0 {
                    cluster.move_slots(Slot::of("t"), shards[round % 2]).unwrap();
                    continue;
                }
                let mut moving = cluster.begin_move(Slot::of("t"), to).unwrap();
                moving.step(7).unwrap();
                if round % 3 == 1 {
                    moving.reverse().unwrap();
                }
                moving.finish().unwrap();
            }
        });
        let moved = moves.join();
        is_done.store(true, SeqCst);
        moved.unwrap();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    cluster.step();
    for client in [client.clone(), client.reading_from_replicas()] {
        let counts = (0..20).filter_map(|n| client.get(Tag("t").key(n)).unwrap());
        assert_eq!(counts.sum::<u64>(), increments);
    }
}

#[test]
fn shards_that_are_drained_in_turn_all_stay_empty() {
    let (cluster, client) = filled(manual(0), 100);
    let [first, second, third] = cluster.shards()[..] else { panic!("three shards") };
    let new = cluster.add_shard().unwrap();
    let counts = || Vec::from_iter(cluster.topology().shards.iter().map(|it| it.slots.len()));
    cluster.drain(first).unwrap();
    cluster.drain(second).unwrap();
    assert_eq!(counts(), [0, 0, 8192, 8192]);

    cluster.drain(third).unwrap();
    cluster.remove_shard(third).unwrap();
    cluster.drain(new).unwrap();
    assert_eq!(counts(), [8192, 8192, 0], "with no other taker, drained shards are filled");
    cluster.drain(first).unwrap();
    assert_eq!(counts(), [0, 16384, 0]);
    assert_holds(&client, 100);
}

#[test]
fn a_shard_whose_drain_was_cancelled_still_takes_slots() {
    let cluster = manual(0).build().unwrap();
    let [first, second, _] = cluster.shards()[..] else { panic!("three shards") };
    let plan = cluster.plan_drain(first).unwrap();
    cluster.run_with_progress(&plan, |_| ControlFlow::Break(())).unwrap();
    assert!(cluster.plan_drain(second).unwrap().moves().iter().any(|step| step.to == first));
}

#[test]
fn a_listener_that_a_move_sets_off_may_call_the_cluster() {
    let (handle, heard) =
        (Arc::new(OnceLock::<Cluster<u64>>::new()), Arc::new(AtomicUsize::new(0)));
    let (weak, count) = (Arc::downgrade(&handle), Arc::clone(&heard));
    let builder = manual(0).on_removal(move |_, _, _| {
        count.fetch_add(weak.upgrade().unwrap().get().unwrap().shards().len(), SeqCst);
    });
    let cluster = handle.get_or_init(|| builder.build().unwrap());
    cluster.client().insert("{t}stays", 1).unwrap();
    cluster.client().insert_with_ttl("{t}expires", 2, SECOND).unwrap();
    cluster.advance(SECOND);
    let moving = cluster.begin_move(Slot::of("t"), cluster.add_shard().unwrap()).unwrap();
    assert_eq!((moving.step(1).unwrap(), heard.load(SeqCst)), (1, 4));
}

#[test]
fn len_counts_each_key_once_while_slots_move() {
    let (cluster, client) = filled(manual(0).max_entries(10_000), 0);
    tagged(&client, 600);
    thread::scope(|scope| {
        let moves = scope.spawn(|| {
            for round in 0..40 {
                let to = other_than(&cluster, owner(&cluster, "t"));
                let plan = cluster.plan_move(Slot::of("t"), to).unwrap();
                cluster.run(&if round % 2 == 0 { plan.key_by_key() } else { plan }).unwrap();
            }
        });
        while !moves.is_finished() {
            assert_eq!(client.len().unwrap(), 600);
        }
    });
}
