//! Which nodes write to the folder's log.
//!
//! A cluster has one log, by slot. In each shard, only the master with the newest epoch writes to it.
//! A move changes no slot's contents, and so is not logged. A failover may, and rewrites the slots.

use slotwise_core::{Slot, raw::folder::rewrite_slot};

use super::Members;
use crate::{
    NodeId, ShardId, SlotMark,
    gossip::Gossip,
    node::{Life, LocalNode, View},
};

impl<'a, V: Send + Sync + 'static> Members<'a, V> {
    /// Lets a node that has become its shard's master take the log over, before it serves.
    pub(super) fn settle_logging(&mut self, id: NodeId, view: &View) {
        let node = self.node(id);
        if !self.is_saved || view.gossip.is_master() == node.store.is_logging() {
            return;
        }
        if !view.gossip.is_master() {
            return node.store.set_logging(false);
        }
        let mut siblings = self.nodes_of(view.gossip.shard());
        siblings.retain(|&sibling| sibling != id);
        let outranks = |&sibling: &NodeId| {
            let (theirs, ours) =
                (self.ask(sibling, Gossip::master_epoch), view.gossip.master_epoch());
            let is_tied = theirs.epoch == ours.epoch && self.node(sibling).store.is_logging();
            theirs.master != id && (theirs.epoch > ours.epoch || is_tied)
        };
        if siblings.iter().any(outranks) {
            return;
        }
        let _flush = self.config.put_off_flush();
        let (_no_compaction, slots) = (self.config.hold_compaction(), view.held());
        node.store.set_logging(true);
        for sibling in siblings {
            self.node(sibling).store.set_logging(false);
            self.node(sibling).wait_for_writers(&slots);
            if self.node(sibling).life() == Life::Killed {
                self.wipe(sibling);
            }
        }
        slots.iter().for_each(|slot| self.rewrite(node, view, slot));
    }

    /// Makes the log say that slots hold what their shards have of them. For keys that went with no
    /// event. It waits for the disk once.
    pub fn rewrite_in_log(&self, slots: impl IntoIterator<Item = (ShardId, Slot)>) {
        let _flush = self.config.put_off_flush();
        for (shard, slot) in slots {
            if let Some(node) = self.logging_node(shard) {
                self.rewrite(node, &node.view.lock(), slot);
            }
        }
    }

    fn rewrite(&self, node: &LocalNode<V>, view: &View, slot: Slot) {
        let other = match view.marks.get(&slot) {
            Some(&(SlotMark::Migrating(shard) | SlotMark::Importing(shard))) => {
                self.logging_node(shard)
            }
            None => None,
        };
        let other = other.filter(|&other| !std::ptr::eq(other, node));
        rewrite_slot(&node.store, other.map(|other| &*other.store), slot);
    }

    fn logging_node(&self, shard: ShardId) -> Option<&'a LocalNode<V>> {
        self.nodes_of(shard).into_iter().map(|it| self.node(it)).find(|it| it.store.is_logging())
    }
}
