//! How one seed's cluster is built, at its start and after each crash.

use fastrand::Rng;
use slotwise_core::Durability;
use slotwise_router::Cluster;
use test_disk::TestDisk;

pub struct Shape {
    shards: usize,
    replicas: usize,
    needs_full_coverage: bool,
    backlog: usize,
    /// Only a cluster with a folder can crash and go on.
    pub disk: Option<TestDisk>,
}

impl Shape {
    pub fn new(rng: &mut Rng) -> Self {
        let (shards, replicas) = [(3, 1), (3, 2), (3, 2), (4, 1), (5, 1)][rng.usize(..5)];
        Self {
            shards,
            replicas,
            needs_full_coverage: rng.bool(),
            backlog: [200, 1 << 20][rng.usize(..2)],
            disk: (rng.u8(..4) == 0).then(TestDisk::default),
        }
    }

    pub fn build(&self, seed: u64) -> Cluster<u64> {
        let builder = Cluster::builder()
            .manual()
            .seed(seed)
            .split_partitions_at(2)
            .shards(self.shards)
            .replicas(self.replicas)
            .require_full_coverage(self.needs_full_coverage)
            .sample_traffic(0)
            .replication_backlog(self.backlog);
        let built = match &self.disk {
            Some(disk) => builder.open_with("", disk.options().durability(Durability::EveryWrite)),
            None => builder.build(),
        };
        built.expect("the shape is valid, and no crash damages a folder")
    }
}
