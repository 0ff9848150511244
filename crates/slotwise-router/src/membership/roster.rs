//! The state of membership: the list of nodes, the bus between them, and the cluster's time.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use slotwise_core::{Result, Slot};

use crate::{
    ClusterEvent, ClusterEventKind, NodeId, ShardId,
    backlog::BacklogPosition,
    bus::{Bus, Envelope},
    errors::invalid,
    gossip::{Message, Millis},
    nodes_file::NodesFile,
};

/// How many events a cluster keeps until they are read.
const EVENTS_KEPT: usize = 10_000;

#[derive(Debug)]
pub(crate) enum Packet {
    Gossip(Message),
    /// The sender's process is dead: its link broke, or it refused a connection.
    Reset,
    /// A master tells its replica how far it may read the backlog.
    Offer(BacklogPosition),
    /// A replica tells its master how far it has come.
    Ack(BacklogPosition),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub id: NodeId,
    pub shard: ShardId,
}

/// Which nodes there are, and what passes between them.
#[derive(Debug)]
pub(crate) struct Roster {
    /// The cluster's own time.
    pub now: Millis,
    /// Every node, in the order in which they were added.
    pub list: Vec<Member>,
    pub next_shard: u32,
    pub bus: Bus<Packet>,
    /// The nodes that are in the middle of a transaction, and the gossip that waits for each.
    pub held_gossip: BTreeMap<NodeId, Vec<Envelope<Packet>>>,
    pub events: VecDeque<ClusterEvent>,
    pub rng: fastrand::Rng,
    /// Whether the cluster has a folder and has been restored from it, and what was last written there.
    pub is_saved: bool,
    pub saved: Option<NodesFile>,
    /// The slots that were half moved then.
    pub open_slots: BTreeSet<Slot>,
}

impl Roster {
    pub fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            now: 0,
            list: Vec::new(),
            next_shard: 0,
            bus: Bus::new(rng.u64(..)),
            held_gossip: BTreeMap::new(),
            events: VecDeque::new(),
            rng,
            is_saved: false,
            saved: None,
            open_slots: BTreeSet::new(),
        }
    }

    pub fn send(&mut self, from: NodeId, to: NodeId, packet: Packet) {
        self.bus.send(self.now, from, to, packet);
    }

    /// Loses what is on its way to or from a node.
    pub fn disconnect(&mut self, node: NodeId) {
        self.bus.disconnect(node);
        self.held_gossip.remove(&node);
        self.held_gossip.values_mut().for_each(|held| held.retain(|it| it.from != node));
    }

    pub fn record(&mut self, node: NodeId, kind: ClusterEventKind) {
        if self.events.len() == EVENTS_KEPT {
            self.events.pop_front();
        }
        self.events.push_back(ClusterEvent { at: Duration::from_millis(self.now), node, kind });
    }

    /// The nodes of a shard, whatever they believe themselves to be.
    pub fn nodes_of(&self, shard: ShardId) -> Vec<NodeId> {
        self.list.iter().filter(|member| member.shard == shard).map(|it| it.id).collect()
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        self.list.iter().map(|member| member.id).collect()
    }

    pub fn shards(&self) -> Vec<ShardId> {
        let mut shards: Vec<_> = self.list.iter().map(|member| member.shard).collect();
        shards.sort_unstable();
        shards.dedup();
        shards
    }

    pub fn shard_of(&self, node: NodeId) -> Result<ShardId> {
        let member = self.list.iter().find(|member| member.id == node);
        member.map(|it| it.shard).ok_or_else(|| invalid(format!("the cluster has no node {node}")))
    }

    /// Takes the number of a shard that is about to be added.
    pub fn new_shard_id(&mut self) -> ShardId {
        self.next_shard += 1;
        ShardId(self.next_shard - 1)
    }
}
