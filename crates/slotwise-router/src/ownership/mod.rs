//! Which shard owns which slot.

mod commands;
mod marks;
mod saving;

use std::{collections::BTreeSet, sync::atomic::Ordering::SeqCst};

pub use commands::SetSlot;
pub use marks::OpenSlot;
pub(crate) use marks::{expect_movable, expect_open, mark, open, open_slots};
use slotwise_core::{Result, Slot, raw::sync::MutexGuard};

use crate::{
    ShardId, SlotSet,
    gossip::Gossip,
    membership::Members,
    remote::{RemoteBackend, Remotes, Stopped},
};

/// What is known of ownership beyond the nodes' own views.
pub(crate) struct Ownership<'a, V> {
    pub remotes: &'a Remotes<V>,
    /// The shards that have been given no slot since they were drained. A drain passes them over.
    pub drained: MutexGuard<'a, BTreeSet<ShardId>>,
}

impl<V: Send + Sync + 'static> Ownership<'_, V> {
    /// Makes a shard the owner of slots, whose keys must be there already.
    ///
    /// Every node of the shards that gain and lose is told directly, so that no failover can bring
    /// in a master that has missed it. The others hear of it on the bus.
    pub fn assign(
        &mut self,
        members: &mut Members<'_, V>,
        slots: &SlotSet,
        to: ShardId,
    ) -> Result<()> {
        let master = members.master_of(to)?;
        let epoch = members.winning_epoch(master);
        self.drained.remove(&to);
        // The new owner must serve before anyone redirects to it.
        let mut nodes = vec![master];
        nodes.extend(members.list.iter().filter_map(|member| {
            let loses = |gossip: &Gossip| !gossip.slots().intersection(slots).is_empty();
            let is_party = member.shard == to || members.ask(member.id, loses);
            (is_party && member.id != master).then_some(member.id)
        }));
        for node in nodes {
            members.tell(node, |gossip, now| gossip.assign(now, slots, to, Some(master), epoch));
        }
        members.tell(master, |gossip, _| gossip.announce());
        Ok(())
    }

    /// Every shard with the slots that its master holds to be its own, and then the remote ones.
    pub fn holdings(&self, members: &Members<'_, V>) -> Vec<(ShardId, SlotSet)> {
        let slots = |master| members.ask(master, |gossip| gossip.slots().clone());
        let local = members.masters().into_iter().map(|(shard, master)| (shard, slots(master)));
        local.chain(self.remotes.holdings()).collect()
    }

    pub fn owner_of(&self, members: &Members<'_, V>, slot: Slot) -> Option<ShardId> {
        self.holdings(members).into_iter().find(|(_, slots)| slots.contains(slot)).map(|it| it.0)
    }

    /// Makes a server the owner of slots. Their old owner drops its keys.
    pub fn assign_to_server(
        &self,
        members: &mut Members<'_, V>,
        slots: &SlotSet,
        backend: &RemoteBackend<V>,
    ) -> Result<()> {
        self.save_move(members, slots, backend.id)?;
        // A server takes no part in gossip, so every node is told, and before it serves.
        let epoch = members.fresh_epoch();
        for node in members.nodes() {
            members.tell(node, |gossip, now| gossip.assign(now, slots, backend.id, None, epoch));
        }
        backend.gain(slots);
        Ok(())
    }

    /// Makes a shard the owner of slots that a server has.
    pub fn take_from_server(
        &mut self,
        members: &mut Members<'_, V>,
        slots: &SlotSet,
        backend: &RemoteBackend<V>,
        to: ShardId,
        stopped: &Stopped<'_>,
    ) -> Result<()> {
        Self::save_keys(members, members.master_of(to)?, slots)?;
        self.save_move(members, slots, to)?;
        self.remotes.generation.fetch_add(1, SeqCst);
        backend.lose(slots, stopped);
        self.assign(members, slots, to)
    }
}
