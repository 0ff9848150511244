//! An operator's calls that change only what nodes believe, or whether they run.

use slotwise_core::Result;

use super::Members;
use crate::{
    ClusterEventKind, Failover, Health, NodeId,
    errors::{invalid, refused, unavailable},
    gossip::Gossip,
    ids::MAX_NODES,
    node::Life,
};

impl<V: Send + Sync + 'static> Members<'_, V> {
    /// Redis's MEET.
    pub fn meet(&mut self, node: NodeId, other: NodeId) -> Result<()> {
        self.expect_running(node)?;
        let shard = self.shard_of(other)?;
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

    pub fn pause(&mut self, node: NodeId) -> Result<()> {
        self.change_life(node, Life::Paused, ClusterEventKind::Paused)
    }

    pub fn resume(&mut self, node: NodeId) -> Result<()> {
        self.change_life(node, Life::Running, ClusterEventKind::Resumed)
    }

    fn change_life(&mut self, node: NodeId, life: Life, event: ClusterEventKind) -> Result<()> {
        self.shard_of(node)?;
        match self.node(node).life() {
            Life::Killed => return Err(refused(format!("node {node:.8} is dead: restart it"))),
            unchanged if unchanged == life => return Ok(()),
            _ => self.record(node, event),
        }
        self.set_life(node, life);
        Ok(())
    }

    pub fn expect_known(&self, node: NodeId, other: NodeId) -> Result<()> {
        let is_known = self.ask(node, |gossip| gossip.knows(other));
        if is_known { Ok(()) } else { Err(invalid(format!("Unknown node {other}"))) }
    }

    pub fn expect_room(&self, nodes: usize) -> Result<()> {
        let fits = self.list.len() + nodes <= MAX_NODES;
        if fits { Ok(()) } else { Err(refused(format!("a cluster has {MAX_NODES} nodes at most"))) }
    }

    pub fn new_node_id(&mut self) -> Result<NodeId> {
        self.expect_room(1)?;
        let mut is_taken = [false; MAX_NODES];
        self.list.iter().for_each(|member| is_taken[member.id.index()] = true);
        let index = is_taken.iter().take_while(|&&is_taken| is_taken).count();
        Ok(NodeId::new(self.rng.u64(..), index))
    }
}
