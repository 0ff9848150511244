//! What an app sees while slots move.

#[cfg(shuttle)]
mod interleavings;
mod linearizable;
mod promises;

use slotwise::{Cluster, Slot, cluster::ShardId};

/// A shard that does not own `slot`.
fn other_shard<V: Send + Sync + 'static>(cluster: &Cluster<V>, slot: Slot) -> ShardId {
    let owner = cluster.owner_of(slot);
    cluster.shards().into_iter().find(|&shard| Some(shard) != owner).unwrap()
}
