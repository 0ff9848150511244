//! A master's side of the link to each replica.

use std::sync::Arc;

use slotwise_core::{
    Slot,
    raw::{Effect, Entry, sync::MutexGuard},
};

use super::ReplicationState;
use crate::{
    ClusterEventKind, NodeId,
    backlog::BacklogPosition,
    gossip::Millis,
    membership::{Members, Packet},
    node::Write,
};

/// How many entries of a slot that was handed over are logged under one hold of its lock.
const PAGE: usize = 1024;
/// The longest that a replica waits between two full syncs for falling behind.
const LONGEST_BACKOFF: Millis = 1000;

/// The link from one node of a shard to another. It is in use while the first is a master.
#[derive(Clone, Copy, Debug)]
pub(super) struct Feed {
    master: NodeId,
    replica: NodeId,
    offered: Option<(BacklogPosition, Millis)>,
    acked: Option<(BacklogPosition, Millis)>,
    /// When the replica last read the backlog.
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

/// What has become of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteStatus {
    /// This many replicas have acknowledged it so far.
    Acknowledged(usize),
    /// Its shard has a master that never got it.
    Lost,
    /// Its shard was drained and removed.
    Moved,
}

impl WriteStatus {
    pub fn replicas(self) -> Option<usize> {
        if let Self::Acknowledged(replicas) = self { Some(replicas) } else { None }
    }
}

/// The locked feeds.
pub(crate) struct Replication<'a, V> {
    pub(super) state: &'a ReplicationState<V>,
    pub(super) feeds: MutexGuard<'a, Vec<Feed>>,
}

impl<V: Send + Sync + 'static> Replication<'_, V> {
    /// Lays a link between any two nodes of a shard, and keeps a backlog only where there is one.
    pub fn rewire_feeds(&mut self, members: &mut Members<'_, V>) {
        let (old, now) = (std::mem::take(&mut *self.feeds), members.now);
        for member in members.list.clone() {
            let (master, mut siblings) = (member.id, members.nodes_of(member.shard));
            siblings.retain(|&node| node != master);
            let stores = siblings.iter().map(|&it| Arc::clone(&members.node(it).store)).collect();
            members
                .node(master)
                .set_siblings(stores, || self.state.recorder_for(members.node(master)));
            for replica in siblings {
                let kept =
                    old.binary_search_by_key(&(master, replica), Feed::ends).map(|at| old[at]);
                self.feeds.push(kept.unwrap_or(Feed::new(master, replica, now)));
            }
        }
        self.feeds.sort_unstable_by_key(Feed::ends);
        self.count_good_replicas(members);
    }

    /// Forgets what a node has offered and acknowledged, now that its data is gone.
    pub fn reset_feeds(&mut self, members: &mut Members<'_, V>, node: NodeId) {
        for feed in self.feeds.iter_mut().filter(|it| [it.master, it.replica].contains(&node)) {
            (feed.offered, feed.acked) = (None, None);
        }
        self.count_good_replicas(members);
    }

    /// Offers each replica what is new, and repeats an offer as a heartbeat or if it went unanswered.
    pub fn offer_logs(&mut self, members: &mut Members<'_, V>) {
        let (now, rules) = (members.now, members.settings.rules);
        // An idle replica must still acknowledge often enough to count as good.
        let max_lag = members.settings.min_replicas.map_or(Millis::MAX, |(_, max_lag)| max_lag);
        let heartbeat = (rules.node_timeout.min(max_lag) / 2).clamp(1, 1000);
        for at in 0..self.feeds.len() {
            let Feed { master, replica, offered, acked, .. } = self.feeds[at];
            if !members.node(master).can_feed() {
                continue;
            }
            let end = members.node(master).backlog.end();
            let is_acked = acked.is_some_and(|(acked, _)| acked == end);
            let period = if is_acked { heartbeat } else { rules.tick() };
            if offered.is_none_or(|(offered, at)| offered != end || now - at >= period) {
                self.feeds[at].offered = Some((end, now));
                members.send(master, replica, Packet::Offer(end));
            }
        }
    }

    pub fn accept_offer(
        &mut self,
        members: &mut Members<'_, V>,
        master: NodeId,
        replica: NodeId,
        offered: BacklogPosition,
    ) {
        let is_current = members.node(master).backlog.end().history == offered.history;
        let is_wanted =
            members.follows(replica, master) && !self.must_back_off(members, master, replica);
        if is_current && is_wanted && members.node(master).can_feed() {
            let reached = self.read_backlog(members, master, replica, offered.offset);
            members.send(replica, master, Packet::Ack(reached));
        }
    }

    pub fn accept_ack(
        &mut self,
        members: &mut Members<'_, V>,
        master: NodeId,
        replica: NodeId,
        position: BacklogPosition,
    ) {
        let now = members.now;
        if let Some(feed) = self.feed(master, replica) {
            let newest = feed.acked.map(|it| it.0).filter(|known| known.includes(position));
            feed.acked = Some((newest.unwrap_or(position), now));
        }
        members.node(master).ack_wakers.lock().drain(..).for_each(std::task::Waker::wake);
        self.count_good_replicas(members);
    }

    /// Brings every replica that a master can reach up to date, as if waiting out the bus.
    pub fn flush(&mut self, members: &mut Members<'_, V>, master: NodeId) {
        for at in 0..self.feeds_of(master).len() {
            let replica = self.feeds_of(master)[at].replica;
            if members.node(master).can_feed() && members.is_fed(replica, master) {
                let reached = self.read_backlog(
                    members,
                    master,
                    replica,
                    members.node(master).backlog.end().offset,
                );
                self.accept_ack(members, master, replica, reached);
            }
        }
    }

