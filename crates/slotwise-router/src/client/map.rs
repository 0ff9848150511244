//! A client's cached slot map.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use slotwise_core::Slot;

use crate::{Health, NodeId, control::Shared};

const SLOTS_PER_BLOCK: usize = 64;
const BLOCKS: usize = Slot::COUNT / SLOTS_PER_BLOCK;
/// Stands for a block whose slots are not all on one node.
const MIXED: u16 = u16::MAX;

/// The index of the node to try first, for each slot. It is a hint, so readers take no lock.
#[derive(Clone)]
pub(super) struct RouteMap(Arc<NodeIndexes>);

/// Shards own long ranges, so most calls read only `blocks`, which stays in the processor's cache.
struct NodeIndexes {
    blocks: [AtomicU16; BLOCKS],
    slots: [AtomicU16; Slot::COUNT],
}

impl RouteMap {
    pub fn new() -> Self {
        Self(Arc::new(NodeIndexes {
            blocks: [const { AtomicU16::new(0) }; BLOCKS],
            slots: [const { AtomicU16::new(0) }; Slot::COUNT],
        }))
    }

    #[inline(always)]
    pub fn node_index(&self, slot: Slot) -> usize {
        match self.0.blocks[block_of(slot)].load(Relaxed) {
            MIXED => self.0.slots[usize::from(slot.index()) % Slot::COUNT].load(Relaxed).into(),
            node_index => node_index.into(),
        }
    }

    pub fn set(&self, slot: Slot, node: NodeId) {
        let (index, node_index) = (usize::from(slot.index()), node.index() as u16);
        self.0.slots[index].store(node_index, Relaxed);
        let block = &self.0.blocks[block_of(slot)];
        if ![node_index, MIXED].contains(&block.load(Relaxed)) {
            block.store(MIXED, Relaxed);
        }
    }

    fn summarize(&self) {
        for (block, slots) in self.0.slots.chunks(SLOTS_PER_BLOCK).enumerate() {
            let first = slots[0].load(Relaxed);
            let is_uniform = slots.iter().all(|slot| slot.load(Relaxed) == first);
            self.0.blocks[block].store(if is_uniform { first } else { MIXED }, Relaxed);
        }
    }

    /// Sends each slot to its master.
    pub fn point_at_masters<V: Send + Sync + 'static>(&self, cluster: &Shared<V>) {
        for shard in cluster.best_topology().shards {
            if let Some(master) = shard.master {
                shard.slots.iter().for_each(|slot| self.set(slot, master));
            }
        }
        self.summarize();
    }

    /// Spreads each shard's slots over its healthy replicas, if it has any.
    pub fn point_at_replicas<V: Send + Sync + 'static>(&self, cluster: &Shared<V>) {
        let topology = cluster.best_topology();
        for shard in &topology.shards {
            let replicas = shard.replicas.iter().filter_map(|&replica| topology.node(replica));
            let healthy = replicas.filter(|it| it.health == Health::Online && it.is_connected);
            let mut nodes: Vec<_> = healthy.map(|replica| replica.id).collect();
            if nodes.is_empty() {
                nodes.extend(shard.master);
            }
            for slot in shard.slots.iter().filter(|_| !nodes.is_empty()) {
                self.set(slot, nodes[block_of(slot) % nodes.len()]);
            }
        }
        self.summarize();
    }
}

#[inline(always)]
fn block_of(slot: Slot) -> usize {
    usize::from(slot.index()) % Slot::COUNT / SLOTS_PER_BLOCK
}
