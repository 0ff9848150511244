//! One node's view of the cluster: CLUSTER INFO, NODES, SLOTS and SHARDS.

use std::{fmt, ops::RangeInclusive, time::Duration};

use slotwise_core::Slot;

use crate::{NodeId, ShardId, SlotSet};

/// The cluster as one node sees it at one moment. It prints as a table of shards and nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topology {
    /// The node whose view this is.
    pub viewer: NodeId,
    /// Whether that node serves keys, rather than answering CLUSTERDOWN.
    pub is_up: bool,
    /// The highest epoch that it has heard of.
    pub current_epoch: u64,
    /// Like CLUSTER SHARDS, in the order of their ids.
    pub shards: Vec<ShardInfo>,
    /// Like CLUSTER NODES, by shard, each master ahead of its replicas.
    pub nodes: Vec<NodeInfo>,
    /// The slots that the viewer's shard is migrating or importing.
    pub open_slots: Vec<(Slot, SlotMark)>,
}

/// A shard in a [`Topology`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShardInfo {
    /// Its id.
    pub id: ShardId,
    /// The slots it owns.
    pub slots: SlotSet,
    /// Its master, if the viewer knows one.
    pub master: Option<NodeId>,
    /// Its other nodes, failed or not.
    pub replicas: Vec<NodeId>,
}

/// A node in a [`Topology`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its id.
    pub id: NodeId,
    /// Its shard.
    pub shard: ShardId,
    /// Whether it is its shard's master.
    pub role: Role,
    /// The master of a replica.
    pub master: Option<NodeId>,
    /// What the viewer thinks of it.
    pub health: Health,
    /// False once its link has broken.
    pub is_connected: bool,
    /// Its config epoch, or its master's.
    pub config_epoch: u64,
    /// How far its stream of changes has come, in changes.
    pub offset: u64,
    /// How many changes a replica is behind its master.
    pub lag: u64,
    /// How long ago the viewer last heard from it.
    pub silent_for: Duration,
    /// How long it has owed the viewer an answer.
    pub awaited_for: Option<Duration>,
}

/// A node's part in its shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// It takes the shard's writes.
    Master,
    /// It keeps a copy of the master's data.
    Replica,
}

/// What one node thinks of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Health {
    /// It answers.
    Online,
    /// It has not answered within the node timeout: Redis's PFAIL.
    Suspected,
    /// A majority of masters agrees that it is gone: Redis's FAIL.
    Failed,
}

/// A shard's part in a key-by-key move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SlotMark {
    /// The slot's keys are leaving for this shard.
    Migrating(ShardId),
    /// The slot's keys are arriving from this shard.
    Importing(ShardId),
}

/// A run of slots with one owner, like an entry of CLUSTER SLOTS.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlotRange<'a> {
    /// The first and the last slot.
    pub slots: RangeInclusive<Slot>,
    /// Their owner.
    pub shard: &'a ShardInfo,
}

/// The figures of CLUSTER INFO. It prints as that command's `name:value` lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// Whether the viewer serves keys.
    pub is_up: bool,
    /// Slots that have an owner.
    pub slots_assigned: usize,
    /// Slots whose master is online.
    pub slots_ok: usize,
    /// Slots whose master is suspected.
    pub slots_suspected: usize,
    /// Slots whose master has failed.
    pub slots_failed: usize,
    /// Nodes that the viewer knows, itself included.
    pub known_nodes: usize,
    /// Shards that own a slot.
    pub size: usize,
    /// The highest epoch that the viewer has heard of.
    pub current_epoch: u64,
    /// The viewer's config epoch.
    pub my_epoch: u64,
}

impl Topology {
    /// The shard with this id.
    pub fn shard(&self, id: ShardId) -> Option<&ShardInfo> {
        self.shards.iter().find(|shard| shard.id == id)
    }

    /// The node with this id.
    pub fn node(&self, id: NodeId) -> Option<&NodeInfo> {
        self.nodes.iter().find(|node| node.id == id)
    }

    /// The shard that owns this slot.
    pub fn owner(&self, slot: Slot) -> Option<&ShardInfo> {
        self.shards.iter().find(|shard| shard.slots.contains(slot))
    }

