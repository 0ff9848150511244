//! Redis Cluster's gossip, failure detection and elections, as a pure state machine.
//!
//! Time and messages go in through [`Gossip::tick`] and [`Gossip::receive`]. Messages and events
//! come out of [`Gossip::take_output`], and [`Gossip::serving_status`] says what the node may now serve.
//! It reads no clock, takes no lock and touches no data.

mod election;
mod failure;
mod heartbeat;
mod layout;
mod manual;
mod membership;
mod message;
mod peers;
#[cfg(test)]
mod tests;
mod view;

use election::Election;
pub(crate) use layout::{Layout, MasterEpoch};
pub use manual::Failover;
use manual::{ManualFailover, WritePause};
pub(crate) use message::Message;
use message::{Body, Header};
use peers::Peers;

use crate::{ClusterEventKind, NodeId, ShardId, SlotSet};

/// A time or a duration on the cluster's own clock.
pub(crate) type Millis = u64;
pub(crate) type Epoch = u64;

/// The settings that all nodes of a cluster share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub node_timeout: Millis,
    pub require_full_coverage: bool,
    /// Redis's `cluster-replica-validity-factor`. Zero lets a replica of any age stand.
    pub replica_validity_factor: u32,
}

impl Rules {
    /// How often [`Gossip::tick`] is due.
    pub fn tick(&self) -> Millis {
        (self.node_timeout / 10).clamp(1, 100)
    }
}

#[derive(Debug)]
pub(crate) enum Output {
    Send(NodeId, Message),
    Event(ClusterEventKind),
}

/// What a node may do, by its own view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ServingStatus {
    /// The master of its shard, which may be itself.
    pub master: NodeId,
    pub is_up: bool,
    /// A replica is taking over. Stop writes, then call [`Gossip::writes_stopped`].
    pub writes_paused: bool,
}

#[derive(Debug)]
pub(crate) struct Gossip {
    // What Redis keeps in nodes.conf, and so survives a restart.
    me: NodeId,
    shard: ShardId,
    rules: Rules,
    current_epoch: Epoch,
    last_vote: Option<(Epoch, NodeId)>,
    /// A master epoch in which this node must not vote, since its successor votes for the shard.
    abstains_in: Option<MasterEpoch>,
    layout: Layout,
    peers: Peers,

    /// The layout's master and slots for this node's shard.
    master_epoch: MasterEpoch,
    slots: SlotSet,
    /// Forgotten nodes, and until when rumours of them are ignored.
    bans: Vec<(NodeId, Millis)>,
    /// A node that is dead or paused can be told things, but neither concludes nor sends any.
    is_running: bool,
    /// False from a start until the first full sync.
    has_data: bool,
    /// Whether its offset counts in the history of its present master.
    is_synced: bool,
    offset: u64,
    fed_at: Millis,
    is_up: bool,
    down_until: Millis,
    next_random_ping: Millis,
    election: Option<Election>,
    manual: Option<ManualFailover>,
    pause: Option<WritePause>,
    /// Something has changed that [`Self::review`] must look at.
    needs_review: bool,
    rng: fastrand::Rng,
    output: Vec<Output>,
}

impl Gossip {
    /// A node that knows no other. It is a master if `master_epoch` names it.
    pub fn new(
        me: NodeId,
        shard: ShardId,
        master_epoch: MasterEpoch,
        rules: Rules,
        seed: u64,
    ) -> Self {
        let mut layout = Layout::default();
        layout.set_master(shard, master_epoch);
        Self {
            me,
            shard,
            rules,
            current_epoch: master_epoch.epoch,
            last_vote: None,
            abstains_in: None,
            layout,
            peers: Peers::default(),
            master_epoch,
            slots: SlotSet::default(),
            bans: Vec::new(),
            is_running: true,
            has_data: master_epoch.master == me,
            is_synced: false,
            offset: 0,
            fed_at: 0,
            is_up: false,
            down_until: 0,
            next_random_ping: 0,
            election: None,
            manual: None,
            pause: None,
            needs_review: true,
            rng: fastrand::Rng::with_seed(seed),
            output: Vec::new(),
        }
    }

