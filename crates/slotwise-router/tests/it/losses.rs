//! Which writes each fault loses, as `docs/guarantees.md` lists them.

use slotwise_router::{Failover, Refusal, Role};

use super::*;

#[test]
fn a_master_that_is_cut_off_stops_after_1_to_1_6_timeouts() {
    for phase in 0..10 {
        let (cluster, _) = filled(manual(1), 0);
        cluster.advance(2 * SECOND + phase * SECOND / 10);
        let old = master(&cluster, "k");
        cluster.partition(&[old.id()]).unwrap();
        cluster.advance(SECOND);
        old.request().insert("k", 1).unwrap().unwrap();
        cluster.advance(SECOND * 6 / 10);
        assert_eq!(old.request().insert("k", 2).err(), Some(Refusal::ClusterDown));
    }
}

#[test]
fn a_forced_replica_has_just_what_it_had_received() {
    for mode in [Failover::Force, Failover::Takeover] {
        for has_synced in [true, false] {
            let (cluster, client) = filled(manual(1), 0);
            let (old, heir) = (master(&cluster, "k"), replica(&cluster, "k"));
            client.insert("k", 1).unwrap();
            cluster.step();
            cluster.cut_link(old.id(), heir.id()).unwrap();
            client.insert("k", 2).unwrap();
            if !has_synced {
                cluster.restart(heir.id()).unwrap();
            }
            cluster.kill(old.id()).unwrap();
            cluster.failover(heir.id(), mode).unwrap();
            cluster.heal();
            assert_eq!(client.get("k").unwrap(), has_synced.then_some(1));
        }
    }
}

#[test]
fn a_shard_whose_nodes_are_all_killed_loses_its_keys_and_no_others() {
    let (cluster, client) = filled(manual(1), 0);
    client.insert_many([("foo", 1), ("bar", 2)]).unwrap();
    cluster.step();
    let nodes = [replica(&cluster, "foo").id(), master(&cluster, "foo").id()];
    nodes.iter().for_each(|&node| cluster.kill(node).unwrap());
    nodes.iter().for_each(|&node| cluster.restart(node).unwrap());
    cluster.advance(5 * SECOND);
    assert_eq!(client.get_many(&["foo", "bar"]).unwrap(), [None, Some(2)]);
}

#[test]
fn a_resumed_master_loses_only_what_it_takes_before_it_hears() {
    let (cluster, client) = filled(manual(1), 300);
    let old = master(&cluster, "k");
    cluster.pause(old.id()).unwrap();
    cluster.client().insert("k", 1).unwrap();
    cluster.resume(old.id()).unwrap();
    old.request().insert("k", 2).unwrap().unwrap();
    cluster.advance(2 * SECOND);
    assert_eq!((old.role(), client.get("k").unwrap()), (Role::Replica, Some(1)));
    assert_holds(&client, 300);
}
