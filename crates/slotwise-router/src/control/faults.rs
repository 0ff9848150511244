//! Killing, pausing and restarting nodes.

use slotwise_core::Result;

use super::{Control, Packet, refused};
use crate::{ClusterEventKind, NodeId, node::Life};

impl<V: Send + Sync + 'static> Control<'_, V> {
    pub fn kill(&mut self, node: NodeId) -> Result<()> {
        self.state.shard_of(node)?;
        if self.node(node).life() != Life::Killed {
            self.state.record(node, ClusterEventKind::Killed);
            self.shut_down(node);
            for peer in self.state.nodes().into_iter().filter(|&peer| peer != node) {
                self.state.send(node, peer, Packet::Reset);
            }
        }
        Ok(())
    }

    pub fn restart(&mut self, node: NodeId) -> Result<()> {
        self.kill(node)?;
        self.state.record(node, ClusterEventKind::Restarted);
        self.set_life(node, Life::Running);
        self.tell(node, |gossip, now| gossip.start(now));
        Ok(())
    }

    pub fn pause(&mut self, node: NodeId) -> Result<()> {
        self.change_life(node, Life::Paused, ClusterEventKind::Paused)
    }

    pub fn resume(&mut self, node: NodeId) -> Result<()> {
        self.change_life(node, Life::Running, ClusterEventKind::Resumed)
    }

    /// Ends a node's process: its data, its log and its connections are gone.
    pub(super) fn shut_down(&mut self, node: NodeId) {
        self.set_life(node, Life::Killed);
        self.tell(node, |gossip, _| gossip.stop());
        self.node(node).wipe(&mut self.state.rng, &mut self.deferred);
        self.state.bus.disconnect(node);
        self.reset_feeds(node);
    }

    pub(super) fn set_life(&mut self, node: NodeId, life: Life) {
        let mut view = self.node(node).view.lock();
        view.life = life;
        view.gossip.set_running(life == Life::Running);
        self.follow_up(node, &mut view);
    }

    fn change_life(&mut self, node: NodeId, life: Life, event: ClusterEventKind) -> Result<()> {
        self.state.shard_of(node)?;
        match self.node(node).life() {
            Life::Killed => return Err(refused(format!("node {node:.8} is dead: restart it"))),
            unchanged if unchanged == life => return Ok(()),
            _ => self.state.record(node, event),
        }
        self.set_life(node, life);
        Ok(())
    }
}
