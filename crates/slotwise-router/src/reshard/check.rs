//! Finds what is wrong with a cluster, as `redis-cli --cluster check` does.

use std::fmt;

use super::remote_moves::remote_problems;
use crate::{
    Life, Move, NodeId, OpenSlot, ShardId, SlotSet, control::Control, gossip::Gossip, ownership,
};

/// What [`Cluster::check`](crate::Cluster::check) found. It prints one problem a line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckReport {
    /// Everything that is not as it should be.
    pub problems: Vec<Problem>,
}

impl CheckReport {
    /// Whether all nodes serve and agree, and each slot has one owner that holds all its keys.
    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty()
    }
}

/// One finding of a [`CheckReport`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// This node is dead or paused.
    NotRunning(NodeId),
    /// This node answers CLUSTERDOWN.
    Down(NodeId),
    /// This node has its own idea of the cluster's nodes, their roles or their slots.
    Disagrees(NodeId),
    /// This replica has yet to copy its master's data, so it could not replace it.
    NotSynced(NodeId),
    /// No shard owns these slots.
    Uncovered(SlotSet),
    /// More than one shard claims these slots.
    Contested(SlotSet),
    /// A key-by-key move has begun and not ended.
    Open(OpenSlot),
    /// A shard holds keys of slots that it neither owns nor imports.
    StrayKeys {
        /// The shard.
        shard: ShardId,
        /// The slots of those keys.
        slots: SlotSet,
    },
    /// A move to or from a server has failed. These slots are still served where they were.
    Unfinished(Move),
    /// A server may hold copies of keys whose slots it does not serve.
    Leftovers {
        /// The remote shard.
        shard: ShardId,
        /// How many keys.
        keys: usize,
    },
    /// Keys stayed on a server when their slots came back, because the codec cannot read them.
    /// It is reported until those slots go to that server again, or the shard is removed.
    Unreadable {
        /// The remote shard.
        shard: ShardId,
        /// How many keys.
        keys: usize,
    },
}

pub(crate) fn check<V: Send + Sync + 'static>(control: &Control<'_, V>) -> CheckReport {
    let (masters, holdings, nodes) =
        (control.members.masters(), control.holdings(), control.members.nodes());
    let agrees = |gossip: &Gossip| {
        let layout = gossip.layout();
        nodes.iter().all(|&node| gossip.knows(node))
            && masters.iter().all(|&(shard, master)| layout.master(shard) == Some(master))
            && holdings.iter().all(|(shard, slots)| layout.slots_of(*shard) == *slots)
    };
    let mut problems = Vec::new();
    for &node in &nodes {
        if control.members.node(node).life() != Life::Running {
            problems.push(Problem::NotRunning(node));
            continue;
        }
        problems.extend(
            control
                .members
                .ask(node, |it| !it.serving_status().is_up)
                .then_some(Problem::Down(node)),
        );
        problems.extend(
            control.members.ask(node, |it| !agrees(it)).then_some(Problem::Disagrees(node)),
        );
        let is_empty = control.members.ask(node, |it| !it.is_master() && !it.has_data());
        problems.extend(is_empty.then_some(Problem::NotSynced(node)));
    }

    let (mut covered, mut contested) = (SlotSet::default(), SlotSet::default());
    for (_, slots) in &holdings {
        contested = contested.union(&covered.intersection(slots));
        covered = covered.union(slots);
    }
    let unless_empty = |slots: SlotSet| Some(slots).filter(|slots| !slots.is_empty());
    problems.extend(unless_empty(SlotSet::all().difference(&covered)).map(Problem::Uncovered));
    problems.extend(unless_empty(contested).map(Problem::Contested));
    problems.extend(ownership::open_slots(&control.members).into_iter().map(Problem::Open));

    for (shard, master) in masters {
        let node = control.members.node(master);
        let foreign = {
            let view = node.view.lock();
            view.used.difference(&view.writable())
        };
        let strays = node.occupied(foreign.iter()).collect();
        problems.extend(unless_empty(strays).map(|slots| Problem::StrayKeys { shard, slots }));
    }
    problems.extend(remote_problems(control));
    CheckReport { problems }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.problems.iter().map(Problem::to_string).collect();
        f.write_str(&if lines.is_empty() { "healthy".into() } else { lines.join("\n") })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRunning(node) => write!(f, "node {node:.8} is not running"),
            Self::Down(node) => write!(f, "node {node:.8} answers CLUSTERDOWN"),
            Self::Disagrees(node) => write!(f, "node {node:.8} disagrees with the masters"),
            Self::NotSynced(node) => write!(f, "node {node:.8} has yet to copy its master's data"),
            Self::Uncovered(slots) => write!(f, "no shard owns slots {slots}"),
            Self::Contested(slots) => write!(f, "several shards claim slots {slots}"),
            Self::Open(OpenSlot { slot, from, to }) => {
                write!(f, "slot {slot} is on its way from {from} to {to}")
            }
            Self::Unfinished(step) => write!(f, "a move is unfinished: {step}"),
            Self::Leftovers { shard, keys } => write!(f, "a move has left {keys} keys on {shard}"),
            Self::Unreadable { shard, keys } => {
                write!(f, "{keys} keys stayed on {shard}, because the codec cannot read them")
            }
            Self::StrayKeys { shard, slots } => {
                write!(f, "{shard} holds keys of slots that it does not own: {slots}")
            }
        }
    }
}
