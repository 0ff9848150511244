//! The table of a cluster's nodes, which requests read without a lock.

use std::{
    cmp::Reverse,
    sync::{Arc, OnceLock},
};

use slotwise_core::{
    Slot,
    raw::{SlotReader, SlotWriter, Target, node::write_both},
};

use super::{LocalNode, Mode, Refusal, SlotState};
use crate::{NodeId, SlotMark, ids::MAX_NODES};

/// It is filled from the front and never emptied: a new node reuses a removed node's entry.
pub(crate) struct NodeTable<V>(Arc<[OnceLock<LocalNode<V>>; MAX_NODES]>);

impl<V> NodeTable<V> {
    pub fn new() -> Self {
        let entries: Arc<[_]> = (0..MAX_NODES).map(|_| OnceLock::new()).collect();
        Self(entries.try_into().unwrap_or_else(|_| unreachable!("it has MAX_NODES entries")))
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> &LocalNode<V> {
        self.0[index % MAX_NODES].get().expect("an entry is filled before an id names it")
    }

    /// The entry of a node. If that node has been removed, another may be using it.
    #[inline(always)]
    pub fn get(&self, node: NodeId) -> &LocalNode<V> {
        self.at(node.index())
    }

    /// Every entry, including those of removed nodes.
    pub fn iter(&self) -> impl Iterator<Item = &LocalNode<V>> {
        self.0.iter().map_while(OnceLock::get)
    }

    pub fn entry(&self, node: NodeId) -> &OnceLock<LocalNode<V>> {
        &self.0[node.index()]
    }

    /// The node whose view of the cluster is the most up to date.
    pub fn best_informed(&self) -> Option<&LocalNode<V>> {
        self.iter().min_by_key(|node| {
            let view = node.view.lock();
            Reverse((!view.is_removed, view.gossip.view_rank()))
        })
    }
}

impl<V> Clone for NodeTable<V> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<V: Send + Sync + 'static> NodeTable<V> {
    /// The master to which a node is migrating a slot.
    pub fn importer(&self, source: &LocalNode<V>, slot: Slot) -> Result<&LocalNode<V>, Refusal> {
        let view = source.view.lock();
        let Some(&SlotMark::Migrating(to)) = view.marks.get(&slot) else {
            return Err(Refusal::TryAgain);
        };
        let master = view.gossip.layout().master(to).filter(|&master| master != source.id());
        master.map(|master| self.get(master)).ok_or(Refusal::TryAgain)
    }

    /// Runs `f` on both halves of a slot that `source` is migrating, if both nodes would serve it.
    pub fn lock_both_halves<R>(
        &self,
        source: &LocalNode<V>,
        slot: Slot,
        is_write: bool,
        f: impl FnOnce(&mut SlotWriter<'_, V>, &mut SlotWriter<'_, V>) -> R,
    ) -> Result<R, Refusal> {
        let importer = self.importer(source, slot)?;
        let serves = |node: &LocalNode<V>, half: SlotReader<'_, V>, state: SlotState| {
            node.states.get(half) == state
                && node.admit(half, Target::slot(slot), is_write, Mode::LOCAL).is_ok()
        };
        write_both((&source.store, &importer.store), slot, |ours, theirs| {
            let is_served = serves(source, ours.reader(), SlotState::MIGRATING)
                && serves(importer, theirs.reader(), SlotState::IMPORTING);
            if is_served { Ok(f(ours, theirs)) } else { Err(Refusal::TryAgain) }
        })
    }
}
