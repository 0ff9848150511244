use slotwise_core::{ErrorKind, Tag};
use slotwise_router::{ClusterEventKind::*, Failover, Refusal, Role};

use super::*;

#[test]
fn a_client_follows_a_failover_and_the_old_master_returns_as_a_replica() {
    let (cluster, client) = filled(manual(1), 300);
    let old = master(&cluster, "k");
    cluster.kill(old.id()).unwrap();
    client.insert("k", 1).unwrap();
    assert!((SECOND..SECOND * 5 / 4).contains(&cluster.elapsed()), "{:?}", cluster.elapsed());
    cluster.restart(old.id()).unwrap();
    cluster.advance(SECOND);
    assert_eq!((old.role(), old.read_only().get("k")), (Role::Replica, Ok(Some(1))));
    assert_holds(&client, 300);
    assert_healthy(&cluster);
}

#[test]
fn the_driver_thread_runs_a_failover() {
    let builder = Cluster::builder().replicas(1).node_timeout(SECOND / 50).max_wait(60 * SECOND);
    let (cluster, client) = filled(builder, 100);
    cluster.kill(master(&cluster, "k").id()).unwrap();
    assert_holds(&client, 100);
}

#[test]
fn a_master_that_restarts_empty_is_replaced_instead_of_copied() {
    let (cluster, client) = filled(manual(1), 300);
    cluster.restart(master(&cluster, "k").id()).unwrap();
    cluster.advance(5 * SECOND);
    assert_holds(&client, 300);
    assert_healthy(&cluster);
}

#[test]
fn a_master_in_the_minority_stops_and_its_last_writes_are_lost() {
    let (cluster, client) = filled(manual(1), 0);
    let old = master(&cluster, "k");
    cluster.partition(&[old.id()]).unwrap();
    client.insert("k", 1).unwrap();
    cluster.advance(SECOND * 17 / 10);
    assert_eq!(old.request().get("k"), Err(Refusal::ClusterDown));
    cluster.heal();
    cluster.advance(2 * SECOND);
    assert_eq!((old.role(), old.len(), client.get("k").unwrap()), (Role::Replica, 0, None));
}

#[test]
fn a_graceful_failover_loses_nothing_and_copies_nothing() {
    let (cluster, client) = filled(manual(2), 0);
    cluster.delay_messages(SECOND / 100..=SECOND / 10).unwrap();
    for round in 0..2 {
        client.insert("k", round).unwrap();
        let heir = replica(&cluster, "k");
        cluster.failover(heir.id(), Failover::Graceful).unwrap();
        assert_eq!(heir.request().get("k"), Ok(Some(round)));
        cluster.advance(SECOND);
    }
    assert!(!happened(&cluster).contains(&FullSync));
    assert_healthy(&cluster);
}

#[test]
fn a_load_that_spans_a_failover_and_its_return_is_not_cached() {
    let (cluster, client) = filled(manual(1), 0);
    let fail_over = || cluster.failover(replica(&cluster, "k").id(), Failover::Graceful).unwrap();
    let slow_load = || {
        fail_over();
        client.remove("k").unwrap();
        fail_over();
        1
    };
    assert_eq!(client.get_or_insert_with("k", slow_load).unwrap(), 1);
    assert_eq!(client.get("k").unwrap(), None);
}

#[test]
fn an_empty_replica_syncs_before_it_takes_over_gracefully() {
    let (cluster, client) = filled(manual(0), 300);
    let heir = cluster.add_replica(owner(&cluster, "k")).unwrap();
    cluster.restart(heir).unwrap();
    cluster.failover(heir, Failover::Graceful).unwrap();
    assert_holds(&client, 300);
}

#[test]
fn wait_does_not_confirm_a_removal_that_a_replaced_master_found_nothing_for() {
    let (cluster, stale) = filled(manual(1), 0);
    let old = master(&cluster, "k");
    cluster.pause(old.id()).unwrap();
    cluster.client().insert("k", 1).unwrap();
    cluster.resume(old.id()).unwrap();
    assert_eq!(stale.remove("k").unwrap(), None);
    assert_eq!(stale.wait_for_replicas(1, 5 * SECOND).unwrap(), 0);
}

#[test]
fn force_needs_a_majority_and_takeover_does_not() {
    let (cluster, _) = filled(manual(1).node_timeout(60 * SECOND), 0);
    let (foo, bar) = (replica(&cluster, "foo"), replica(&cluster, "bar"));
    cluster.kill(master(&cluster, "foo").id()).unwrap();
    assert_eq!(
        cluster.failover(foo.id(), Failover::Graceful).unwrap_err().kind(),
        ErrorKind::Unreachable
    );
    cluster.failover(foo.id(), Failover::Force).unwrap();
    cluster.partition(&[bar.id()]).unwrap();
    assert_eq!(
        cluster.failover(bar.id(), Failover::Force).unwrap_err().kind(),
        ErrorKind::Unreachable
    );
    cluster.failover(bar.id(), Failover::Takeover).unwrap();
    assert_eq!([foo.role(), bar.role()], [Role::Master; 2]);
}

