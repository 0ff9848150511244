use std::{ops::RangeInclusive, time::Duration};

use slotwise_core::Result;

use crate::{Cluster, NodeId, errors::invalid, gossip::Millis};

/// A longer delay could outlast the ban on a node that has been removed.
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// # Faults
///
/// Partitions, delays and losses are faults of the bus between nodes, which carries gossip and
/// replication. Clients reach every running node, on either side of a partition.
impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// Ends a node's process. Its data is gone, and its peers see their links break.
    ///
    /// With a folder, a master's data stays there until a replica replaces it.
    pub fn kill(&self, node: NodeId) -> Result<()> {
        self.handle.inject(|control| control.kill(node))
    }

    /// Starts a node again, after killing it if need be. It remembers the cluster but has no data,
    /// so a master lets a replica that has some replace it. With a folder, a master that no replica
    /// replaces has its data again.
    pub fn restart(&self, node: NodeId) -> Result<()> {
        self.handle.inject(|control| control.restart(node))
    }

    /// Freezes a node. It keeps its data and its beliefs, and what is sent to it is lost.
    pub fn pause(&self, node: NodeId) -> Result<()> {
        self.handle.inject(|control| control.members.pause(node))
    }

    /// Lets a paused node go on where it stopped.
    pub fn resume(&self, node: NodeId) -> Result<()> {
        self.handle.inject(|control| control.members.resume(node))
    }

    /// Cuts these nodes off from all the others that there are now.
    pub fn partition(&self, side: &[NodeId]) -> Result<()> {
        self.handle.inject(|control| {
            side.iter().try_for_each(|&node| control.members.shard_of(node).map(drop))?;
            for other in control.members.nodes().into_iter().filter(|node| !side.contains(node)) {
                side.iter().for_each(|&node| control.members.bus.cut(node, other));
            }
            Ok(())
        })
    }

    /// Cuts the link between two nodes, and no other.
    pub fn cut_link(&self, one: NodeId, other: NodeId) -> Result<()> {
        self.handle.inject(|control| {
            control.members.shard_of(one).and(control.members.shard_of(other))?;
            control.members.bus.cut(one, other);
            Ok(())
        })
    }

    /// Delays each message by a random time in this range, which must end by 30 s.
    pub fn delay_messages(&self, delay: RangeInclusive<Duration>) -> Result<()> {
        if delay.is_empty() || *delay.end() > LONGEST_DELAY {
            return Err(invalid(format!(
                "{delay:?} is not a range of delays up to {LONGEST_DELAY:?}"
            )));
        }
        let millis = delay.start().as_millis() as Millis..=delay.end().as_millis() as Millis;
        self.handle.inject(|control| {
            control.members.bus.set_delay(millis);
            Ok(())
        })
    }

    /// Loses each message with this probability, from 0 to 1.
    pub fn drop_messages(&self, probability: f64) -> Result<()> {
        if !(0.0..=1.0).contains(&probability) {
            return Err(invalid(format!("{probability} is not a probability from 0 to 1")));
        }
        self.handle.inject(|control| {
            control.members.bus.set_loss(probability);
            Ok(())
        })
    }

    /// Ends every partition, delay and loss. Dead and paused nodes stay as they are.
    pub fn heal(&self) {
        self.handle.control().members.bus.heal();
    }
}