    /// How many replicas have acknowledged this much of a master's present history.
    pub fn replicas_at(&self, members: &Members<'_, V>, master: NodeId, offset: u64) -> usize {
        let wanted = BacklogPosition { offset, ..members.node(master).backlog.end() };
        let feeds = self.feeds_of(master).iter();
        feeds.filter(|feed| feed.acked.is_some_and(|(acked, _)| acked.includes(wanted))).count()
    }

    /// Redis's `min-replicas-to-write`.
    pub fn count_good_replicas(&self, members: &Members<'_, V>) {
        let Some((wanted, max_lag)) = members.settings.min_replicas else { return };
        for member in &members.list {
            let node = members.node(member.id);
            let is_good = |&(acked, at): &(BacklogPosition, Millis)| {
                acked.history == node.backlog.end().history && members.now - at <= max_lag
            };
            let feeds = self.feeds_of(member.id).iter();
            node.set_lacks_replicas(
                feeds.filter_map(|it| it.acked).filter(is_good).count() < wanted,
            );
        }
    }

    fn read_backlog(
        &mut self,
        members: &mut Members<'_, V>,
        master: NodeId,
        replica: NodeId,
        up_to: u64,
    ) -> BacklogPosition {
        let (source, copy) = (members.node(master), members.node(replica));
        let (before, now) = (copy.backlog.end(), members.now);
        let read_at = self.feed(master, replica).map(|it| std::mem::replace(&mut it.read_at, now));
        let was_cut_off = read_at.is_some_and(|at| now - at > members.settings.rules.node_timeout);
        let copier = self.state.copier();
        if !copy.continue_from(source, up_to, copier) {
            copy.copy_all_from(source, copier);
            members.record(replica, ClusterEventKind::FullSync);
            let was_outrun = copy.backlog.end().history == before.history;
            self.feed(master, replica).into_iter().for_each(|it| {
                it.outrun_at = was_outrun.then_some(now);
            });
        } else if was_cut_off || copy.backlog.end().history != before.history {
            members.record(replica, ClusterEventKind::PartialSync);
        }
        let reached = copy.backlog.end();
        members.tell(master, |gossip, now| gossip.replicated(now, source.backlog.end().offset));
        members.tell(replica, |gossip, now| gossip.replicated(now, reached.offset));

        let replicas = self.feeds_of(master).iter();
        source.backlog.trim(replicas.map(|feed| members.node(feed.replica).backlog.end()));
        reached
    }

    /// Writers that keep outrunning a replica must not keep the control plane copying for ever.
    fn must_back_off(&self, members: &Members<'_, V>, master: NodeId, replica: NodeId) -> bool {
        let backoff = members.settings.rules.node_timeout.min(LONGEST_BACKOFF);
        let feed = self.feeds_of(master).iter().find(|feed| feed.replica == replica);
        feed.and_then(|feed| feed.outrun_at).is_some_and(|at| members.now - at < backoff)
            && members.node(master).backlog.has_dropped(members.node(replica).backlog.end())
    }

    fn feeds_of(&self, master: NodeId) -> &[Feed] {
        let rest = &self.feeds[self.feeds.partition_point(|it| it.master < master)..];
        &rest[..rest.partition_point(|feed| feed.master == master)]
    }

    fn feed(&mut self, master: NodeId, replica: NodeId) -> Option<&mut Feed> {
        let at = self.feeds.binary_search_by_key(&(master, replica), Feed::ends).ok()?;
        Some(&mut self.feeds[at])
    }

    /// Gives a master's replicas the slots that it has just been handed, while it serves them.
    pub fn stage_on_replicas(
        &mut self,
        members: &mut Members<'_, V>,
        master: NodeId,
        slots: impl Iterator<Item = Slot>,
    ) {
        let node = members.node(master);
        let Some(recorder) = node.recorder.get().filter(|_| node.store.is_journaling()) else {
            return;
        };
        for slot in slots {
            let mut next = Some(0);
            while let Some(from) = next {
                next = node.store.read_slot(slot, |reader| {
                    let page = reader.including_expired().page(from, PAGE);
                    let put =
                        |it: &&Entry<V>| Effect::Put(it.with_value((recorder.copy)(it.value())));
                    node.record(slot, page.entries.iter().map(put));
                    page.next
                });
                if next.is_some() {
                    self.flush(members, master);
                }
            }
        }
        self.flush(members, master);
    }

    pub fn status_of(&self, members: &Members<'_, V>, write: Write) -> WriteStatus {
        let Ok(master) = members.master_of(write.shard) else { return WriteStatus::Moved };
        let backlog = &members.node(master).backlog;
        if backlog.has_passed(write.position) {
            WriteStatus::Acknowledged(self.replicas_at(members, master, write.position.offset))
        } else if members.ask(master, |gossip| gossip.has_data()) {
            WriteStatus::Lost
        } else {
            // The master is dead, and its successor may yet turn out to have the write.
            WriteStatus::Acknowledged(0)
        }
    }

    /// Whether some replica's next step is to copy all of its master's data.
    pub fn is_full_sync_due(&self, members: &Members<'_, V>) -> bool {
        self.feeds.iter().any(|&Feed { master, replica, .. }| {
            members.node(master).can_feed()
                && members.is_fed(replica, master)
                && !members.node(master).backlog.can_read(members.node(replica).backlog.end())
        })
    }
}
