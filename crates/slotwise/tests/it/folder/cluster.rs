//! A cluster restarts as itself, wherever it was cut off.

use std::collections::BTreeMap;

use slotwise::{
    Cluster, Durability, Result, Slot,
    cluster::{Failover, SlotSet},
};
use test_disk::{Fault, TestDisk};

use super::listed;

fn open(disk: &TestDisk) -> Result<Cluster<u64>> {
    let options = disk.options().durability(Durability::EveryWrite);
    Cluster::builder().shards(2).replicas(1).manual().seed(1).open_with("folder", options)
}

fn contents(cluster: &Cluster<u64>) -> BTreeMap<String, u64> {
    let entries = Vec::from_iter(cluster.client().iter().map(Result::unwrap));
    let masters = cluster.shards().into_iter().map(|shard| cluster.master_of(shard).unwrap());
    assert_eq!(masters.map(|master| master.len()).sum::<usize>(), entries.len());
    assert!(cluster.check().is_healthy(), "{}", cluster.check());
    listed(entries)
}

#[test]
fn nodes_slots_and_epochs_are_as_they_were() -> Result<()> {
    let disk = TestDisk::default();
    let cluster = open(&disk)?;
    cluster.client().insert_many((0..100_u64).map(|it| (it, it)))?;
    let added = cluster.add_shard()?;
    cluster.move_slots(SlotSet::from_iter(Slot::all().step_by(20)), added)?;
    cluster.failover(cluster.replicas_of(added)?[0].id(), Failover::Takeover)?;
    cluster.remove_replica(cluster.replicas_of(cluster.shards()[0])?[0].id())?;
    cluster.client().remove(7)?;

    let next = open(&disk.after_power_cut(0))?;
    assert_eq!(next.topology().shards, cluster.topology().shards);
    assert_eq!(contents(&next), contents(&cluster));
    assert_eq!(next.replicas_of(added)?[0].len(), next.master_of(added)?.len());
    assert!(!cluster.shards().contains(&next.add_shard()?));
    Ok(())
}

#[test]
fn a_crash_anywhere_in_a_move_or_a_failover_leaves_each_key_once() -> Result<()> {
    for operations in 0.. {
        let disk = TestDisk::default();
        let cluster = open(&disk)?;
        let (client, slot, shards) = (cluster.client(), Slot::of("foo"), cluster.shards());
        client.insert_many((0..6).map(|it| (format!("{{foo}}{it}"), it)))?;
        // What the folder may hold: all that returned, and perhaps the write that did not.
        let mut possible = vec![contents(&cluster)];
        let mut write = |key: u64, value: Option<u64>| {
            let (key, mut next) = (format!("{{foo}}{key}"), possible[0].clone());
            let result = match value {
                Some(value) => client.insert(&key, value).map(|()| next.insert(key.clone(), value)),
                None => client.remove(&key).map(|_| next.remove(&key)),
            };
            if result.is_err() {
                value.map(|it| next.insert(key.clone(), it)).unwrap_or_else(|| next.remove(&key));
            }
            possible.insert(0, next);
            possible.truncate(if disk.struck().is_none() { 1 } else { 2 });
            result.and_then(|_| cluster.sync())
        };
        disk.fail_after(operations, Fault::Crash, &["11-", "nodes"]);
        let mut script = || {
            let moving = cluster.begin_move(slot, shards[0])?;
            moving.step(2)?;
            (0..3).try_for_each(|key| write(key * 2, None))?;
            cluster.compact()?;
            write(9, Some(9))?;
            moving.finish()?;
            cluster.failover(cluster.replicas_of(shards[0])?[0].id(), Failover::Takeover)?;
            write(1, Some(10))?;
            cluster.move_slots(SlotSet::from(slot), shards[1])?;
            write(3, None)
        };
        let outcome = script();
        for next in [disk.after_kill(), disk.after_power_cut(operations.into())] {
            let found = contents(&open(&next)?);
            assert!(
                possible.contains(&found),
                "operation {operations}: {found:?} for {possible:?}"
            );
        }
        if disk.struck().is_none() {
            assert!(operations > 50);
            return outcome;
        }
    }
    unreachable!()
}

#[test]
#[cfg(feature = "remote")]
#[ignore = "needs redis-server"]
fn slots_on_a_server_stay_there_and_no_secret_is_stored() -> Result<()> {
    let (server, folder) = (test_servers::Server::start(), tempfile::tempdir()?);
    let open = || {
        let remote = slotwise::remote::RemoteShard::connect(server.url())?;
        Cluster::<u64>::builder().remote(remote).open(&folder)
    };
    let cluster = open()?;
    cluster.client().insert_many([("foo", 1), ("{foo}2", 2), ("bar", 3)])?;
    let remote = cluster.remote_shards()[0];
    cluster.move_slots(Slot::of("foo"), remote)?;
    cluster.client().remove("{foo}2")?;
    drop(cluster);

    let nodes = std::fs::read_to_string(folder.path().join("nodes"))?;
    assert!(!nodes.contains("127.0.0.1"), "{nodes}");
    let error = Cluster::<u64>::builder().open(&folder).unwrap_err();
    assert!(error.to_string().contains("slots 12182 are on a server"), "{error}");
    let cluster = open()?;
    assert_eq!(cluster.owner_of(Slot::of("foo")), Some(remote));
    cluster.move_slots(Slot::of("foo"), cluster.shards()[0])?;
    drop(cluster);
    assert_eq!(open()?.client().get_many(&["foo", "{foo}2", "bar"])?, [Some(1), None, Some(3)]);
    Ok(())
}

#[test]
fn a_write_that_a_failover_has_lost_does_not_return_after_a_power_cut() -> Result<()> {
    let disk = TestDisk::default();
    let cluster = open(&disk)?;
    let shard = cluster.owner_of(Slot::of("k")).unwrap();
    let heir = cluster.replicas_of(shard)?[0].id();
    cluster.partition(&[heir])?;
    cluster.client().insert("k", 1)?;
    cluster.failover(heir, Failover::Takeover)?;
    for seed in 0..8 {
        assert_eq!(open(&disk.after_power_cut(seed))?.client().get("k")?, None);
    }
    Ok(())
}

#[test]
fn a_shard_whose_nodes_are_all_killed_has_its_keys_again() -> Result<()> {
    let cluster = open(&TestDisk::default())?;
    cluster.client().insert("k", 1)?;
    let shard = cluster.owner_of(Slot::of("k")).unwrap();
    let nodes = [cluster.replicas_of(shard)?[0].id(), cluster.master_of(shard)?.id()];
    nodes.iter().try_for_each(|&node| cluster.kill(node))?;
    nodes.iter().try_for_each(|&node| cluster.restart(node))?;
    cluster.advance(crate::support::seconds(5));
    assert_eq!(cluster.client().get("k")?, Some(1));
    Ok(())
}
