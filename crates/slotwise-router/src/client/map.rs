//! A client's cached slot map.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::Relaxed},
};

use slotwise_core::Slot;

use crate::{Health, NodeId, Topology};

/// The seat of the node to try first, for each slot. It is a hint, so readers take no lock.
#[derive(Clone)]
pub(super) struct RouteMap(Arc<[AtomicU16; Slot::COUNT]>);

impl RouteMap {
    pub fn new() -> Self {
        Self(Arc::new([const { AtomicU16::new(0) }; Slot::COUNT]))
    }

    #[inline(always)]
    pub fn seat(&self, slot: Slot) -> usize {
        self.0[usize::from(slot.index()) % Slot::COUNT].load(Relaxed).into()
    }

    pub fn set(&self, slot: Slot, node: NodeId) {
        self.0[usize::from(slot.index())].store(node.seat() as u16, Relaxed);
    }

    /// Sends each slot to its master.
    pub fn point_at_masters(&self, topology: &Topology) {
        for shard in &topology.shards {
            if let Some(master) = shard.master {
                shard.slots.iter().for_each(|slot| self.set(slot, master));
            }
        }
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
    }
}