    pub fn tick(&mut self, now: Millis) {
        self.bans.retain(|&(_, until)| now < until);
        self.send_pings(now);
        self.suspect_the_silent(now);
        self.pursue_manual_failover(now);
        self.repeat_vote_requests(now);
        self.review(now);
    }

    pub fn receive(&mut self, now: Millis, Message { header, body }: Message) {
        let sender = header.sender;
        if matches!(body, Body::Meet(_)) {
            self.introduce(now, sender, header.shard);
        }
        let is_known = self.hear(now, &header);
        if matches!(body, Body::Meet(_) | Body::Ping(_)) {
            self.send_pong(sender);
        }
        if !is_known {
            return;
        }
        match body {
            Body::Meet(rumours) | Body::Ping(rumours) | Body::Pong(rumours) => {
                self.hear_rumours(now, &header, &rumours);
            }
            Body::Fail(node) => self.mark_failed(now, node),
            Body::Update(shard, master_epoch) => self.set_master(now, shard, master_epoch),
            Body::RequestVote { epoch, manual } => self.consider_vote(now, &header, epoch, manual),
            Body::Vote { epoch } => self.count_vote(now, &header, epoch),
            Body::PauseWrites { attempt } => self.pause_writes(now, &header, attempt),
            Body::WritesPaused { attempt, offset } => self.aim_for(attempt, offset),
        }
        if self.needs_review {
            self.review(now);
        }
    }

    /// Tells the node how far its backlog has come. A replica calls it whenever its master feeds it.
    pub fn replicated(&mut self, now: Millis, offset: u64) {
        (self.offset, self.fed_at) = (offset, now);
        if !self.is_master() {
            (self.has_data, self.is_synced) = (true, true);
        }
        if self.manual.is_some() {
            self.review(now);
        }
    }

    pub fn take_output(&mut self) -> impl Iterator<Item = Output> {
        self.output.drain(..)
    }

    pub fn serving_status(&self) -> ServingStatus {
        let writes_paused = self.pause.is_some();
        ServingStatus { master: self.master_epoch.master, is_up: self.is_up, writes_paused }
    }

    pub fn set_running(&mut self, is_running: bool) {
        self.is_running = is_running;
    }

    pub fn id(&self) -> NodeId {
        self.me
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn shard(&self) -> ShardId {
        self.shard
    }

    pub fn master_epoch(&self) -> MasterEpoch {
        self.master_epoch
    }

    /// The slots of this node's shard.
    pub fn slots(&self) -> &SlotSet {
        &self.slots
    }

    pub fn current_epoch(&self) -> Epoch {
        self.current_epoch
    }

    pub fn is_master(&self) -> bool {
        self.master_epoch.master == self.me
    }

    pub fn has_data(&self) -> bool {
        self.has_data
    }

    /// Draws the conclusions from what is now known.
    fn review(&mut self, now: Millis) {
        if !self.is_running {
            return;
        }
        self.resume_if_no_replica_has_data();
        self.stand_if_due(now);
        self.update_state(now);
        self.needs_review = false;
    }

    fn send(&mut self, to: NodeId, body: Body) {
        if !self.is_running {
            return;
        }
        let header = Header {
            sender: self.me,
            shard: self.shard,
            master_epoch: self.master_epoch,
            slots: self.slots.clone(),
            current_epoch: self.current_epoch,
            offset: self.offset,
            has_data: self.has_data,
        };
        self.output.push(Output::Send(to, Message { header, body }));
    }

    fn broadcast(&mut self, body: &Body) {
        for at in 0..self.peers.len() {
            self.send(self.peers[at].id, body.clone());
        }
    }

    fn report(&mut self, event: ClusterEventKind) {
        self.output.push(Output::Event(event));
    }
}
