//! What an operator tells a node: whom to meet or forget, whom to follow, and who owns what.

use super::{Epoch, Gossip, MasterEpoch, Millis, peers::Peer};
use crate::{NodeId, ShardId, SlotSet};

const BAN: Millis = 60_000;
/// How long a master that has just started waits to learn whether it has been replaced.
const START_DELAY: Millis = 2000;

impl Gossip {
    /// Makes a node known to this one, even if it was banned.
    pub fn introduce(&mut self, now: Millis, node: NodeId, shard: ShardId) {
        if node != self.me {
            self.bans.retain(|ban| ban.0 != node);
            self.peers.get_or_add(node, shard, now).shard = shard;
        }
    }

    /// Redis's MEET: greets a node until it answers.
    pub fn meet(&mut self, now: Millis, node: NodeId, shard: ShardId) {
        self.introduce(now, node, shard);
        if let Some(at) = self.peers.iter().position(|peer| peer.id == node) {
            self.peers[at].is_stranger = true;
            self.ping(now, at);
        }
    }

    /// Redis's FORGET: drops a node, and ignores rumours of it for a minute.
    pub fn forget(&mut self, now: Millis, node: NodeId) {
        self.bans.push((node, now + BAN));
        if let Some(peer) = self.peers.remove(node) {
            self.layout.clear_master(peer.shard, node);
            self.layout_changed(now);
            self.review(now);
        }
    }

    pub fn knows(&self, node: NodeId) -> bool {
        node == self.me || self.peers.get(node).is_some()
    }

    /// Takes over another node's idea of the cluster, as a node does that is being added.
    pub fn learn_from(&mut self, now: Millis, other: &Self) {
        self.introduce(now, other.me, other.shard);
        for peer in other.peers.iter().filter(|peer| peer.id != self.me) {
            self.peers.get_or_add(peer.id, peer.shard, now);
        }
        self.current_epoch = self.current_epoch.max(other.current_epoch);
        self.layout = other.layout.clone();
        self.layout.set_master(self.shard, self.master_epoch);
        self.fed_at = now;
        self.layout_changed(now);
        self.review(now);
    }

    /// Redis's REPLICATE: leaves this node's shard for that of `master`.
    pub fn replicate(&mut self, now: Millis, master: &Self) {
        let former = std::mem::replace(&mut self.shard, master.shard);
        (self.master_epoch, self.has_data, self.offset) = (master.master_epoch, false, 0);
        (self.election, self.manual, self.pause, self.is_synced) = (None, None, None, false);
        self.learn_from(now, master);
        self.layout.clear_master(former, self.me);
        self.report(crate::ClusterEventKind::Follows(master.me));
        self.announce();
    }

    /// Gives slots to a shard in an epoch that no node has used, with the master that holds it.
    pub fn assign(
        &mut self,
        now: Millis,
        slots: &SlotSet,
        shard: ShardId,
        master: Option<NodeId>,
        epoch: Epoch,
    ) {
        self.raise_epoch(epoch);
        self.layout.claim(shard, slots, epoch);
        match master {
            Some(master) if master == self.me => self.take_epoch(now, epoch),
            Some(master) => {
                self.introduce(now, master, shard);
                self.layout.set_master(shard, MasterEpoch { master, epoch });
            }
            None => {}
        }
        self.layout_changed(now);
        self.review(now);
    }

    /// Redis's DELSLOTS: forgets who owns these slots.
    pub fn release(&mut self, now: Millis, slots: &SlotSet) {
        self.layout.release(slots);
        self.layout_changed(now);
        self.review(now);
    }

    pub fn raise_epoch(&mut self, epoch: Epoch) {
        self.current_epoch = self.current_epoch.max(epoch);
    }

    /// The process ends. Only what Redis keeps in nodes.conf is left.
    pub fn stop(&mut self) {
        (self.has_data, self.offset, self.is_up) = (false, 0, false);
        (self.election, self.manual, self.pause, self.is_synced) = (None, None, None, false);
    }

    /// The process starts again after [`Self::stop`].
    pub fn start(&mut self, now: Millis) {
        self.down_until = if self.is_master() { now + START_DELAY } else { 0 };
        for peer in self.peers.iter_mut() {
            *peer = Peer { is_stranger: peer.is_stranger, ..Peer::new(peer.id, peer.shard, now) };
        }
        self.review(now);
        (0..self.peers.len()).for_each(|at| self.ping(now, at));
    }
}
