//! A cluster, as an app uses it.

mod failover;
mod losses;
mod replication;
mod resharding;
mod routing;

use std::time::Duration;

use slotwise_core::Slot;
use slotwise_router::{Client, Cluster, ClusterBuilder, ClusterEventKind, Node, ShardId};

const SECOND: Duration = Duration::from_secs(1);

/// Three shards that run only when stepped.
fn manual(replicas: usize) -> ClusterBuilder<u64> {
    Cluster::builder().replicas(replicas).manual().seed(7)
}

fn filled(builder: ClusterBuilder<u64>, keys: u64) -> (Cluster<u64>, Client<u64>) {
    let cluster = builder.build().unwrap();
    let client = cluster.client();
    client.insert_many((0..keys).map(|key| (key, key))).unwrap();
    cluster.step();
    (cluster, client)
}

#[track_caller]
fn assert_holds(client: &Client<u64>, keys: u64) {
    let keys: Vec<u64> = (0..keys).collect();
    assert!(client.get_many(&keys).unwrap().into_iter().eq(keys.iter().copied().map(Some)));
}

#[track_caller]
fn assert_healthy(cluster: &Cluster<u64>) {
    assert_eq!(cluster.check().to_string(), "healthy");
}

fn owner(cluster: &Cluster<u64>, key: &str) -> ShardId {
    cluster.owner_of(Slot::of(key)).unwrap()
}

fn other_than(cluster: &Cluster<u64>, shard: ShardId) -> ShardId {
    cluster.shards().into_iter().find(|&other| other != shard).unwrap()
}

fn master(cluster: &Cluster<u64>, key: &str) -> Node<u64> {
    cluster.master_of(owner(cluster, key)).unwrap()
}

fn replica(cluster: &Cluster<u64>, key: &str) -> Node<u64> {
    cluster.replicas_of(owner(cluster, key)).unwrap().remove(0)
}

fn happened(cluster: &Cluster<u64>) -> Vec<ClusterEventKind> {
    cluster.take_events().into_iter().map(|event| event.kind).collect()
}
