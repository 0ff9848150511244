//! Adding and removing shards and nodes, and changing their roles.

use slotwise_core::Result;

use super::{Control, Member, invalid, refused, unavailable};
use crate::{
    Failover, Health, NodeId, ShardId,
    gossip::{Gossip, MasterEpoch},
    ids::MAX_NODES,
    node::{Life, LocalNode, View},
};

impl<V: Send + Sync + 'static> Control<'_, V> {
    pub fn add_shard(&mut self) -> Result<ShardId> {
        let (id, mentor) =
            (self.new_node_id()?, self.shared.nodes.best_informed().map(LocalNode::id));
        let master_epoch = MasterEpoch { master: id, epoch: self.fresh_epoch() };
        let shard = self.state.new_shard_id();
        self.add_node(id, shard, master_epoch, mentor);
        Ok(shard)
    }

    pub fn add_replica(&mut self, shard: ShardId) -> Result<NodeId> {
        let (id, master) = (self.new_node_id()?, self.master_of(shard)?);
        self.add_node(id, shard, self.ask(master, Gossip::master_epoch), Some(master));
        self.join_shard(id, master);
        Ok(id)
    }

    pub fn remove_replica(&mut self, node: NodeId) -> Result<()> {
        let shard = self.state.shard_of(node)?;
        let master = self.master_of(shard)?;
        if master == node {
            let advice = "fail over to a replica first, or drain and remove the shard";
            return Err(refused(format!("node {node:.8} is the master of {shard}: {advice}")));
        }
        // A node that has missed a failover must not be left following a master that is gone.
        let MasterEpoch { epoch, .. } = self.ask(master, Gossip::master_epoch);
        for other in self.state.nodes().into_iter().filter(|&other| other != master) {
            self.tell(other, |it, now| it.assign(now, &<_>::default(), shard, Some(master), epoch));
        }
        self.remove_node(node);
        Ok(())
    }

    pub fn remove_shard(&mut self, shard: ShardId) -> Result<()> {
        let master = self.master_of(shard)?;
        let owned = self.ask(master, |gossip| gossip.slots().len());
        if owned > 0 {
            return Err(refused(format!("{shard} still owns {owned} slots: drain it first")));
        }
        if let Some(open) = self.open_slots().iter().find(|open| open.involves(shard)) {
            let slot = open.slot;
            return Err(refused(format!("{shard} is in the middle of moving slot {slot}: fix it")));
        }
        if self.state.shards().len() == 1 {
            return Err(refused(format!("{shard} is the cluster's last: add another first")));
        }
        self.state.nodes_of(shard).into_iter().for_each(|node| self.remove_node(node));
        self.state.drained.remove(&shard);
        Ok(())
    }

    /// Redis's MEET.
    pub fn meet(&mut self, node: NodeId, other: NodeId) -> Result<()> {
        self.expect_running(node)?;
        let shard = self.state.shard_of(other)?;
        self.tell(node, |gossip, now| gossip.meet(now, other, shard));
        Ok(())
    }

    /// Redis's FORGET.
    pub fn forget(&mut self, node: NodeId, other: NodeId) -> Result<()> {
        self.expect_running(node)?;
        self.expect_known(node, other)?;
        if node == other {
            return Err(refused("I tried hard but I can't forget myself..."));
        }
        if self.ask(node, Gossip::master_epoch).master == other {
            return Err(refused("Can't forget my master!"));
        }
        self.tell(node, |gossip, now| gossip.forget(now, other));
        Ok(())
    }

    /// Redis's REPLICATE. The replicas of an empty master go with it.
    pub fn replicate(&mut self, node: NodeId, master: NodeId) -> Result<()> {
        self.expect_running(node)?;
        self.expect_known(node, master)?;
        let (former, shard) = (self.state.shard_of(node)?, self.state.shard_of(master)?);
        if node == master {
            return Err(refused("Can't replicate myself"));
        }
        if self.master_of(shard)? != master {
            return Err(refused("I can only replicate a master, not a replica."));
        }
        let mut movers = if former == shard { vec![] } else { vec![node] };
        if self.master_of(former)? == node {
            let is_busy = self.open_slots().iter().any(|open| open.involves(former));
            let owns_slots = self.ask(node, |gossip| !gossip.slots().is_empty());
            if is_busy || owns_slots || !self.node(node).store.is_empty() {
                let rule = "To set a master the node must be empty and without assigned slots.";
                return Err(refused(rule));
            }
            movers = self.state.nodes_of(former);
        }
        for mover in movers {
            self.state
                .members
                .iter_mut()
                .filter(|it| it.id == mover)
                .for_each(|it| it.shard = shard);
            self.reset_feeds(mover);
            let mentor = self.node(master).view.lock();
            self.tell(mover, |gossip, now| gossip.replicate(now, &mentor.gossip));
            drop(mentor);
            self.node(mover).wipe(&mut self.state.rng, &mut self.deferred);
            self.join_shard(mover, master);
        }
        Ok(())
    }

