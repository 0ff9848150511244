//! One node's belief about which shard owns each slot, and which node is each shard's master.
//!
//! Both are registers in which the higher epoch wins, so nodes agree once they have heard the same
//! claims, in whatever order. Slots belong to shards, not nodes: a failover changes one register.

use std::collections::BTreeMap;

use slotwise_core::Slot;

use super::Epoch;
use crate::{NodeId, ShardId, SlotSet, slots::SlotMap};

/// A shard's master, and that master's config epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MasterEpoch {
    pub master: NodeId,
    pub epoch: Epoch,
}

/// A slot's shard, and the epoch in which that shard last claimed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Owner {
    shard: ShardId,
    epoch: Epoch,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    owners: SlotMap<Option<Owner>>,
    masters: BTreeMap<ShardId, MasterEpoch>,
    /// The shards that own a slot, in order.
    serving: Vec<ShardId>,
}

impl Default for Layout {
    fn default() -> Self {
        Self { owners: SlotMap::new(None), masters: BTreeMap::new(), serving: Vec::new() }
    }
}

impl Layout {
    pub fn owner(&self, slot: Slot) -> Option<ShardId> {
        self.owners.get(slot).map(|owner| owner.shard)
    }

    pub fn slots_of(&self, shard: ShardId) -> SlotSet {
        self.owners.slots_where(|owner| owner.is_some_and(|owner| owner.shard == shard))
    }

    pub fn is_covered(&self) -> bool {
        self.owners.values().all(|owner| owner.is_some())
    }

    pub fn master_epoch(&self, shard: ShardId) -> Option<MasterEpoch> {
        self.masters.get(&shard).copied()
    }

    pub fn master(&self, shard: ShardId) -> Option<NodeId> {
        self.master_epoch(shard).map(|master_epoch| master_epoch.master)
    }

    /// Every shard that has a master or a slot, in order.
    pub fn shards(&self) -> Vec<ShardId> {
        let mut shards: Vec<_> = self.masters.keys().chain(&self.serving).copied().collect();
        shards.sort_unstable();
        shards.dedup();
        shards
    }

    /// A number that grows with every failover and move that this view hears of.
    pub(super) fn recency(&self) -> Epoch {
        self.masters.values().map(|master_epoch| master_epoch.epoch).sum()
    }

    /// The masters that own a slot, failed or not.
    pub fn voters(&self) -> impl Iterator<Item = (ShardId, NodeId)> {
        self.serving.iter().filter_map(|&shard| Some((shard, self.master(shard)?)))
    }

    pub(super) fn is_voter(&self, node: NodeId, shard: ShardId) -> bool {
        self.master(shard) == Some(node) && self.serving.binary_search(&shard).is_ok()
    }

    pub(super) fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    /// Whether the shard, or any of these slots, has been claimed in a later epoch.
    pub(super) fn has_outgrown(&self, shard: ShardId, slots: &SlotSet, epoch: Epoch) -> bool {
        self.master_epoch(shard).is_some_and(|master_epoch| master_epoch.epoch > epoch)
            || self.owners.values_in(slots).flatten().any(|owner| owner.epoch > epoch)
    }

    /// Accepts a master if its epoch is the shard's highest, and says whether it did.
    pub(super) fn set_master(&mut self, shard: ShardId, master_epoch: MasterEpoch) -> bool {
        let is_newer =
            self.master_epoch(shard).is_none_or(|known| known.epoch < master_epoch.epoch);
        if is_newer {
            self.masters.insert(shard, master_epoch);
        }
        is_newer
    }

    /// Gives a shard each slot that nobody has claimed since `epoch`, and says whether there was one.
    pub(super) fn claim(&mut self, shard: ShardId, slots: &SlotSet, epoch: Epoch) -> bool {
        let yields = |owner: Option<Owner>| owner.is_none_or(|owner| owner.epoch < epoch);
        let gains = self.owners.values_in(slots).any(yields);
        if gains {
            self.update(slots, |old| if yields(old) { Some(Owner { shard, epoch }) } else { old });
        }
        gains
    }

    pub(super) fn release(&mut self, slots: &SlotSet) {
        self.update(slots, |_| None);
    }

    /// Forgets a shard, if this node is its master.
    pub(super) fn clear_master(&mut self, shard: ShardId, node: NodeId) {
        if self.master(shard) == Some(node) {
            self.masters.remove(&shard);
            self.release(&self.slots_of(shard));
        }
    }

    fn update(&mut self, slots: &SlotSet, change: impl Fn(Option<Owner>) -> Option<Owner>) {
        self.owners.update(slots, change);
        self.serving.clear();
        self.serving.extend(self.owners.values().flatten().map(|owner| owner.shard));
        self.serving.sort_unstable();
        self.serving.dedup();
    }
}
