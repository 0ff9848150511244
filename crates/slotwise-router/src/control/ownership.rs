//! Who owns which slot: epochs, assignments, marks and Redis's SETSLOT.

use slotwise_core::{Result, Slot};

use super::{Control, refused};
use crate::{
    NodeId, OpenSlot, SetSlot, ShardId, SlotMark, SlotSet,
    gossip::{Epoch, Gossip},
};

impl<V: Send + Sync + 'static> Control<'_, V> {
    /// An epoch that no node has used or will use.
    ///
    /// Redis lets a node guess one without a vote, and resolves collisions afterwards. Here all
    /// nodes are at hand, so a move or a takeover never shares its epoch with an election.
    pub fn fresh_epoch(&mut self) -> Epoch {
        let epoch = self.highest_epoch() + 1;
        for member in &self.state.members {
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
        let epochs = self.state.members.iter().map(|it| self.ask(it.id, Gossip::current_epoch));
        epochs.max().unwrap_or(0)
    }

    /// Makes a shard the owner of slots, whose keys must be there already.
    ///
    /// Every node of the shards that gain and lose is told directly, so that no failover can bring
    /// in a master that has missed it. The others hear of it on the bus.
    pub fn assign(&mut self, slots: &SlotSet, to: ShardId) -> Result<()> {
        let master = self.master_of(to)?;
        let epoch = self.winning_epoch(master);
        self.state.drained.remove(&to);
        // The new owner must serve before anyone redirects to it.
        let mut nodes = vec![master];
        nodes.extend(self.state.members.iter().filter_map(|member| {
            let loses = |gossip: &Gossip| !gossip.slots().intersection(slots).is_empty();
            let is_party = member.shard == to || self.ask(member.id, loses);
            (is_party && member.id != master).then_some(member.id)
        }));
        for node in nodes {
            self.tell(node, |gossip, now| gossip.assign(now, slots, to, Some(master), epoch));
        }
        self.tell(master, |gossip, _| gossip.announce());
        Ok(())
    }

    /// Every shard with the slots that its master holds to be its own, and then the remote ones.
    pub fn holdings(&self) -> Vec<(ShardId, SlotSet)> {
        let slots = |master| self.ask(master, |gossip| gossip.slots().clone());
        let local = self.masters().into_iter().map(|(shard, master)| (shard, slots(master)));
        local.chain(self.shared.remotes.holdings()).collect()
    }

    pub fn owner_of(&self, slot: Slot) -> Option<ShardId> {
        self.holdings().into_iter().find(|(_, slots)| slots.contains(slot)).map(|it| it.0)
    }

    /// Sets or clears a slot's mark on every node of a shard, so that it survives a failover.
    pub fn mark(&mut self, shard: ShardId, slot: Slot, mark: Option<SlotMark>) {
        for node in self.state.nodes_of(shard) {
            let server = self.node(node);
            server.set_mark(&mut server.view.lock(), slot, mark);
        }
        // From here on, the shard's log holds no key of the slot that a replica has yet to get.
        if let (Some(SlotMark::Migrating(_)), Ok(master)) = (mark, self.master_of(shard)) {
            self.flush(master);
        }
    }

    /// The key-by-key moves that either side has begun, in the order of their slots.
    pub fn open_slots(&self) -> Vec<OpenSlot> {
        let mut open = Vec::new();
        for (shard, master) in self.masters() {
            open.extend(self.node(master).view.lock().marks.iter().map(
                |(&slot, mark)| match *mark {
                    SlotMark::Migrating(to) => OpenSlot { slot, from: shard, to },
                    SlotMark::Importing(from) => OpenSlot { slot, from, to: shard },
                },
            ));
        }
        open.sort_by_key(|open| (open.slot, open.from, open.to));
        open.dedup();
        open
    }

    /// Redis's SETSLOT, with its errors.
    pub fn set_slot(&mut self, node: NodeId, slot: Slot, change: SetSlot) -> Result<()> {
        let shard = self.expect_master(node, "Please use SETSLOT only with masters.")?;
        let is_owner = self.ask(node, |gossip| gossip.slots().contains(slot));
        match change {
            SetSlot::Stable => self.mark(shard, slot, None),
            SetSlot::Migrating(_) if !is_owner => {
                return Err(refused(format!("I'm not the owner of hash slot {slot}")));
            }
            SetSlot::Importing(_) if is_owner => {
                return Err(refused(format!("I'm already the owner of hash slot {slot}")));
            }
            SetSlot::Migrating(target) => {
                let target = self.shard_led_by(node, target)?;
                self.mark(shard, slot, Some(SlotMark::Migrating(target)));
            }
            SetSlot::Importing(source) => {
                let source = self.shard_led_by(node, source)?;
                self.mark(shard, slot, Some(SlotMark::Importing(source)));
            }
            SetSlot::Node(owner) => {
                self.expect_known(node, owner)?;
                let to = self.shard_led_by(node, owner)?;
                let holds_keys = self.node(node).usage_of(slot).entries > 0;
                if is_owner && to != shard && holds_keys {
                    return Err(refused(format!(
                        "Can't assign hashslot {slot} to a different node while I still hold keys \
                         for this hash slot."
                    )));
                }
                // A bystander changes nothing: it hears from the new owner.
                let has_forgotten = self.ask(node, |it| it.layout().owner(slot).is_none());
                let needs_claim =
                    self.owner_of(slot).is_none_or(|real| has_forgotten && real == to);
                if is_owner != (to == shard) || needs_claim {
                    self.assign(&slot.into(), to)?;
                } else if !holds_keys {
                    self.mark(shard, slot, None);
                }
            }
        }
        Ok(())
    }

    /// Redis's ADDSLOTS. Returns the slots that are left to move, as another shard has keys in them.
    pub fn add_slots(&mut self, node: NodeId, slots: &SlotSet) -> Result<Vec<OpenSlot>> {
        let shard = self.expect_master(node, "Please use ADDSLOTS only with masters.")?;
        let busy = self.ask(node, |it| slots.iter().find(|&s| it.layout().owner(s).is_some()));
        if let Some(slot) = busy {
            return Err(refused(format!("Slot {slot} is already busy")));
        }
        let mut left = Vec::new();
        for (from, held) in self.holdings() {
            let holder = self.node(self.master_of(from)?);
            let occupied: SlotSet = holder.occupied(held.intersection(slots).iter()).collect();
            if !occupied.is_empty() {
                // The node has forgotten this owner, and serves nothing until it is reminded.
                self.assign(&occupied, from)?;
                left.extend(occupied.iter().map(|slot| OpenSlot { slot, from, to: shard }));
            }
        }
        self.assign(&slots.difference(&left.iter().map(|open| open.slot).collect()), shard)?;
        Ok(left)
    }

    /// Redis's DELSLOTS. As there, the rest of the cluster is not told, and the keys stay.
    pub fn delete_slots(&mut self, node: NodeId, slots: &SlotSet) -> Result<()> {
        self.expect_running(node)?;
        let unowned = self.ask(node, |it| slots.iter().find(|&s| it.layout().owner(s).is_none()));
        if let Some(slot) = unowned {
            return Err(refused(format!("Slot {slot} is already unassigned")));
        }
        let is_master = self.ask(node, Gossip::is_master);
        let shard = self.state.shard_of(node)?;
        for node in if is_master { self.state.nodes_of(shard) } else { vec![node] } {
            self.tell(node, |gossip, now| gossip.release(now, slots));
        }
        Ok(())
    }

    fn expect_master(&self, node: NodeId, complaint: &str) -> Result<ShardId> {
        self.expect_running(node)?;
        let shard = self.state.shard_of(node)?;
        if self.master_of(shard)? == node { Ok(shard) } else { Err(refused(complaint)) }
    }

    fn shard_led_by(&self, node: NodeId, other: NodeId) -> Result<ShardId> {
        let is_known = self.ask(node, |gossip| gossip.knows(other));
        let shard = self.state.shard_of(other).ok().filter(|_| is_known);
        let shard = shard.ok_or_else(|| refused(format!("I don't know about node {other}")))?;
        let is_master = self.master_of(shard)? == other;
        if is_master { Ok(shard) } else { Err(refused("Target node is not a master")) }
    }
}
