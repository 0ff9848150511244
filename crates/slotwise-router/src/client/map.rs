//! A client's cached slot map.

use std::sync::{
    Arc,
    atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed},
};

use slotwise_core::Slot;

use crate::{Health, NodeId, shared::Shared};

const SLOTS_A_BLOCK: usize = 64;
const BLOCKS: usize = Slot::COUNT / SLOTS_A_BLOCK;
/// Stands for a block whose slots are not all on one node.
const MIXED: u16 = u16::MAX;

/// The seat of the node to try first, for each slot. It is a hint, so readers take no lock.
#[derive(Clone)]
pub(super) struct RouteMap(Arc<Seats>);

/// Shards own long ranges, so most calls read only `blocks`, which stays in the processor's cache.
struct Seats {
    blocks: [AtomicU16; BLOCKS],
    /// The address of the store that has each block's first slot.
    addresses: [AtomicUsize; BLOCKS],
    slots: [AtomicU16; Slot::COUNT],
}

impl RouteMap {
    pub fn new() -> Self {
        Self(Arc::new(Seats {
            blocks: [const { AtomicU16::new(0) }; BLOCKS],
            addresses: [const { AtomicUsize::new(0) }; BLOCKS],
            slots: [const { AtomicU16::new(0) }; Slot::COUNT],
        }))
    }

    #[inline(always)]
    pub fn seat(&self, slot: Slot) -> usize {
        match self.0.blocks[block_of(slot)].load(Relaxed) {
            MIXED => self.0.slots[usize::from(slot.index()) % Slot::COUNT].load(Relaxed).into(),
            seat => seat.into(),
        }
    }

    /// The likely address of the slot's store: one load away, where the store itself is three.
    #[inline(always)]
    pub fn address(&self, slot: Slot) -> usize {
        self.0.addresses[block_of(slot)].load(Relaxed)
    }

    pub fn set(&self, slot: Slot, node: NodeId) {
        let (index, seat) = (usize::from(slot.index()), node.seat() as u16);
        self.0.slots[index].store(seat, Relaxed);
        let block = &self.0.blocks[block_of(slot)];
        if ![seat, MIXED].contains(&block.load(Relaxed)) {
            block.store(MIXED, Relaxed);
        }
    }

    fn summarize<V: Send + Sync + 'static>(&self, cluster: &Shared<V>) {
        for (block, slots) in self.0.slots.chunks(SLOTS_A_BLOCK).enumerate() {
            let first = slots[0].load(Relaxed);
            let is_uniform = slots.iter().all(|slot| slot.load(Relaxed) == first);
            self.0.blocks[block].store(if is_uniform { first } else { MIXED }, Relaxed);
            self.0.addresses[block].store(cluster.server(first.into()).store.address(), Relaxed);
        }
    }

    /// Sends each slot to its master.
    pub fn point_at_masters<V: Send + Sync + 'static>(&self, cluster: &Shared<V>) {
        for shard in cluster.outline().shards {
            if let Some(master) = shard.master {
                shard.slots.iter().for_each(|slot| self.set(slot, master));
            }
        }
        self.summarize(cluster);
    }

    /// Spreads each shard's slots over its healthy replicas, if it has any.
    pub fn point_at_replicas<V: Send + Sync + 'static>(&self, cluster: &Shared<V>) {
        let topology = cluster.outline();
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
        self.summarize(cluster);
    }
}

#[inline(always)]
fn block_of(slot: Slot) -> usize {
    usize::from(slot.index()) % Slot::COUNT / SLOTS_A_BLOCK
}
