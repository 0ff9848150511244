//! A master's side of the link to each replica.

use slotwise_core::Result;

use super::Position;
use crate::{
    ClusterEventKind, NodeId, ShardId,
    control::{Control, Packet, unavailable},
    gossip::{Gossip, Millis},
    node::Life,
};

/// The longest that a replica waits between two full syncs for falling behind.
const LONGEST_REST: Millis = 1000;

/// The link from one node of a shard to another. It is in use while the first is a master.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feed {
    master: NodeId,
    replica: NodeId,
    offered: Option<(Position, Millis)>,
    acked: Option<(Position, Millis)>,
    /// When the replica last read the log.
    read_at: Millis,
    /// When it last copied everything because writers had outrun it.
    outrun_at: Option<Millis>,
}

impl Feed {
    fn new(master: NodeId, replica: NodeId, now: Millis) -> Self {
        Self { master, replica, offered: None, acked: None, read_at: now, outrun_at: None }
    }

    /// The order in which feeds are kept.
    fn ends(&self) -> (NodeId, NodeId) {
        (self.master, self.replica)
    }
}

impl<V: Send + Sync + 'static> Control<'_, V> {
    /// Lays a link between any two nodes of a shard, and keeps a log only where there is one.
    pub fn rewire_feeds(&mut self) {
        let (old, now) = (std::mem::take(&mut self.state.feeds), self.state.now);
        for member in self.state.members.clone() {
            let (master, mut siblings) = (member.id, self.state.nodes_of(member.shard));
            siblings.retain(|&node| node != master);
            self.node(master).set_siblings(self.shared, &siblings);
            for replica in siblings {
                let kept =
                    old.binary_search_by_key(&(master, replica), Feed::ends).map(|at| old[at]);
                self.state.feeds.push(kept.unwrap_or(Feed::new(master, replica, now)));
            }
        }
        self.state.feeds.sort_unstable_by_key(Feed::ends);
        self.count_good_replicas();
    }

    /// Forgets what a node has offered and acknowledged, now that its data is gone.
    pub fn reset_feeds(&mut self, node: NodeId) {
        for feed in self.state.feeds.iter_mut().filter(|it| [it.master, it.replica].contains(&node))
        {
            (feed.offered, feed.acked) = (None, None);
        }
        self.count_good_replicas();
    }

    /// Offers each replica what is new, and repeats an offer as a heartbeat or if it went unanswered.
    pub fn offer_logs(&mut self) {
        let (now, rules) = (self.state.now, self.shared.settings.rules);
        // An idle replica must still acknowledge often enough to count as good.
        let max_lag = self.shared.settings.min_replicas.map_or(Millis::MAX, |(_, max_lag)| max_lag);
        let heartbeat = (rules.node_timeout.min(max_lag) / 2).clamp(1, 1000);
        for at in 0..self.state.feeds.len() {
            let Feed { master, replica, offered, acked, .. } = self.state.feeds[at];
            if !self.node(master).can_feed() {
                continue;
            }
            let end = self.node(master).log.end();
            let is_acked = acked.is_some_and(|(acked, _)| acked == end);
            let period = if is_acked { heartbeat } else { rules.tick() };
            if offered.is_none_or(|(offered, at)| offered != end || now - at >= period) {
                self.state.feeds[at].offered = Some((end, now));
                self.state.send(master, replica, Packet::Offer(end));
            }
        }
    }

    pub fn accept_offer(&mut self, master: NodeId, replica: NodeId, offered: Position) {
        let is_current = self.node(master).log.end().history == offered.history;
        let is_wanted = self.follows(replica, master) && !self.must_rest(master, replica);
        if is_current && is_wanted && self.node(master).can_feed() {
            let reached = self.read_log(master, replica, offered.offset);
            self.state.send(replica, master, Packet::Ack(reached));
        }
    }

    pub fn accept_ack(&mut self, master: NodeId, replica: NodeId, position: Position) {
        let now = self.state.now;
        if let Some(feed) = self.feed(master, replica) {
            let newest = feed.acked.map(|it| it.0).filter(|known| known.includes(position));
            feed.acked = Some((newest.unwrap_or(position), now));
        }
        self.count_good_replicas();
    }