    /// Like CLUSTER SLOTS: every run of slots with its owner, in order.
    pub fn slot_ranges(&self) -> Vec<SlotRange<'_>> {
        let mut ranges = Vec::new();
        for shard in &self.shards {
            ranges.extend(shard.slots.ranges().map(|slots| SlotRange { slots, shard }));
        }
        ranges.sort_by_key(|range| *range.slots.start());
        ranges
    }

    /// Like CLUSTER INFO.
    pub fn info(&self) -> ClusterInfo {
        let slots = |health: Health| {
            let master = |shard: &ShardInfo| self.node(shard.master?);
            let health_of = |shard| master(shard).map_or(Health::Online, |master| master.health);
            let shards = self.shards.iter().filter(|shard| health_of(shard) == health);
            shards.map(|shard| shard.slots.len()).sum()
        };
        ClusterInfo {
            is_up: self.is_up,
            slots_assigned: self.shards.iter().map(|shard| shard.slots.len()).sum(),
            slots_ok: slots(Health::Online),
            slots_suspected: slots(Health::Suspected),
            slots_failed: slots(Health::Failed),
            known_nodes: self.nodes.len(),
            size: self.shards.iter().filter(|shard| !shard.slots.is_empty()).count(),
            current_epoch: self.current_epoch,
            my_epoch: self.node(self.viewer).map_or(0, |node| node.config_epoch),
        }
    }

    /// Fills in the offsets, and works out the lags.
    pub(crate) fn update_offsets(&mut self, offset_of: impl Fn(NodeId) -> u64) {
        let mut master_offset = 0;
        for node in &mut self.nodes {
            node.offset = offset_of(node.id);
            if node.master.is_none() {
                master_offset = node.offset;
            }
            node.lag = master_offset.saturating_sub(node.offset);
        }
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_up { "up" } else { "down" };
        write!(f, "{state} in epoch {}, as {:.8} sees it", self.current_epoch, self.viewer)?;
        for shard in &self.shards {
            write!(f, "\n{shard}")?;
            for node in self.nodes.iter().filter(|node| node.shard == shard.id) {
                write!(f, "\n  {node}")?;
            }
        }
        self.open_slots.iter().try_for_each(|(slot, mark)| write!(f, "\nslot {slot} is {mark}"))
    }
}

impl fmt::Display for ShardInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.slots.len() {
            0 => write!(f, "{}: no slots", self.id),
            1 => write!(f, "{}: 1 slot ({})", self.id, self.slots),
            count => write!(f, "{}: {count} slots ({})", self.id, self.slots),
        }
    }
}

impl fmt::Display for NodeInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, role, health, config_epoch, offset, lag, .. } = self;
        write!(f, "{id:.8} {role:7} {health:9} epoch {config_epoch}, offset {offset}")?;
        if *role == Role::Replica { write!(f, ", lag {lag}") } else { Ok(()) }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Master => "master",
            Self::Replica => "replica",
        })
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Online => "online",
            Self::Suspected => "suspected",
            Self::Failed => "failed",
        })
    }
}

impl fmt::Display for SlotMark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Migrating(shard) => write!(f, "migrating to {shard}"),
            Self::Importing(shard) => write!(f, "importing from {shard}"),
        }
    }
}

impl fmt::Display for SlotRange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{} {}", self.slots.start(), self.slots.end(), self.shard.id)?;
        let mut nodes = self.shard.master.iter().chain(&self.shard.replicas);
        nodes.try_for_each(|node| write!(f, " {node:.8}"))
    }
}

impl fmt::Display for ClusterInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "cluster_state:{}", if self.is_up { "ok" } else { "fail" })?;
        writeln!(f, "cluster_slots_assigned:{}", self.slots_assigned)?;
        writeln!(f, "cluster_slots_ok:{}", self.slots_ok)?;
        writeln!(f, "cluster_slots_pfail:{}", self.slots_suspected)?;
        writeln!(f, "cluster_slots_fail:{}", self.slots_failed)?;
        writeln!(f, "cluster_known_nodes:{}", self.known_nodes)?;
        writeln!(f, "cluster_size:{}", self.size)?;
        writeln!(f, "cluster_current_epoch:{}", self.current_epoch)?;
        write!(f, "cluster_my_epoch:{}", self.my_epoch)
    }
}