#[test]
fn a_node_that_is_down_serves_only_reads_if_that_is_allowed() {
    let (cluster, client) = filled(manual(0).allow_reads_when_down(true), 0);
    client.insert("bar", 1).unwrap();
    cluster.kill(master(&cluster, "foo").id()).unwrap();
    cluster.advance(3 * SECOND);
    assert_eq!(client.insert("bar", 2).unwrap_err().kind(), ErrorKind::ClusterDown);
    assert_eq!(client.get("bar").unwrap(), Some(1));
}

#[test]
fn a_lost_shard_takes_down_everything_or_only_its_slots() {
    for (required, other_key) in [(true, Err(Refusal::ClusterDown)), (false, Ok(None))] {
        let (cluster, client) = filled(manual(0).require_full_coverage(required), 0);
        let lost = master(&cluster, "foo");
        cluster.kill(lost.id()).unwrap();
        assert!(client.get("foo").is_err());
        let survivor = master(&cluster, "bar");
        assert_eq!(survivor.request().get("bar"), other_key);
        assert_eq!(
            ErrorKind::ClusterDown,
            slotwise_core::Error::from(survivor.request().get("foo").unwrap_err()).kind()
        );
        cluster.restart(lost.id()).unwrap();
        assert_eq!(client.get("foo").unwrap(), None);
    }
}

#[test]
fn either_end_of_a_move_can_fail_over_in_the_middle() {
    for end in 0..2 {
        let (cluster, client) = filled(manual(1), 0);
        client.insert_many((0..20).map(|n| (Tag("t").key(n), n))).unwrap();
        // The target owns nothing yet, and must be replaced all the same.
        let (from, to) = (owner(&cluster, "t"), cluster.add_shard().unwrap());
        let moving = cluster.begin_move(Slot::of("t"), to).unwrap();
        moving.step(10).unwrap();
        let dead = cluster.master_of([from, to][end]).unwrap();
        cluster.kill(dead.id()).unwrap();
        assert_eq!(moving.step(1).unwrap_err().kind(), ErrorKind::Unreachable);
        cluster.advance(2 * SECOND);
        assert_eq!(moving.finish().unwrap(), 10);
        cluster.restart(dead.id()).unwrap();
        cluster.advance(SECOND);
        assert_eq!((client.keys_of_tag("t").unwrap().len(), owner(&cluster, "t")), (20, to));
        assert_healthy(&cluster);
    }
}

#[test]
fn a_slot_survives_its_new_masters_death_right_after_a_hand_over() {
    let (cluster, client) = filled(manual(1), 0);
    client.insert_many((0..3000).map(|n| (Tag("t").key(n), n))).unwrap();
    let to = other_than(&cluster, owner(&cluster, "t"));
    cluster.move_slots(Slot::of("t"), to).unwrap();
    cluster.kill(cluster.master_of(to).unwrap().id()).unwrap();
    assert_eq!(client.keys_of_tag("t").unwrap().len(), 3000);
}

#[test]
fn the_same_seed_gives_the_same_history() {
    let history = |seed| {
        let (cluster, _) = filled(manual(2).seed(seed), 10);
        cluster.delay_messages(Duration::ZERO..=SECOND / 10).unwrap();
        cluster.drop_messages(0.1).unwrap();
        cluster.kill(master(&cluster, "k").id()).unwrap();
        cluster.advance(5 * SECOND);
        cluster.take_events()
    };
    assert!(history(1).iter().any(|event| matches!(event.kind, Promoted { .. })));
    assert_eq!(history(1), history(1));
    assert_ne!(history(1), history(2));
}

#[test]
fn a_key_is_not_rewritten_on_a_target_while_its_old_value_could_come_back() {
    for expires in [false, true] {
        let (cluster, client) = filled(manual(1).time_to_live(60 * SECOND), 0);
        client.insert_with_ttl("k", 1, SECOND / 10).unwrap();
        let (source, heir) = (master(&cluster, "k"), replica(&cluster, "k"));
        let moving = cluster.begin_move(Slot::of("k"), cluster.add_shard().unwrap()).unwrap();
        cluster.cut_link(source.id(), heir.id()).unwrap();
        if expires {
            cluster.advance(SECOND / 10);
        } else {
            client.remove("k").unwrap();
        }
        assert_eq!(source.request().insert("k", 2).err(), Some(Refusal::WritesPaused));
        client.insert("{k}other", 3).unwrap();

        cluster.heal();
        client.insert("k", 2).unwrap();
        cluster.kill(source.id()).unwrap();
        assert_eq!(client.get("k").unwrap(), Some(2));
        assert_eq!(moving.finish().unwrap(), 0);
    }
}

#[test]
fn a_failover_after_a_reversal_brings_back_no_removed_key() {
    let (cluster, client) = filled(manual(1), 0);
    client.insert("k", 1).unwrap();
    let source = master(&cluster, "k");
    let mut moving = cluster.begin_move(Slot::of("k"), cluster.add_shard().unwrap()).unwrap();
    cluster.delay_messages(SECOND / 10..=SECOND / 10).unwrap();
    client.remove("k").unwrap();
    moving.reverse().unwrap();
    cluster.kill(source.id()).unwrap();
    assert_eq!(client.get("k").unwrap(), None);
}
