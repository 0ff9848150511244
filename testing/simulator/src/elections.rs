//! What the events of all elections together must show.

use std::collections::BTreeMap;

use slotwise_router::{ClusterEvent, ClusterEventKind, Node, NodeId, ShardId, raw};

#[derive(Default)]
pub struct Elections {
    /// Each node's shard, and that shard's config epoch when the node joined it.
    members: BTreeMap<NodeId, (ShardId, u64)>,
    /// The node that was promoted in each shard and epoch.
    winners: BTreeMap<(ShardId, u64), NodeId>,
    /// The node that has voted for each shard in each epoch.
    voters: BTreeMap<(ShardId, u64), NodeId>,
    /// The epoch in which each node last became a master.
    master_epochs: BTreeMap<NodeId, u64>,
    /// The master that each node followed last.
    masters: BTreeMap<NodeId, NodeId>,
    /// For each candidate and election, the epoch up to which it knew of every promotion.
    candidacies: BTreeMap<(NodeId, u64), u64>,
    /// The config epoch that each node knew for each shard, before the events being checked.
    known: BTreeMap<(NodeId, ShardId), u64>,
}

impl Elections {
    /// Notes what the nodes know now.
    pub fn observe(&mut self, nodes: &[Node<u64>]) {
        for node in nodes {
            self.members.entry(node.id()).or_insert_with(|| {
                let shards = node.topology().expect("a member").shards;
                let master =
                    shards.iter().find(|it| it.id == node.shard()).and_then(|it| it.master);
                self.masters.extend(master.map(|master| (node.id(), master)));
                (node.shard(), raw::config_epoch(node, node.shard()))
            });
        }
        let mut contested: Vec<_> = self.winners.keys().map(|&(shard, _)| shard).collect();
        contested.dedup();
        for (node, &shard) in nodes.iter().flat_map(|it| contested.iter().map(move |s| (it, s))) {
            self.known.insert((node.id(), shard), raw::config_epoch(node, shard));
        }
    }

    pub fn check(&mut self, &ClusterEvent { node, kind, .. }: &ClusterEvent) {
        match kind {
            ClusterEventKind::Follows(master) => _ = self.masters.insert(node, master),
            ClusterEventKind::EpochCollision { epoch } => {
                _ = self.master_epochs.insert(node, epoch)
            }
            ClusterEventKind::Stood { epoch } => {
                let master_epoch =
                    self.masters.get(&node).and_then(|master| self.master_epochs.get(master));
                self.candidacies.insert(
                    (node, epoch),
                    self.members[&node].1.max(master_epoch.copied().unwrap_or(0)),
                );
            }
            ClusterEventKind::Voted { candidate, epoch } => {
                let other = self.voters.insert((self.members[&node].0, epoch), node);
                assert_eq!(other, None, "the shard of {node:?} votes twice in epoch {epoch}");
                self.check_vote(node, candidate, epoch);
            }
            ClusterEventKind::Promoted { epoch } => {
                let shard = self.members[&node].0;
                let rival = self.winners.insert((shard, epoch), node);
                assert_eq!(rival, None, "{shard} has two masters in epoch {epoch}");
                self.master_epochs.insert(node, epoch);
            }
            _ => {}
        }
    }

    /// No master votes for a replica that has missed a promotion of which the voter has heard.
    fn check_vote(&self, voter: NodeId, candidate: NodeId, epoch: u64) {
        let (shard, followed) = (self.members[&candidate].0, self.candidacies[&(candidate, epoch)]);
        let known = self.known.get(&(voter, shard)).copied().unwrap_or(0);
        let mut later = self.winners.range((shard, followed + 1)..=(shard, u64::MAX));
        let missed = later.next().filter(|&(&(_, promoted), _)| promoted <= known);
        assert_eq!(missed, None, "{voter:?} votes for {candidate:?}, which has missed a promotion");
    }
}
