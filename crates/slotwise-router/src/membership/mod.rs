//! Which nodes there are, what each believes, and who is master.

mod commands;
mod logging;
mod roster;

use std::ops::{Deref, DerefMut};

pub(crate) use roster::{Member, Packet, Roster};
use slotwise_core::{
    Result,
    raw::{StoreConfig, sync::MutexGuard},
};
use std::sync::atomic::Ordering::SeqCst;

use crate::{
    ClusterEventKind, NodeId, ShardId, Topology,
    errors::{invalid, unavailable},
    gossip::{Epoch, Gossip, Millis, Output},
    node::{DeferredDrops, Life, LocalNode, NodeTable, View},
    settings::Settings,
};

/// The locked [`Roster`], with the nodes that it names. Like `redis-cli --cluster`, it reaches a
/// node whatever the bus does.
pub(crate) struct Members<'a, V> {
    pub config: &'a StoreConfig<V>,
    pub table: &'a NodeTable<V>,
    pub settings: &'a Settings,
    pub roster: MutexGuard<'a, Roster>,
    /// Declared last, so that it is dropped once the lock is released.
    pub deferred: DeferredDrops,
}

impl<V> Deref for Members<'_, V> {
    type Target = Roster;

    fn deref(&self) -> &Roster {
        &self.roster
    }
}

impl<V> DerefMut for Members<'_, V> {
    fn deref_mut(&mut self) -> &mut Roster {
        &mut self.roster
    }
}