    /// The master of a shard, if it serves and can reach each replica that might replace it.
    ///
    /// Only then can a move be made in a way that no failover undoes.
    pub fn master_of_whole(&self, shard: ShardId) -> Result<NodeId> {
        let master = self.master_of(shard)?;
        if !self.node(master).is_serving() {
            return Err(unavailable(format!(
                "node {master:.8}, the master of {shard}, is not serving: try again once it has \
                 recovered or been replaced"
            )));
        }
        let mut replicas = self.state.nodes_of(shard).into_iter().filter(|&node| node != master);
        match replicas.find(|&it| !self.is_fed(it, master) && self.ask(it, Gossip::has_data)) {
            None => Ok(master),
            Some(replica) => Err(unavailable(format!(
                "the master of {shard} cannot reach node {replica:.8}, which could replace it \
                 without knowing of the move: bring that node back, or remove it"
            ))),
        }
    }

    /// Brings every replica that a master can reach up to date, as if waiting out the bus.
    pub fn flush(&mut self, master: NodeId) {
        for at in 0..self.feeds_of(master).len() {
            let replica = self.feeds_of(master)[at].replica;
            if self.node(master).can_feed() && self.is_fed(replica, master) {
                let reached = self.read_log(master, replica, self.node(master).log.end().offset);
                self.accept_ack(master, replica, reached);
            }
        }
    }

    /// How many replicas have acknowledged this much of a master's present history.
    pub fn replicas_at(&self, master: NodeId, offset: u64) -> usize {
        let wanted = Position { offset, ..self.node(master).log.end() };
        let feeds = self.feeds_of(master).iter();
        feeds.filter(|feed| feed.acked.is_some_and(|(acked, _)| acked.includes(wanted))).count()
    }

    /// Redis's `min-replicas-to-write`.
    pub fn count_good_replicas(&self) {
        let Some((wanted, max_lag)) = self.shared.settings.min_replicas else { return };
        for member in &self.state.members {
            let node = self.node(member.id);
            let is_good = |&(acked, at): &(Position, Millis)| {
                acked.history == node.log.end().history && self.state.now - at <= max_lag
            };
            let feeds = self.feeds_of(member.id).iter();
            node.set_lacks_replicas(
                feeds.filter_map(|it| it.acked).filter(is_good).count() < wanted,
            );
        }
    }

    fn read_log(&mut self, master: NodeId, replica: NodeId, up_to: u64) -> Position {
        let (source, copy) = (self.node(master), self.node(replica));
        let (before, now) = (copy.log.end(), self.state.now);
        let read_at = self.feed(master, replica).map(|it| std::mem::replace(&mut it.read_at, now));
        let was_cut_off =
            read_at.is_some_and(|at| now - at > self.shared.settings.rules.node_timeout);
        let copier = self.shared.copier();
        if !copy.continue_from(source, up_to, copier) {
            copy.copy_all_from(source, copier);
            self.state.record(replica, ClusterEventKind::FullSync);
            let was_outrun = copy.log.end().history == before.history;
            self.feed(master, replica).into_iter().for_each(|it| {
                it.outrun_at = was_outrun.then_some(now);
            });
        } else if was_cut_off || copy.log.end().history != before.history {
            self.state.record(replica, ClusterEventKind::PartialSync);
        }
        let reached = copy.log.end();
        self.tell(master, |gossip, now| gossip.replicated(now, source.log.end().offset));
        self.tell(replica, |gossip, now| gossip.replicated(now, reached.offset));

        let replicas = self.feeds_of(master).iter();
        source.log.trim(replicas.map(|feed| self.node(feed.replica).log.end()));
        reached
    }

    /// Writers that keep outrunning a replica must not keep the control plane copying for ever.
    fn must_rest(&self, master: NodeId, replica: NodeId) -> bool {
        let rest = self.shared.settings.rules.node_timeout.min(LONGEST_REST);
        let feed = self.feeds_of(master).iter().find(|feed| feed.replica == replica);
        feed.and_then(|feed| feed.outrun_at).is_some_and(|at| self.state.now - at < rest)
            && self.node(master).log.has_dropped(self.node(replica).log.end())
    }

    fn follows(&self, replica: NodeId, master: NodeId) -> bool {
        self.ask(replica, Gossip::master_epoch).master == master
    }

    fn is_fed(&self, replica: NodeId, master: NodeId) -> bool {
        self.node(replica).life() == Life::Running
            && self.state.bus.connects(master, replica)
            && self.follows(replica, master)
    }

    fn feeds_of(&self, master: NodeId) -> &[Feed] {
        let rest = &self.state.feeds[self.state.feeds.partition_point(|it| it.master < master)..];
        &rest[..rest.partition_point(|feed| feed.master == master)]
    }

    fn feed(&mut self, master: NodeId, replica: NodeId) -> Option<&mut Feed> {
        let at = self.state.feeds.binary_search_by_key(&(master, replica), Feed::ends).ok()?;
        Some(&mut self.state.feeds[at])
    }
}