    /// Redis's FAILOVER. It starts the failover, which then takes its course on the bus.
    pub fn start_failover(&mut self, replica: NodeId, mode: Failover) -> Result<()> {
        self.expect_running(replica)?;
        let master = self.ask(replica, Gossip::master_epoch).master;
        if master == replica {
            return Err(refused("You should send CLUSTER FAILOVER to a replica"));
        }
        let is_gone = self.node(master).life() == Life::Killed
            || self.ask(replica, |gossip| gossip.health_of(master) == Health::Failed);
        if mode == Failover::Graceful && is_gone {
            return Err(unavailable("Master is down or failed, please use CLUSTER FAILOVER FORCE"));
        }
        let epoch = if mode == Failover::Takeover { self.fresh_epoch() } else { 0 };
        self.tell(replica, |gossip, now| gossip.fail_over(now, mode, epoch));
        Ok(())
    }

    pub(super) fn expect_known(&self, node: NodeId, other: NodeId) -> Result<()> {
        let is_known = self.ask(node, |gossip| gossip.knows(other));
        if is_known { Ok(()) } else { Err(invalid(format!("Unknown node {other}"))) }
    }

    pub fn expect_room(&self, nodes: usize) -> Result<()> {
        let fits = self.state.members.len() + nodes <= MAX_NODES;
        if fits { Ok(()) } else { Err(refused(format!("a cluster has {MAX_NODES} nodes at most"))) }
    }

    fn new_node_id(&mut self) -> Result<NodeId> {
        self.expect_room(1)?;
        let mut is_taken = [false; MAX_NODES];
        self.state.members.iter().for_each(|member| is_taken[member.id.index()] = true);
        let seat = is_taken.iter().take_while(|&&is_taken| is_taken).count();
        Ok(NodeId::new(self.state.rng.u64(..), seat))
    }

    fn add_node(
        &mut self,
        id: NodeId,
        shard: ShardId,
        master_epoch: MasterEpoch,
        mentor: Option<NodeId>,
    ) {
        let seed = self.state.rng.u64(..);
        let mut gossip = Gossip::new(id, shard, master_epoch, self.shared.settings.rules, seed);
        if let Some(mentor) = mentor {
            self.ask(mentor, |mentor| gossip.learn_from(self.state.now, mentor));
        }
        self.shared.seat(id, View::new(gossip));
        for Member { id: other, shard } in self.state.members.clone() {
            self.tell(id, |gossip, now| gossip.meet(now, other, shard));
        }
        self.state.members.push(Member { id, shard });
        self.count_good_replicas();
        self.set_life(id, Life::Running);
    }

    /// Makes a replica known to the rest of its shard, and gives it the shard's open moves.
    fn join_shard(&mut self, replica: NodeId, master: NodeId) {
        let (shard, marks) = {
            let view = self.node(master).view.lock();
            (view.gossip.shard(), view.marks.clone())
        };
        self.node(replica).replace_marks(&marks);
        let bounds = self.node(master).store.bounds();
        self.node(replica).store.set_bounds(|own| *own = bounds);
        for sibling in self.state.nodes_of(shard) {
            self.tell(sibling, |gossip, now| gossip.introduce(now, replica, shard));
        }
        self.rewire_feeds();
    }

    fn remove_node(&mut self, node: NodeId) {
        self.shut_down(node);
        self.node(node).view.lock().is_removed = true;
        self.state.members.retain(|member| member.id != node);
        for other in self.state.nodes() {
            self.tell(other, |gossip, now| gossip.forget(now, node));
        }
        self.rewire_feeds();
    }
}