impl<'a, V: Send + Sync + 'static> Members<'a, V> {
    pub fn node(&self, node: NodeId) -> &'a LocalNode<V> {
        self.table.get(node)
    }

    /// Lets a node's gossip act, makes the node serve accordingly, and sends what it has to say.
    pub fn tell<R>(&mut self, node: NodeId, act: impl FnOnce(&mut Gossip, Millis) -> R) -> R {
        let mut view = self.node(node).view.lock();
        let result = act(&mut view.gossip, self.now);
        self.follow_up(node, &mut view);
        result
    }

    fn follow_up(&mut self, node: NodeId, view: &mut View) {
        self.settle_logging(node, view);
        self.node(node).apply_view(view, &mut self.roster.rng, &mut self.deferred);
        let dropped = std::mem::take(&mut view.dropped).into_iter();
        self.rewrite_in_log(dropped.filter_map(|it| Some((view.gossip.layout().owner(it)?, it))));
        for output in Vec::from_iter(view.gossip.take_output()) {
            match output {
                Output::Send(to, message) => self.send(node, to, Packet::Gossip(message)),
                Output::Event(kind) => {
                    self.note_new_master(node, view, kind);
                    self.record(node, kind);
                }
            }
        }
    }

    pub fn ask<R>(&self, node: NodeId, question: impl FnOnce(&Gossip) -> R) -> R {
        question(&self.node(node).view.lock().gossip)
    }

    /// The node with the newest claim to be a shard's master, running or not.
    pub fn master_of(&self, shard: ShardId) -> Result<NodeId> {
        let masters = self.nodes_of(shard).into_iter().map(|it| self.ask(it, Gossip::master_epoch));
        let newest = masters
            .max_by_key(|master_epoch| master_epoch.epoch)
            .map(|master_epoch| master_epoch.master);
        newest.ok_or_else(|| invalid(format!("the cluster has no {shard}")))
    }

    /// The master of every shard, in the order of the shards.
    pub fn masters(&self) -> Vec<(ShardId, NodeId)> {
        let shards = self.shards().into_iter();
        shards.filter_map(|shard| Some((shard, self.master_of(shard).ok()?))).collect()
    }

    /// A node's view, with the offsets that gossip would bring it only later.
    pub fn topology_of(&self, node: NodeId) -> Topology {
        let view = self.node(node).view.lock();
        let mut topology = view.gossip.topology(self.now);
        topology.open_slots.extend(view.marks.iter().map(|(&slot, &mark)| (slot, mark)));
        topology.update_offsets(|node| self.node(node).backlog.end().offset);
        topology
    }

    pub fn expect_running(&self, node: NodeId) -> Result<()> {
        self.shard_of(node)?;
        match self.node(node).life() {
            Life::Running => Ok(()),
            Life::Paused => Err(unavailable(format!("node {node:.8} is paused: resume it first"))),
            Life::Killed => Err(unavailable(format!("node {node:.8} is dead: restart it first"))),
        }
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
        let mut replicas = self.nodes_of(shard).into_iter().filter(|&node| node != master);
        match replicas.find(|&it| !self.is_fed(it, master) && self.ask(it, Gossip::has_data)) {
            None => Ok(master),
            Some(replica) => Err(unavailable(format!(
                "the master of {shard} cannot reach node {replica:.8}, which could replace it \
                 without knowing of the move: bring that node back, or remove it"
            ))),
        }
    }

    pub fn follows(&self, replica: NodeId, master: NodeId) -> bool {
        self.ask(replica, Gossip::master_epoch).master == master
    }

    pub fn is_fed(&self, replica: NodeId, master: NodeId) -> bool {
        self.node(replica).life() == Life::Running
            && self.bus.connects(master, replica)
            && self.follows(replica, master)
    }

    pub fn set_life(&mut self, node: NodeId, life: Life) {
        let mut view = self.node(node).view.lock();
        view.life = life;
        view.gossip.set_running(life == Life::Running);
        self.follow_up(node, &mut view);
    }

    /// Drops a node's data and its backlog.
    pub fn wipe(&mut self, node: NodeId) {
        self.node(node).wipe(&mut self.deferred);
        self.end_history(node);
    }

    /// Drops a node's backlog, so that its replicas must copy it afresh.
    pub fn end_history(&mut self, node: NodeId) {
        self.node(node).end_history(&mut self.roster.rng, &mut self.deferred);
    }

    /// An epoch that no node has used or will use.
    ///
    /// Redis lets a node guess one without a vote, and resolves collisions afterwards. Here all
    /// nodes are at hand, so a move or a takeover never shares its epoch with an election.
    pub fn fresh_epoch(&mut self) -> Epoch {
        let epoch = self.highest_epoch() + 1;
        for member in &self.list {
            self.node(member.id).view.lock().gossip.raise_epoch(epoch);
        }
        epoch
    }

    /// An epoch in which a master's claim beats every other: its own, if that is the highest.
    pub fn winning_epoch(&mut self, master: NodeId) -> Epoch {
        let own = self.ask(master, Gossip::master_epoch).epoch;
        if own == self.highest_epoch() { own } else { self.fresh_epoch() }
    }

    fn highest_epoch(&self) -> Epoch {
        let epochs = self.list.iter().map(|it| self.ask(it.id, Gossip::current_epoch));
        epochs.max().unwrap_or(0)
    }

    /// Tells the masters that an election has replaced, which may not hear of it for long.
    fn note_new_master(&self, node: NodeId, view: &mut View, event: ClusterEventKind) {
        let (ClusterEventKind::Promoted { epoch } | ClusterEventKind::EpochCollision { epoch }) =
            event
        else {
            return;
        };
        self.node(node).replaced_in.store(0, SeqCst);
        for sibling in self.nodes_of(self.node(node).shard()).into_iter().filter(|&it| it != node) {
            // While this election ran, the old master may have voted in a later one.
            view.gossip.abstain_through(self.ask(sibling, Gossip::last_vote_epoch));
            let theirs = self.ask(sibling, |it| it.is_master().then(|| it.master_epoch().epoch));
            if theirs.is_some_and(|theirs| theirs > epoch) {
                // Its votes came so late that it is replaced already.
                view.gossip.abstain();
            } else if theirs.is_some_and(|theirs| theirs < epoch) {
                let node = self.node(sibling);
                node.view.lock().gossip.abstain();
                node.replaced_in.store(node.backlog.end().history, SeqCst);
            }
        }
    }
}
