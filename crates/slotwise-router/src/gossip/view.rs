//! A node's state as the public [`Topology`].

use std::time::Duration;

use super::{Gossip, Millis, peers::Peer};
use crate::{Health, NodeInfo, Role, ShardInfo, Topology};

impl Gossip {
    /// Orders views by how much they can be trusted: the newest, then the least cut off.
    pub fn view_rank(&self) -> impl Ord + use<> {
        let online = self.peers.iter().filter(|peer| peer.health == Health::Online).count();
        (self.is_running, self.layout.recency(), online, self.is_up)
    }

    pub fn topology(&self, now: Millis) -> Topology {
        let me = Peer {
            offset: self.offset,
            health: self.health_of(self.me),
            ..Peer::new(self.me, self.shard, now)
        };
        let age = |at: Millis| Duration::from_millis(now.saturating_sub(at));
        let describe = |peer: &Peer| {
            let master_epoch = self.layout.master_epoch(peer.shard);
            let master = master_epoch.map(|master_epoch| master_epoch.master);
            NodeInfo {
                id: peer.id,
                shard: peer.shard,
                role: if master == Some(peer.id) { Role::Master } else { Role::Replica },
                master: master.filter(|&master| master != peer.id),
                health: peer.health,
                is_connected: !peer.is_dead,
                config_epoch: master_epoch.map_or(0, |master_epoch| master_epoch.epoch),
                offset: peer.offset,
                lag: 0,
                silent_for: age(peer.heard_at),
                awaited_for: peer.awaited_since.map(age),
            }
        };
        let mut nodes: Vec<_> = self.peers.iter().chain([&me]).map(describe).collect();
        nodes.sort_by_key(|node| (node.shard, node.role != Role::Master, node.id.index()));
        let shards = self.layout.shards().into_iter().map(|id| ShardInfo {
            id,
            slots: self.layout.slots_of(id),
            master: self.layout.master(id),
            replicas: (nodes.iter())
                .filter(|node| node.shard == id && node.role == Role::Replica)
                .map(|node| node.id)
                .collect(),
        });
        Topology {
            viewer: self.me,
            is_up: self.is_up,
            current_epoch: self.current_epoch,
            shards: shards.collect(),
            nodes,
            open_slots: Vec::new(),
        }
    }
}
