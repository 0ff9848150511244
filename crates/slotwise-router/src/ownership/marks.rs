//! The marks of key-by-key moves: MIGRATING and IMPORTING.

use slotwise_core::{Result, Slot};

use crate::{
    ShardId, SlotMark, SlotSet, errors::refused, membership::Members, replication::Replication,
};

/// A slot in the middle of a key-by-key move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct OpenSlot {
    /// The slot.
    pub slot: Slot,
    /// The shard that its keys are leaving.
    pub from: ShardId,
    /// The shard that they are going to.
    pub to: ShardId,
}

impl OpenSlot {
    pub(crate) fn involves(&self, shard: ShardId) -> bool {
        self.from == shard || self.to == shard
    }
}

/// Sets or clears a slot's mark on every node of a shard, so that it survives a failover.
pub(crate) fn mark<V: Send + Sync + 'static>(
    members: &mut Members<'_, V>,
    replication: &mut Replication<'_, V>,
    shard: ShardId,
    slot: Slot,
    mark: Option<SlotMark>,
) {
    for node in members.nodes_of(shard) {
        let node = members.node(node);
        node.set_mark(&mut node.view.lock(), slot, mark);
    }
    // From here on, the shard's backlog holds no key of the slot that a replica has yet to get.
    if let (Some(SlotMark::Migrating(_)), Ok(master)) = (mark, members.master_of(shard)) {
        replication.flush(members, master);
    }
}

/// The key-by-key moves that either side has begun, in the order of their slots.
pub(crate) fn open_slots<V: Send + Sync + 'static>(members: &Members<'_, V>) -> Vec<OpenSlot> {
    let mut open = Vec::new();
    for (shard, master) in members.masters() {
        open.extend(members.node(master).view.lock().marks.iter().map(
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

/// Marks both ends, the target first: the source must not redirect to a node that refuses.
pub(crate) fn open<V: Send + Sync + 'static>(
    members: &mut Members<'_, V>,
    replication: &mut Replication<'_, V>,
    open: OpenSlot,
) -> OpenSlot {
    mark(members, replication, open.to, open.slot, Some(SlotMark::Importing(open.from)));
    mark(members, replication, open.from, open.slot, Some(SlotMark::Migrating(open.to)));
    open
}

pub(crate) fn expect_open<V: Send + Sync + 'static>(
    members: &Members<'_, V>,
    OpenSlot { slot, from, to }: OpenSlot,
) -> Result<()> {
    let mark =
        |shard| Some(*members.node(members.master_of(shard).ok()?).view.lock().marks.get(&slot)?);
    if mark(from) == Some(SlotMark::Migrating(to)) && mark(to) == Some(SlotMark::Importing(from)) {
        return Ok(());
    }
    Err(refused(format!("slot {slot} is no longer on its way from {from} to {to}")))
}

/// Fails unless a shard owns these slots, and no key-by-key move of one has begun.
pub(crate) fn expect_movable<V: Send + Sync + 'static>(
    members: &Members<'_, V>,
    slots: &SlotSet,
    from: ShardId,
) -> Result<()> {
    let foreign = members.ask(members.master_of(from)?, |gossip| slots.difference(gossip.slots()));
    if let Some(slot) = foreign.iter().next() {
        return Err(refused(format!("{from} does not own slot {slot}: make a new plan")));
    }
    match open_slots(members).iter().find(|open| slots.contains(open.slot)) {
        None => Ok(()),
        Some(open) => Err(refused(format!(
            "slot {} is already on its way to {}: finish that move, or call fix",
            open.slot, open.to
        ))),
    }
}
