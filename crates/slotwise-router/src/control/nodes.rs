//! Adding, removing, killing and restarting nodes, which membership and replication both follow.

use slotwise_core::Result;

use super::Control;
use crate::{
    ClusterEventKind, NodeId, ShardId,
    errors::refused,
    gossip::{Gossip, MasterEpoch},
    membership::{Member, Packet},
    node::{Life, LocalNode, View},
    ownership,
};

impl<V: Send + Sync + 'static> Control<'_, V> {
    pub fn add_shard(&mut self) -> Result<ShardId> {
        let (id, source) =
            (self.members.new_node_id()?, self.shared.nodes.best_informed().map(LocalNode::id));
        let master_epoch = MasterEpoch { master: id, epoch: self.members.fresh_epoch() };
        let shard = self.members.new_shard_id();
        self.add_node(id, shard, master_epoch, source);
        Ok(shard)
    }

    pub fn add_replica(&mut self, shard: ShardId) -> Result<NodeId> {
        let id = self.members.new_node_id()?;
        self.add_replica_as(id, shard)
    }

    pub(super) fn add_replica_as(&mut self, id: NodeId, shard: ShardId) -> Result<NodeId> {
        let master = self.members.master_of(shard)?;
        self.add_node(id, shard, self.members.ask(master, Gossip::master_epoch), Some(master));
        self.join_shard(id, master);
        Ok(id)
    }

    pub fn remove_replica(&mut self, node: NodeId) -> Result<()> {
        let shard = self.members.shard_of(node)?;
        let master = self.members.master_of(shard)?;
        if master == node {
            let advice = "fail over to a replica first, or drain and remove the shard";
            return Err(refused(format!("node {node:.8} is the master of {shard}: {advice}")));
        }
        // A node that has missed a failover must not be left following a master that is gone.
        let MasterEpoch { epoch, .. } = self.members.ask(master, Gossip::master_epoch);
        for other in self.members.nodes().into_iter().filter(|&other| other != master) {
            self.members
                .tell(other, |it, now| it.assign(now, &<_>::default(), shard, Some(master), epoch));
        }
        self.remove_node(node);
        Ok(())
    }

    pub fn remove_shard(&mut self, shard: ShardId) -> Result<()> {
        let master = self.members.master_of(shard)?;
        let owned = self.members.ask(master, |gossip| gossip.slots().len());
        if owned > 0 {
            return Err(refused(format!("{shard} still owns {owned} slots: drain it first")));
        }
        if let Some(open) =
            ownership::open_slots(&self.members).iter().find(|open| open.involves(shard))
        {
            let slot = open.slot;
            return Err(refused(format!("{shard} is in the middle of moving slot {slot}: fix it")));
        }
        if self.members.shards().len() == 1 {
            return Err(refused(format!("{shard} is the cluster's last: add another first")));
        }
        self.members.nodes_of(shard).into_iter().for_each(|node| self.remove_node(node));
        self.ownership.drained.remove(&shard);
        Ok(())
    }

    /// Redis's REPLICATE. The replicas of an empty master go with it.
    pub fn replicate(&mut self, node: NodeId, master: NodeId) -> Result<()> {
        self.members.expect_running(node)?;
        self.members.expect_known(node, master)?;
        let (former, shard) = (self.members.shard_of(node)?, self.members.shard_of(master)?);
        if node == master {
            return Err(refused("Can't replicate myself"));
        }
        if self.members.master_of(shard)? != master {
            return Err(refused("I can only replicate a master, not a replica."));
        }
        let mut movers = if former == shard { vec![] } else { vec![node] };
        if self.members.master_of(former)? == node {
            let is_busy =
                ownership::open_slots(&self.members).iter().any(|open| open.involves(former));
            let owns_slots = self.members.ask(node, |gossip| !gossip.slots().is_empty());
            if is_busy || owns_slots || !self.members.node(node).store.is_empty() {
                let rule = "To set a master the node must be empty and without assigned slots.";
                return Err(refused(rule));
            }
            movers = self.members.nodes_of(former);
        }
        for mover in movers {
            self.members
                .list
                .iter_mut()
                .filter(|it| it.id == mover)
                .for_each(|it| it.shard = shard);
            self.replication.reset_feeds(&mut self.members, mover);
            let source = self.members.node(master).view.lock();
            self.members.tell(mover, |gossip, now| gossip.replicate(now, &source.gossip));
            drop(source);
            self.members.wipe(mover);
            self.join_shard(mover, master);
        }
        Ok(())
    }

    pub(super) fn add_node(
        &mut self,
        id: NodeId,
        shard: ShardId,
        master_epoch: MasterEpoch,
        source: Option<NodeId>,
    ) {
        let seed = self.members.rng.u64(..);
        let mut gossip = Gossip::new(id, shard, master_epoch, self.shared.settings.rules, seed);
        if let Some(source) = source {
            self.members.ask(source, |source| gossip.learn_from(self.members.now, source));
        }
        self.shared.install(id, View::new(gossip));
        for Member { id: other, shard } in self.members.list.clone() {
            self.members.tell(id, |gossip, now| gossip.meet(now, other, shard));
        }
        self.members.list.push(Member { id, shard });
        self.replication.count_good_replicas(&self.members);
        self.members.set_life(id, Life::Running);
    }

    /// Makes a replica known to the rest of its shard, and gives it the shard's open moves.
    fn join_shard(&mut self, replica: NodeId, master: NodeId) {
        let (shard, marks) = {
            let view = self.members.node(master).view.lock();
            (view.gossip.shard(), view.marks.clone())
        };
        self.members.node(replica).replace_marks(&marks);
        let bounds = self.members.node(master).store.bounds();
        self.members.node(replica).store.set_bounds(|own| *own = bounds);
        for sibling in self.members.nodes_of(shard) {
            self.members.tell(sibling, |gossip, now| gossip.introduce(now, replica, shard));
        }
        self.replication.rewire_feeds(&mut self.members);
    }

    fn remove_node(&mut self, node: NodeId) {
        self.shut_down(node, false);
        self.members.node(node).view.lock().is_removed = true;
        self.members.list.retain(|member| member.id != node);
        for other in self.members.nodes() {
            self.members.tell(other, |gossip, now| gossip.forget(now, node));
        }
        self.replication.rewire_feeds(&mut self.members);
    }

    pub fn kill(&mut self, node: NodeId) -> Result<()> {
        self.members.shard_of(node)?;
        if self.members.node(node).life() != Life::Killed {
            self.members.record(node, ClusterEventKind::Killed);
            self.shut_down(node, self.members.node(node).store.is_logging());
            for peer in self.members.nodes().into_iter().filter(|&peer| peer != node) {
                self.members.send(node, peer, Packet::Reset);
            }
        }
        Ok(())
    }

    pub fn restart(&mut self, node: NodeId) -> Result<()> {
        self.kill(node)?;
        self.members.record(node, ClusterEventKind::Restarted);
        self.members.set_life(node, Life::Running);
        self.members.tell(node, |gossip, now| gossip.start(now));
        Ok(())
    }

    /// Ends a node's process: its data, its backlog and its connections are gone. The data stays, unserved,
    /// if the folder has it: a compaction reads it from the node's store.
    fn shut_down(&mut self, node: NodeId, keeps_data: bool) {
        self.members.set_life(node, Life::Killed);
        self.members.tell(node, |gossip, _| gossip.stop());
        if keeps_data {
            self.members.end_history(node);
        } else {
            self.members.wipe(node);
        }
        self.members.disconnect(node);
        self.replication.reset_feeds(&mut self.members, node);
    }
}
