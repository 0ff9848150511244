use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use slotwise_core::{ErrorKind, Tag};
use slotwise_router::{ClusterEventKind::*, Refusal, raw};

use super::*;

#[test]
fn nothing_replicates_until_stepped_and_the_lag_shows() {
    let (cluster, client) = filled(manual(1), 0);
    let (replica, slot) = (replica(&cluster, "k"), Slot::of("k"));
    client.insert("k", 1).unwrap();
    assert_eq!(replica.read_only().get("k"), Ok(None));
    assert_eq!(cluster.topology().node(replica.id()).unwrap().lag, 1);
    cluster.step();
    assert_eq!(replica.read_only().get("k"), Ok(Some(1)));
    assert_eq!(
        replica.request().get("k"),
        Err(Refusal::Moved { slot, owner: master(&cluster, "k").id() })
    );
    assert_eq!(cluster.topology().node(replica.id()).unwrap().lag, 0);
}

#[test]
fn a_client_reads_from_replicas_and_falls_back_to_the_master() {
    let (cluster, client) = filled(manual(1), 0);
    let client = client.reading_from_replicas();
    client.insert("k", 1).unwrap();
    assert_eq!(client.get("k").unwrap(), None);
    cluster.kill(replica(&cluster, "k").id()).unwrap();
    assert_eq!(client.get("k").unwrap(), Some(1));
}

#[test]
fn a_replica_hides_what_has_expired_and_follows_its_masters_evictions() {
    let (cluster, client) = filled(manual(1).max_entries(10), 100);
    assert!(cluster.nodes().iter().all(|node| node.len() == 10));
    client.insert_with_ttl("k", 1, SECOND).unwrap();
    cluster.advance(SECOND);
    let replica = replica(&cluster, "k");
    assert_eq!((replica.read_only().get("k"), replica.len()), (Ok(None), 10));
}

#[test]
fn a_break_is_made_up_from_the_log_unless_the_backlog_has_overflowed() {
    for (writes, sync) in [(10, PartialSync), (1000, FullSync)] {
        let (cluster, client) = filled(manual(1).replication_backlog(10_000), 0);
        cluster.partition(&[replica(&cluster, "t").id()]).unwrap();
        client.insert_many((0..writes).map(|n| (Tag("t").key(n), n))).unwrap();
        cluster.advance(2 * SECOND);
        cluster.heal();
        cluster.advance(SECOND);
        let syncs =
            happened(&cluster).into_iter().filter(|it| [PartialSync, FullSync].contains(it));
        assert_eq!(syncs.collect::<Vec<_>>(), [sync]);
        assert_eq!(replica(&cluster, "t").len(), writes as usize);
    }
}

#[test]
fn a_replica_that_writers_keep_outrunning_copies_everything_once_a_second() {
    let (cluster, client) = filled(manual(1).shards(1).replication_backlog(1000), 0);
    for round in 0..25 {
        client.insert_many((0..100).map(|n| (n, round))).unwrap();
        cluster.advance(SECOND / 10);
    }
    assert_eq!(happened(&cluster), [FullSync; 3]);
    cluster.advance(SECOND);
    assert_eq!(replica(&cluster, "7").read_only().get(7), Ok(Some(24)));
}

#[test]
fn a_replica_added_under_writes_gets_each_edit_once() {
    use slotwise_core::raw::{Keyspace, Target};

    let (cluster, client) = filled(manual(0).shards(1), 500);
    let (shard, is_done) = (cluster.shards()[0], AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            for key in (0..500).cycle().take_while(|_| !is_done.load(SeqCst)) {
                client.config().with_key(&key, |key| {
                    client
                        .write(Target::key(&key), |slot| slot.edit(key, Increment))
                        .unwrap()
                        .unwrap()
                });
            }
        });
        let added = [cluster.add_replica(shard), cluster.add_replica(shard)];
        is_done.store(true, SeqCst);
        cluster.remove_replica(added[0].clone().unwrap()).unwrap();
    });
    cluster.step();
    let replica = replica(&cluster, "k");
    assert!((0..500).all(|key| replica.read_only().get(key).unwrap() == client.get(key).unwrap()));
    raw::store(&replica).audit();
}

#[test]
fn wait_counts_the_replicas_that_have_this_clients_writes() {
    let (cluster, client) = filled(manual(2), 0);
    cluster.pause(replica(&cluster, "bar").id()).unwrap();
    client.insert("foo", 1).unwrap();
    assert_eq!(client.wait_for_replicas(2, SECOND).unwrap(), 2);
    assert_eq!(cluster.elapsed(), Duration::ZERO);
    client.insert("bar", 1).unwrap();
    assert_eq!(client.wait_for_replicas(2, SECOND).unwrap(), 1);
    assert_eq!(cluster.elapsed(), SECOND);
}

