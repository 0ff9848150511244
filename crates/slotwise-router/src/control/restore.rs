//! Giving a cluster the nodes, shards and slots that its folder has.

use slotwise_core::Result;

use super::Control;
use crate::{
    NodeId, ShardId,
    gossip::{Gossip, MasterEpoch},
    node::View,
    nodes_file::{NodesFile, Shard},
};

impl<V: Send + Sync + 'static> Control<'_, V> {
    /// Adds the masters to a cluster that has no node yet, and tells each who owns which slot.
    pub fn restore_masters(&mut self, file: &NodesFile) {
        // The table of nodes has no gaps, so the places of those that were removed are filled too.
        for index in 0..=file.nodes.iter().map(|(node, _)| node.index()).max().unwrap_or(0) {
            let (id, rules) = (NodeId::new(0, index), self.shared.settings.rules);
            let mut view = View::new(Gossip::new(
                id,
                ShardId(0),
                MasterEpoch { master: id, epoch: 0 },
                rules,
                0,
            ));
            view.is_removed = true;
            self.shared.install(id, view);
        }
        for shard in &file.shards {
            if let Some(master) = shard.master {
                self.add_node(master.master, shard.id, master, None);
            }
        }
        let now_epoch = file.current_epoch;
        for node in self.members.nodes() {
            self.members.tell(node, |gossip, now| {
                gossip.raise_epoch(now_epoch);
                for Shard { id, master, slots, .. } in &file.shards {
                    let epoch = master.map_or(now_epoch, |master| master.epoch);
                    gossip.assign(now, slots, *id, master.map(|it| it.master), epoch);
                }
            });
        }
        self.members.next_shard = file.next_shard;
        self.ownership.drained.clone_from(&file.drained);
        self.deliver();
    }

    /// Adds the other nodes, which copy their masters.
    pub fn restore_replicas(&mut self, file: &NodesFile) -> Result<()> {
        for &(node, shard) in &file.nodes {
            if self.members.master_of(shard)? != node {
                self.add_replica_as(node, shard)?;
                self.deliver();
            }
        }
        // An endpoint gives out its ports in this order.
        self.members.list.sort_by_key(|member| file.nodes.iter().position(|it| it.0 == member.id));
        Ok(())
    }
}
