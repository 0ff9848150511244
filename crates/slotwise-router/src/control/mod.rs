//! The control plane: it runs the nodes' gossip and replication, and carries out what an operator
//! asks. One lock makes each of its steps atomic. Requests for keys never take that lock.
//!
//! Locks are taken in this order: the census, the control plane, a node's view, a slot, a node's log.

mod driver;
mod faults;
mod membership;
mod ownership;
mod reentry;
mod tick;

use std::{
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

pub(crate) use driver::Driver;
pub(crate) use reentry::Inside;
use slotwise_core::{Error, ErrorKind, Result, raw::sync::MutexGuard};

use crate::{
    ClusterEvent, ClusterEventKind, NodeId, ShardId, Topology,
    bus::Bus,
    gossip::{Gossip, Message, Millis, Output},
    node::{DeferredDrops, Life, LocalNode, View},
    replication::{Feed, Position},
    shared::Shared,
};

/// How many events a cluster keeps until they are read.
const EVENTS_KEPT: usize = 10_000;

#[derive(Debug)]
pub(crate) enum Packet {
    Gossip(Message),
    /// The sender's process is dead: its link broke, or it refused a connection.
    Reset,
    /// A master tells its replica how far it may read the log.
    Offer(Position),
    /// A replica tells its master how far it has come.
    Ack(Position),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub id: NodeId,
    pub shard: ShardId,
}

#[derive(Debug)]
pub(crate) struct State {
    /// The cluster's own time, and the reading of the clock that it stands for.
    pub now: Millis,
    clock_reading: std::time::SystemTime,
    next_tick: Millis,
    /// Every node, in the order in which they were added.
    pub members: Vec<Member>,
    next_shard: u32,
    /// The shards that have been given no slot since they were drained. A drain passes them over.
    pub drained: BTreeSet<ShardId>,
    pub bus: Bus<Packet>,
    pub feeds: Vec<Feed>,
    pub events: VecDeque<ClusterEvent>,
    pub rng: fastrand::Rng,
}

impl State {
    pub fn new(seed: u64, clock_reading: std::time::SystemTime) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        Self {
            now: 0,
            clock_reading,
            next_tick: 0,
            members: Vec::new(),
            next_shard: 0,
            drained: BTreeSet::new(),
            bus: Bus::new(rng.u64(..)),
            feeds: Vec::new(),
            events: VecDeque::new(),
            rng,
        }
    }

    pub fn send(&mut self, from: NodeId, to: NodeId, packet: Packet) {
        self.bus.send(self.now, from, to, packet);
    }

    pub fn record(&mut self, node: NodeId, kind: ClusterEventKind) {
        if self.events.len() == EVENTS_KEPT {
            self.events.pop_front();
        }
        self.events.push_back(ClusterEvent { at: Duration::from_millis(self.now), node, kind });
    }

    /// The nodes of a shard, whatever they believe themselves to be.
    pub fn nodes_of(&self, shard: ShardId) -> Vec<NodeId> {
        self.members.iter().filter(|member| member.shard == shard).map(|it| it.id).collect()
    }

    pub fn nodes(&self) -> Vec<NodeId> {
        self.members.iter().map(|member| member.id).collect()
    }

    pub fn shards(&self) -> Vec<ShardId> {
        let mut shards: Vec<_> = self.members.iter().map(|member| member.shard).collect();
        shards.sort_unstable();
        shards.dedup();
        shards
    }

    pub fn shard_of(&self, node: NodeId) -> Result<ShardId> {
        let member = self.members.iter().find(|member| member.id == node);
        member.map(|it| it.shard).ok_or_else(|| invalid(format!("the cluster has no node {node}")))
    }

    /// Takes the number of a shard that is about to be added.
    pub fn new_shard_id(&mut self) -> ShardId {
        self.next_shard += 1;
        ShardId(self.next_shard - 1)
    }
}

/// The locked control plane. Like `redis-cli --cluster`, it reaches nodes whatever the bus does.
pub(crate) struct Control<'a, V> {
    pub shared: &'a Shared<V>,
    pub state: MutexGuard<'a, State>,
    pub _inside: Inside,
    /// Declared last, so that it is dealt with once the lock is released.
    pub deferred: DeferredDrops,
}

impl<'a, V: Send + Sync + 'static> Control<'a, V> {
    pub fn node(&self, node: NodeId) -> &'a LocalNode<V> {
        self.shared.nodes.get(node)
    }

    /// Lets a node's gossip act, makes the node serve accordingly, and sends what it has to say.
    pub fn tell<R>(&mut self, node: NodeId, act: impl FnOnce(&mut Gossip, Millis) -> R) -> R {
        let mut view = self.node(node).view.lock();
        let result = act(&mut view.gossip, self.state.now);
        self.follow_up(node, &mut view);
        result
    }

    fn follow_up(&mut self, node: NodeId, view: &mut View) {
        self.node(node).apply_view(view, &mut self.state.rng, &mut self.deferred);
        for output in view.gossip.take_output() {
            match output {
                Output::Send(to, message) => self.state.send(node, to, Packet::Gossip(message)),
                Output::Event(kind) => {
                    self.note_new_master(node, kind);
                    self.state.record(node, kind);
                }
            }
        }
    }

    pub fn ask<R>(&self, node: NodeId, question: impl FnOnce(&Gossip) -> R) -> R {
        question(&self.node(node).view.lock().gossip)
    }

    /// The node with the newest claim to be a shard's master, running or not.
    pub fn master_of(&self, shard: ShardId) -> Result<NodeId> {
        let masters =
            self.state.nodes_of(shard).into_iter().map(|it| self.ask(it, Gossip::master_epoch));
        let newest = masters
            .max_by_key(|master_epoch| master_epoch.epoch)
            .map(|master_epoch| master_epoch.master);
        newest.ok_or_else(|| invalid(format!("the cluster has no {shard}")))
    }

    /// The master of every shard, in the order of the shards.
    pub fn masters(&self) -> Vec<(ShardId, NodeId)> {
        let shards = self.state.shards().into_iter();
        shards.filter_map(|shard| Some((shard, self.master_of(shard).ok()?))).collect()
    }

    /// A node's view, with the offsets that gossip would bring it only later.
    pub fn topology_of(&self, node: NodeId) -> Topology {
        let view = self.node(node).view.lock();
        let mut topology = view.gossip.topology(self.state.now);
        topology.open_slots.extend(view.marks.iter().map(|(&slot, &mark)| (slot, mark)));
        topology.update_offsets(|node| self.node(node).log.end().offset);
        topology
    }

    pub fn expect_running(&self, node: NodeId) -> Result<()> {
        self.state.shard_of(node)?;
        match self.node(node).life() {
            Life::Running => Ok(()),
            Life::Paused => Err(unavailable(format!("node {node:.8} is paused: resume it first"))),
            Life::Killed => Err(unavailable(format!("node {node:.8} is dead: restart it first"))),
        }
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub(crate) fn refused(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Topology, message)
}

pub(crate) fn unavailable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unreachable, message)
}
