//! A client's cached slot map.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use slotwise_core::Slot;

use crate::{Health, NodeId, Topology};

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
    slots: [AtomicU16; Slot::COUNT],
}

impl RouteMap {
    pub fn new() -> Self {
        Self(Arc::new(Seats {
            blocks: [const { AtomicU16::new(0) }; BLOCKS],
            slots: [const { AtomicU16::new(0) }; Slot::COUNT],
        }))
    }

    #[inline(always)]
    pub fn seat(&self, slot: Slot) -> usize {
        let index = usize::from(slot.index()) % Slot::COUNT;
        match self.0.blocks[index / SLOTS_A_BLOCK].load(Relaxed) {
            MIXED => self.0.slots[index].load(Relaxed).into(),
            seat => seat.into(),
        }
    }

    pub fn set(&self, slot: Slot, node: NodeId) {
        let (index, seat) = (usize::from(slot.index()), node.seat() as u16);
        self.0.slots[index].store(seat, Relaxed);
        let block = &self.0.blocks[index / SLOTS_A_BLOCK];
        if ![seat, MIXED].contains(&block.load(Relaxed)) {
            block.store(MIXED, Relaxed);
        }
    }

    fn summarize(&self) {
        for (block, slots) in self.0.blocks.iter().zip(self.0.slots.chunks(SLOTS_A_BLOCK)) {
            let first = slots[0].load(Relaxed);
            let is_uniform = slots.iter().all(|slot| slot.load(Relaxed) == first);
            block.store(if is_uniform { first } else { MIXED }, Relaxed);
        }
    }

    /// Sends each slot to its master.
    pub fn point_at_masters(&self, topology: &Topology) {
        for shard in &topology.shards {
            if let Some(master) = shard.master {
                shard.slots.iter().for_each(|slot| self.set(slot, master));
            }
        }
        self.summarize();
    }

    /// Spreads each shard's slots over its healthy replicas, if it has any.
    pub fn point_at_replicas(&self, topology: &Topology) {
        for shard in &topology.shards {
            let replicas = shard.replicas.iter().filter_map(|&replica| topology.node(replica));
            let healthy = replicas.filter(|it| it.health == Health::Online && it.is_connected);
            let mut nodes: Vec<_> = healthy.map(|replica| replica.id).collect();
            if nodes.is_empty() {
                nodes.extend(shard.master);
            }
            shard.slots.iter().zip(nodes.iter().cycle()).for_each(|(slot, &it)| self.set(slot, it));
        }
        self.summarize();
    }
}
