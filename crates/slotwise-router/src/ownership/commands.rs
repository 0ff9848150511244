//! Redis's SETSLOT, ADDSLOTS and DELSLOTS.

use slotwise_core::{Result, Slot};

use super::{OpenSlot, Ownership, mark};
use crate::{
    NodeId, ShardId, SlotMark, SlotSet, errors::refused, gossip::Gossip, membership::Members,
    replication::Replication,
};

/// The forms of Redis's `CLUSTER SETSLOT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetSlot {
    /// Accept keys of the slot from this master, and requests that are asking.
    Importing(NodeId),
    /// Answer ASK, naming this master, for keys that are not here.
    Migrating(NodeId),
    /// Make this master the owner. Keys that the old owner still has are dropped.
    Node(NodeId),
    /// Clear the mark of importing or migrating.
    Stable,
}

impl<V: Send + Sync + 'static> Ownership<'_, V> {
    /// Redis's SETSLOT, with its errors.
    pub fn set_slot(
        &mut self,
        members: &mut Members<'_, V>,
        replication: &mut Replication<'_, V>,
        node: NodeId,
        slot: Slot,
        change: SetSlot,
    ) -> Result<()> {
        let shard = expect_master(members, node, "Please use SETSLOT only with masters.")?;
        let is_owner = members.ask(node, |gossip| gossip.slots().contains(slot));
        match change {
            SetSlot::Stable => mark(members, replication, shard, slot, None),
            SetSlot::Migrating(_) if !is_owner => {
                return Err(refused(format!("I'm not the owner of hash slot {slot}")));
            }
            SetSlot::Importing(_) if is_owner => {
                return Err(refused(format!("I'm already the owner of hash slot {slot}")));
            }
            SetSlot::Migrating(target) => {
                let target = shard_led_by(members, node, target)?;
                mark(members, replication, shard, slot, Some(SlotMark::Migrating(target)));
            }
            SetSlot::Importing(source) => {
                let source = shard_led_by(members, node, source)?;
                mark(members, replication, shard, slot, Some(SlotMark::Importing(source)));
            }
            SetSlot::Node(owner) => {
                members.expect_known(node, owner)?;
                let to = shard_led_by(members, node, owner)?;
                let holds_keys = members.node(node).usage_of(slot).entries > 0;
                if is_owner && to != shard && holds_keys {
                    return Err(refused(format!(
                        "Can't assign hashslot {slot} to a different node while I still hold keys \
                         for this hash slot."
                    )));
                }
                // A bystander changes nothing: it hears from the new owner.
                let has_forgotten = members.ask(node, |it| it.layout().owner(slot).is_none());
                let needs_claim =
                    self.owner_of(members, slot).is_none_or(|real| has_forgotten && real == to);
                if is_owner != (to == shard) || needs_claim {
                    self.assign(members, &slot.into(), to)?;
                } else if !holds_keys {
                    mark(members, replication, shard, slot, None);
                }
            }
        }
        Ok(())
    }

    /// Redis's ADDSLOTS. Returns the slots that are left to move, as another shard has keys in them.
    pub fn add_slots(
        &mut self,
        members: &mut Members<'_, V>,
        node: NodeId,
        slots: &SlotSet,
    ) -> Result<Vec<OpenSlot>> {
        let shard = expect_master(members, node, "Please use ADDSLOTS only with masters.")?;
        let busy = members.ask(node, |it| slots.iter().find(|&s| it.layout().owner(s).is_some()));
        let on_a_server = || {
            self.remotes
                .holdings()
                .iter()
                .find_map(|(_, held)| held.intersection(slots).iter().next())
        };
        if let Some(slot) = busy.or_else(on_a_server) {
            return Err(refused(format!("Slot {slot} is already busy")));
        }
        let mut left = Vec::new();
        for (from, master) in members.masters() {
            let held = members.ask(master, |it| it.slots().intersection(slots));
            let occupied: SlotSet = members.node(master).occupied(held.iter()).collect();
            if !occupied.is_empty() {
                // The node has forgotten this owner, and serves nothing until it is reminded.
                self.assign(members, &occupied, from)?;
                left.extend(occupied.iter().map(|slot| OpenSlot { slot, from, to: shard }));
            }
        }
        self.assign(
            members,
            &slots.difference(&left.iter().map(|open| open.slot).collect()),
            shard,
        )?;
        Ok(left)
    }

    /// Redis's DELSLOTS. As there, the rest of the cluster is not told, and the keys stay.
    pub fn delete_slots(
        &mut self,
        members: &mut Members<'_, V>,
        node: NodeId,
        slots: &SlotSet,
    ) -> Result<()> {
        members.expect_running(node)?;
        let unowned =
            members.ask(node, |it| slots.iter().find(|&s| it.layout().owner(s).is_none()));
        if let Some(slot) = unowned {
            return Err(refused(format!("Slot {slot} is already unassigned")));
        }
        let is_master = members.ask(node, Gossip::is_master);
        let shard = members.shard_of(node)?;
        for node in if is_master { members.nodes_of(shard) } else { vec![node] } {
            members.tell(node, |gossip, now| gossip.release(now, slots));
        }
        Ok(())
    }
}

fn expect_master<V: Send + Sync + 'static>(
    members: &Members<'_, V>,
    node: NodeId,
    complaint: &str,
) -> Result<ShardId> {
    members.expect_running(node)?;
    let shard = members.shard_of(node)?;
    if members.master_of(shard)? == node { Ok(shard) } else { Err(refused(complaint)) }
}

fn shard_led_by<V: Send + Sync + 'static>(
    members: &Members<'_, V>,
    node: NodeId,
    other: NodeId,
) -> Result<ShardId> {
    let is_known = members.ask(node, |gossip| gossip.knows(other));
    let shard = members.shard_of(other).ok().filter(|_| is_known);
    let shard = shard.ok_or_else(|| refused(format!("I don't know about node {other}")))?;
    let is_master = members.master_of(shard)? == other;
    if is_master { Ok(shard) } else { Err(refused("Target node is not a master")) }
}
