//! Reshards a cluster and fails its masters over, one upheaval at a time.

use std::{
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use slotwise::{
    Cluster, ClusterBuilder, ErrorKind, Result,
    cluster::{Balance, Failover, Role, ShardId},
};

const SHARDS: usize = 3;
const TIME_TO_RECOVER: Duration = Duration::from_secs(90);

pub fn builder<V: Clone + Send + Sync + 'static>() -> ClusterBuilder<V> {
    Cluster::builder()
        .shards(SHARDS)
        .replicas(1)
        .node_timeout(Duration::from_secs(2))
        .replication_backlog(4 << 20)
}

/// The result of a call, or `None` if an upheaval got in its way.
#[track_caller]
pub fn despite_faults<T>(result: Result<T>) -> Option<T> {
    use ErrorKind::{ClusterDown, Redirected, Topology, TryAgain, Unreachable};
    if let Err(error) = &result {
        let kinds = [ClusterDown, Redirected, Topology, TryAgain, Unreachable];
        assert!(kinds.contains(&error.kind()), "{error:?}");
    }
    result.ok()
}

pub fn disturb<V: Send + Sync + 'static>(cluster: &Cluster<V>, rng: &mut Rng) {
    let shards = cluster.shards();
    let shard = shards[rng.usize(..shards.len())];
    despite_faults(match rng.u8(..4) {
        0 | 1 if shards.len() > SHARDS => shrink(cluster, shard),
        0 | 1 => grow(cluster, rng.bool()),
        2 => fail_over(cluster, shard),
        _ => crash(cluster, shard),
    });
    recover(cluster);
    thread::sleep(Duration::from_millis(500));
}

fn grow<V: Send + Sync + 'static>(cluster: &Cluster<V>, key_by_key: bool) -> Result<()> {
    cluster.add_shard()?;
    let plan = cluster.plan(Balance::Slots)?;
    cluster.run(&if key_by_key { plan.key_by_key() } else { plan }).map(drop)
}

fn shrink<V: Send + Sync + 'static>(cluster: &Cluster<V>, shard: ShardId) -> Result<()> {
    cluster.drain(shard)?;
    cluster.remove_shard(shard)
}

fn fail_over<V: Send + Sync + 'static>(cluster: &Cluster<V>, shard: ShardId) -> Result<()> {
    cluster.failover(cluster.replicas_of(shard)?[0].id(), Failover::Graceful)
}

/// Kills a master, and starts it again once its replica has taken over.
fn crash<V: Send + Sync + 'static>(cluster: &Cluster<V>, shard: ShardId) -> Result<()> {
    let (master, replica) = (cluster.master_of(shard)?.id(), cluster.replicas_of(shard)?.remove(0));
    cluster.kill(master)?;
    wait_until(cluster, "an election", || replica.role() == Role::Master);
    cluster.restart(master)
}

/// Waits until the cluster is healthy and every replica has its data, so that no crash loses a shard.
fn recover<V: Send + Sync + 'static>(cluster: &Cluster<V>) {
    let is_healthy = || despite_faults(cluster.fix()).is_some_and(|report| report.is_healthy());
    let is_synced =
        || matches!(cluster.client().wait_for_replicas(1, Duration::from_secs(5)), Ok(1));
    wait_until(cluster, "recovery", || is_healthy() && is_synced());
}

fn wait_until<V: Send + Sync + 'static>(cluster: &Cluster<V>, what: &str, done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        let is_in_time = start.elapsed() < TIME_TO_RECOVER;
        assert!(is_in_time, "no {what}: {}\n{}", cluster.check(), cluster.topology());
        thread::sleep(Duration::from_millis(50));
    }
}

/// With the writers gone, replicas must come to equal their masters.
pub fn audit<V: Send + Sync + 'static>(cluster: &Cluster<V>) {
    recover(cluster);
    let is_copied = |shard| {
        let keys = cluster.master_of(shard).unwrap().len();
        cluster.replicas_of(shard).unwrap().iter().all(|replica| replica.len() == keys)
    };
    wait_until(cluster, "equal replicas", || cluster.shards().into_iter().all(is_copied));
}