#[test]
fn wait_does_not_confirm_a_write_that_a_failover_lost() {
    let (cluster, client) = filled(manual(2), 0);
    client.insert("k", 1).unwrap();
    cluster.kill(master(&cluster, "k").id()).unwrap();
    client.insert("{k}later", 2).unwrap();
    assert_eq!(client.wait_for_replicas(1, SECOND).unwrap(), 0);
    assert_eq!(client.wait_for_replicas(1, SECOND).unwrap(), 1, "the loss is reported once");
}

#[test]
fn a_master_with_too_few_good_replicas_refuses_writes_only() {
    let (_, alone) = filled(manual(0).min_replicas_to_write(1, SECOND), 0);
    assert_eq!(alone.insert("k", 1).unwrap_err().kind(), ErrorKind::NoReplicas);

    let (cluster, client) = filled(manual(1).min_replicas_to_write(1, 2 * SECOND), 0);
    cluster.partition(&[replica(&cluster, "k").id()]).unwrap();
    client.insert("k", 1).unwrap();
    cluster.advance(3 * SECOND);
    assert_eq!(client.insert("k", 2).unwrap_err().kind(), ErrorKind::NoReplicas);
    assert_eq!(client.get("k").unwrap(), Some(1));
    cluster.heal();
    cluster.advance(SECOND);
    client.insert("k", 2).unwrap();
}

#[test]
fn the_last_handle_ends_the_driver_and_frees_every_copy() {
    let (value, cluster) = (Arc::new(()), Cluster::builder().replicas(1).build().unwrap());
    let client = cluster.client();
    drop(cluster);
    client.insert("k", Arc::clone(&value)).unwrap();
    assert_eq!(client.wait_for_replicas(1, 60 * SECOND).unwrap(), 1);
    assert_eq!(Arc::strong_count(&value), 3, "the log keeps nothing that every replica has");
    drop(client);
    assert_eq!(Arc::strong_count(&value), 1);
}

#[test]
fn a_clone_for_a_replica_that_goes_unused_is_dropped_with_no_lock_held() {
    static CLIENT: OnceLock<Client<CallsBack>> = OnceLock::new();
    #[derive(Clone)]
    struct CallsBack;
    impl Drop for CallsBack {
        fn drop(&mut self) {
            CLIENT.get().unwrap().contains_key("k").unwrap();
        }
    }
    let cluster = Cluster::builder().replicas(1).max_entries(1).manual().build().unwrap();
    let (client, keys) = (CLIENT.get_or_init(|| cluster.client()), ["{t}a", "{t}b"]);
    let outcome =
        client.transaction(&keys, |tx| keys.iter().try_for_each(|key| tx.insert(key, CallsBack)));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TooLarge);
}

struct Increment;

impl slotwise_core::raw::Edit<u64> for Increment {
    fn write(&self, _: &mut Vec<u8>) {}

    fn apply(&self, value: &mut u64) {
        *value += 1;
    }

    fn heap_bytes(&self) -> usize {
        0
    }
}

#[test]
fn waiting_for_replicas_keeps_its_timeout_beside_a_long_sync() {
    use std::sync::{
        Barrier,
        atomic::{AtomicBool, Ordering::SeqCst},
    };
    static IS_SLOW: AtomicBool = AtomicBool::new(false);
    static STEP: Barrier = Barrier::new(2);
    struct Slow;
    impl Clone for Slow {
        fn clone(&self) -> Self {
            if IS_SLOW.swap(false, SeqCst) {
                (0..2).for_each(|_| _ = STEP.wait());
            }
            Self
        }
    }
    let cluster = slotwise_router::Cluster::builder().shards(1).build().unwrap();
    let (client, shard) = (cluster.client(), cluster.shards()[0]);
    client.insert("k", Slow).unwrap();
    IS_SLOW.store(true, SeqCst);
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.add_replica(shard).unwrap());
        STEP.wait();
        // The sync goes on only after this has returned.
        assert_eq!(client.wait_for_replicas(1, std::time::Duration::from_millis(20)).unwrap(), 0);
        STEP.wait();
    });
}

#[test]
fn a_backlog_with_no_weigher_holds_values_in_proportion_to_the_data() {
    let builder = slotwise_router::Cluster::builder().shards(1).replicas(1).max_entries(100);
    let (cluster, value) = (builder.manual().build().unwrap(), std::sync::Arc::new(()));
    cluster.client().insert_many((0..20_000).map(|key| (key, value.clone()))).unwrap();
    assert!(std::sync::Arc::strong_count(&value) < 1000);
}

#[test]
fn a_backlog_counts_what_the_weigher_says() {
    for (weight, sync) in [(10, PartialSync), (10_000, FullSync)] {
        let builder = manual(1).max_bytes(1 << 30, move |_, _| weight);
        let (cluster, client) = filled(builder.replication_backlog(10_000), 0);
        cluster.partition(&[replica(&cluster, "t").id()]).unwrap();
        client.insert_many((0..10).map(|n| (Tag("t").key(n), n))).unwrap();
        cluster.advance(2 * SECOND);
        cluster.heal();
        cluster.advance(SECOND);
        assert!(happened(&cluster).contains(&sync), "at a weight of {weight}");
    }
}
