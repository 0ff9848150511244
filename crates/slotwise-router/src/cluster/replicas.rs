use std::time::Duration;

use slotwise_core::Result;

use crate::{Cluster, Failover, NodeId, ShardId, errors::unavailable, gossip::Gossip};

/// # Replicas
///
/// Replicas live in this process, and **do not survive it**. They are for reading, and for seeing
/// what an app does when a master fails.
impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// Adds a replica, which copies the shard's data while writes go on.
    pub fn add_replica(&self, shard: ShardId) -> Result<NodeId>
    where
        V: Clone,
    {
        self.handle.allow_replicas()?.operate(|control| control.add_replica(shard))
    }

    /// Removes a node that is not its shard's master, dead or alive.
    pub fn remove_replica(&self, node: NodeId) -> Result<()> {
        self.handle.operate(|control| control.remove_replica(node))
    }

    /// Makes a replica the master of its shard, like Redis's `CLUSTER FAILOVER`, and waits for that.
    ///
    /// # Errors
    /// If the node is no running replica, or has not been elected within 5 s of the cluster's time.
    /// After a graceful failover has failed, the master may hold up writes for 5 s more.
    pub fn failover(&self, replica: NodeId, mode: Failover) -> Result<()> {
        self.handle.operate(|control| control.members.start_failover(replica, mode))?;
        loop {
            let progress = |it: &Gossip| (it.is_master(), it.is_failing_over());
            let (is_master, is_trying) = {
                let control = self.handle.control();
                control.members.expect_running(replica)?;
                control.members.ask(replica, progress)
            };
            match (is_master, is_trying) {
                (true, _) => return Ok(()),
                (false, true) => self.handle.wait(Duration::from_millis(1)),
                (false, false) => {
                    return Err(unavailable(format!(
                        "node {replica:.8} was not elected in time: it must reach a majority of \
                         the masters, and unless forced its own. A takeover needs neither"
                    )));
                }
            };
        }
    }
}
