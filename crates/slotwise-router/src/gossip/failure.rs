//! PFAIL, FAIL, and whether the cluster is up.

use super::{Gossip, Millis, message::Body};
use crate::{ClusterEventKind, Health, NodeId};

impl Gossip {
    /// The link to a peer broke or was refused, which starts its timeout at once.
    pub fn link_broke(&mut self, now: Millis, node: NodeId) {
        if let Some(peer) = self.peers.get_mut(node) {
            peer.awaited_since.get_or_insert(now);
            peer.is_dead = true;
        }
    }

    pub fn health_of(&self, node: NodeId) -> Health {
        match self.peers.get(node) {
            Some(peer) => peer.health,
            None if node == self.me && self.is_master() && !self.has_data => Health::Failed,
            None => Health::Online,
        }
    }

    pub(super) fn suspect_the_silent(&mut self, now: Millis) {
        let mut has_news = false;
        for at in 0..self.peers.len() {
            let peer = &mut self.peers[at];
            let is_overdue = |since| now - since > self.rules.node_timeout;
            if peer.health == Health::Online && peer.awaited_since.is_some_and(is_overdue) {
                peer.health = Health::Suspected;
                let node = peer.id;
                self.report(ClusterEventKind::Suspected(node));
                self.fail_if_agreed(now, node);
                has_news = true;
            }
        }
        if has_news && self.layout.is_voter(self.me, self.shard) {
            self.announce();
        }
    }

    /// Turns a suspicion into FAIL once a quorum of voters has lately shared it.
    pub(super) fn fail_if_agreed(&mut self, now: Millis, node: NodeId) {
        let Some(peer) = self.peers.get_mut(node) else { return };
        peer.reports.retain(|&(_, at)| now - at <= 2 * self.rules.node_timeout);
        let own = usize::from(self.layout.is_voter(self.me, self.shard));
        if peer.health == Health::Suspected && peer.reports.len() + own >= self.layout.quorum() {
            self.mark_failed(now, node);
            self.broadcast(&Body::Fail(node));
        }
    }

    pub(super) fn mark_failed(&mut self, now: Millis, node: NodeId) {
        if let Some(peer) = self.peers.get_mut(node)
            && peer.health != Health::Failed
        {
            (peer.health, peer.failed_at) = (Health::Failed, now);
            self.needs_review = true;
            self.report(ClusterEventKind::Failed(node));
        }
    }

    /// Judges a peer that has just been heard from.
    pub(super) fn reassess(&mut self, now: Millis, node: NodeId) {
        let Some(peer) = self.peers.get_mut(node) else { return };
        if !peer.has_data && self.layout.master(peer.shard) == Some(node) {
            // It came back empty. Were it to serve, its replicas would copy that emptiness.
            return self.mark_failed(now, node);
        }
        let has_recovered = match peer.health {
            Health::Online => false,
            Health::Suspected => true,
            // Its replicas get time to finish replacing it.
            Health::Failed => {
                !self.layout.is_voter(node, peer.shard)
                    || now - peer.failed_at > 2 * self.rules.node_timeout
            }
        };
        if has_recovered {
            peer.health = Health::Online;
            self.needs_review = true;
            self.report(ClusterEventKind::Recovered(node));
        }
    }

    /// A master that came back empty waits to be replaced, unless there is no data to save.
    pub(super) fn resume_if_no_replica_has_data(&mut self) {
        if self.is_master() && !self.has_data {
            let mut replicas = self.peers.iter().filter(|peer| peer.shard == self.shard);
            self.has_data = replicas.all(|peer| peer.is_dead || !peer.has_data);
        }
    }

    pub(super) fn update_state(&mut self, now: Millis) {
        let (mut voters, mut reachable, mut failed) = (0, 0, 0);
        for (_, voter) in self.layout.voters() {
            let health = self.health_of(voter);
            voters += 1;
            reachable += usize::from(health == Health::Online);
            failed += usize::from(health == Health::Failed);
        }
        let in_minority = voters > 0 && reachable <= voters / 2;
        if in_minority && self.is_master() {
            // When it rejoins, it needs time to learn whether it has been replaced.
            let rejoin_delay = self.rules.node_timeout.clamp(500, 5000);
            self.down_until = self.down_until.max(now + rejoin_delay);
        }
        let is_whole = failed == 0 && self.layout.is_covered();
        let is_up = !in_minority
            && now >= self.down_until
            && (is_whole || !self.rules.require_full_coverage)
            && (self.has_data || !self.is_master());
        if std::mem::replace(&mut self.is_up, is_up) != is_up {
            self.report(if is_up { ClusterEventKind::Up } else { ClusterEventKind::Down });
        }
    }
}
