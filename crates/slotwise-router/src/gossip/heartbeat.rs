//! Pings and pongs, and what a node learns from them.

use super::{
    Gossip, MasterEpoch, Millis,
    message::{Body, Header, Rumour},
    peers::Peer,
};
use crate::{ClusterEventKind, Health, NodeId, ShardId};

const RANDOM_PING_EVERY: Millis = 1000;
const RANDOM_PING_SAMPLE: usize = 5;

impl Gossip {
    pub(super) fn send_pings(&mut self, now: Millis) {
        if now >= self.next_random_ping && !self.peers.is_empty() {
            self.next_random_ping = now + RANDOM_PING_EVERY;
            let sample = (0..RANDOM_PING_SAMPLE).map(|_| self.rng.usize(..self.peers.len()));
            if let Some(at) = sample.min_by_key(|&at| self.peers[at].heard_at) {
                self.ping(now, at);
            }
        }
        for at in 0..self.peers.len() {
            let peer = &self.peers[at];
            if now - peer.heard_at.max(peer.pinged_at) >= self.rules.node_timeout / 2 {
                self.ping(now, at);
            }
        }
    }

    pub(super) fn ping(&mut self, now: Millis, at: usize) {
        let rumours = self.rumours();
        let peer = &mut self.peers[at];
        peer.pinged_at = now;
        peer.awaited_since.get_or_insert(now);
        let body = if peer.is_stranger { Body::Meet(rumours) } else { Body::Ping(rumours) };
        self.send(self.peers[at].id, body);
    }

    pub(super) fn send_pong(&mut self, to: NodeId) {
        let rumours = self.rumours();
        self.send(to, Body::Pong(rumours));
    }

    /// Tells every peer this node's claim and suspicions, without waiting for the next ping.
    pub fn announce(&mut self) {
        let rumours = self.rumours();
        self.broadcast(&Body::Pong(rumours));
    }

    /// A tenth of the peers, three at least, and every one that is failing.
    fn rumours(&mut self) -> Vec<Rumour> {
        let rumour = |peer: &Peer| Rumour { node: peer.id, shard: peer.shard, health: peer.health };
        let known = self.peers.len();
        let first = self.rng.usize(..known.max(1));
        let some = (0..(known / 10).max(3).min(known)).map(|n| &self.peers[(first + n) % known]);
        let healthy = some.filter(|peer| peer.health == Health::Online);
        let failing = self.peers.iter().filter(|peer| peer.health != Health::Online);
        healthy.chain(failing).map(rumour).collect()
    }

    /// Takes in what a message says about its sender, unless that is a stranger.
    pub(super) fn hear(&mut self, now: Millis, header: &Header) -> bool {
        let Some(peer) = self.peers.get_mut(header.sender) else { return false };
        let former_shard = std::mem::replace(&mut peer.shard, header.shard);
        self.needs_review |= peer.has_data != header.has_data;
        (peer.offset, peer.has_data) = (header.offset, header.has_data);
        (peer.heard_at, peer.awaited_since) = (now, None);
        (peer.is_dead, peer.is_stranger) = (false, false);
        if former_shard != header.shard {
            self.layout.clear_master(former_shard, header.sender);
            self.layout_changed(now);
        }

        self.current_epoch = self.current_epoch.max(header.current_epoch);
        self.set_master(now, header.shard, header.master_epoch);
        if header.is_from_master() {
            if self.layout.claim(header.shard, &header.slots, header.master_epoch.epoch) {
                self.layout_changed(now);
            }
            self.resolve_collision(now, header);
        }
        if let Some(master_epoch) = self.layout.master_epoch(header.shard)
            && master_epoch.epoch > header.master_epoch.epoch
        {
            self.send(header.sender, Body::Update(header.shard, master_epoch));
        }
        self.reassess(now, header.sender);
        true
    }

    pub(super) fn hear_rumours(&mut self, now: Millis, header: &Header, rumours: &[Rumour]) {
        let is_voter = self.layout.is_voter(header.sender, header.shard);
        for rumour in rumours {
            if rumour.node == self.me || self.bans.iter().any(|ban| ban.0 == rumour.node) {
                continue;
            }
            let peer = self.peers.get_or_add(rumour.node, rumour.shard, now);
            peer.reports.retain(|report| report.0 != header.sender);
            if is_voter && rumour.health != Health::Online {
                peer.reports.push((header.sender, now));
                self.fail_if_agreed(now, rumour.node);
            }
        }
    }

    /// Accepts a shard's master, if it is a known member of that shard and the newest.
    pub(super) fn set_master(&mut self, now: Millis, shard: ShardId, master_epoch: MasterEpoch) {
        let is_member = self.peers.get(master_epoch.master).is_some_and(|peer| peer.shard == shard);
        if is_member && self.layout.set_master(shard, master_epoch) {
            self.layout_changed(now);
        }
    }

    /// Takes a new config epoch as the master of this node's shard.
    pub(super) fn take_epoch(&mut self, now: Millis, epoch: super::Epoch) {
        self.current_epoch = self.current_epoch.max(epoch);
        self.layout.set_master(self.shard, MasterEpoch { master: self.me, epoch });
        self.layout.claim(self.shard, &self.slots, epoch);
        self.layout_changed(now);
    }

    pub(super) fn layout_changed(&mut self, now: Millis) {
        self.needs_review = true;
        self.slots = self.layout.slots_of(self.shard);
        let Some(master_epoch) = self.layout.master_epoch(self.shard) else { return };
        let former = std::mem::replace(&mut self.master_epoch, master_epoch);
        if former != master_epoch {
            // Votes that were asked for under an older master epoch must not end a newer one.
            self.election = None;
        }
        if former.master != master_epoch.master {
            (self.manual, self.pause, self.is_synced) = (None, None, false);
            if !self.is_master() {
                // Its offset means nothing in the new master's history until it has synced.
                (self.offset, self.fed_at, self.down_until) = (0, now, 0);
                self.report(ClusterEventKind::Follows(master_epoch.master));
                self.announce();
            }
        }
    }

    /// Of two masters with one config epoch, the one with the smaller id takes a new epoch.
    fn resolve_collision(&mut self, now: Millis, header: &Header) {
        // A master that is down may have been replaced, and must not outbid its successor.
        let may_bump = self.is_master() && (self.is_up || self.slots.is_empty());
        if may_bump
            && header.master_epoch.epoch == self.master_epoch.epoch
            && self.me < header.sender
        {
            let epoch = self.current_epoch + 1;
            self.take_epoch(now, epoch);
            self.report(ClusterEventKind::EpochCollision { epoch });
            self.announce();
        }
    }
}
