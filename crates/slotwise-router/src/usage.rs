//! Where a cluster's keys, bytes and traffic are.

use std::{cmp::Reverse, collections::BinaryHeap, fmt};

use slotwise_core::{
    Slot,
    raw::{Usage, quoted},
};

use crate::{ShardId, control::Shared};

/// What one slot holds, and how much it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlotUsage {
    /// The slot.
    pub slot: Slot,
    /// Its owner.
    pub shard: ShardId,
    /// Its keys, on both sides if it is half moved.
    pub keys: usize,
    /// The bytes that they are charged.
    pub bytes: usize,
    /// Its requests since traffic was last reset, estimated from samples.
    pub requests: u64,
}

/// One of the hottest or the biggest keys.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyUsage {
    /// The key.
    pub key: Vec<u8>,
    /// Its slot.
    pub slot: Slot,
    /// The bytes that its entry is charged, or 0 if it has none.
    pub bytes: usize,
    /// Its estimated requests, or 0 if it is not among the hottest.
    pub requests: u64,
}

pub(crate) fn slot_usage<V: Send + Sync + 'static>(cluster: &Shared<V>) -> Vec<SlotUsage> {
    let topology = cluster.best_topology();
    let mut slots = Vec::new();
    for shard in &topology.shards {
        let owner = shard.master.map(|master| cluster.nodes.get(master));
        for slot in shard.slots.iter() {
            let importer = owner.and_then(|owner| cluster.nodes.importer(owner, slot).ok());
            let holders = owner.into_iter().chain(importer);
            let held = holders.fold(Usage::default(), |sum, it| sum + it.usage_of(slot));
            let (keys, bytes) = (held.entries as usize, held.bytes as usize);
            let requests = cluster.traffic.requests(slot);
            if keys > 0 || requests > 0 {
                slots.push(SlotUsage { slot, shard: shard.id, keys, bytes, requests });
            }
        }
    }
    slots.sort_by_key(|usage| usage.slot);
    slots
}

pub(crate) fn hottest_keys<V: Send + Sync + 'static>(
    cluster: &Shared<V>,
    count: usize,
) -> Vec<KeyUsage> {
    let masters: Vec<_> = cluster.masters().collect();
    let describe = |(key, requests): (Vec<u8>, u64)| {
        let (hashed, slot) = (cluster.config.key(&key), Slot::of(&key));
        let weight = masters.iter().find_map(|master| {
            master.store.read_slot(slot, |slot| slot.peek(hashed).map(|entry| entry.weight()))
        });
        KeyUsage { slot, bytes: weight.unwrap_or(0) as usize, requests, key }
    };
    cluster.traffic.hottest_keys(count).into_iter().map(describe).collect()
}

pub(crate) fn biggest_keys<V: Send + Sync + 'static>(
    cluster: &Shared<V>,
    count: usize,
) -> Vec<KeyUsage> {
    let mut biggest = BinaryHeap::<Reverse<(u64, Vec<u8>)>>::new();
    for master in cluster.masters() {
        for slot in master.occupied(Slot::all()) {
            master.store.read_slot(slot, |slot| {
                for entry in slot.entries() {
                    let beats = |least: &Reverse<(u64, _)>| entry.weight() > least.0.0;
                    if biggest.len() < count || biggest.peek().is_some_and(beats) {
                        biggest.push(Reverse((entry.weight(), entry.key().to_vec())));
                    }
                    if biggest.len() > count {
                        biggest.pop();
                    }
                }
            });
        }
    }
    let hottest = cluster.traffic.hottest_keys(usize::MAX);
    let describe = |Reverse((bytes, key)): Reverse<(u64, Vec<u8>)>| {
        let requests = hottest.iter().find(|hot| hot.0 == key).map_or(0, |hot| hot.1);
        KeyUsage { slot: Slot::of(&key), bytes: bytes as usize, requests, key }
    };
    biggest.into_sorted_vec().into_iter().map(describe).collect()
}

impl fmt::Display for SlotUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { slot, shard, keys, bytes, requests } = self;
        write!(f, "slot {slot} on {shard}: {keys} keys, {bytes} bytes, {requests} requests")
    }
}

impl fmt::Display for KeyUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, slot, bytes, requests } = self;
        write!(f, "{} in slot {slot}: {bytes} bytes, {requests} requests", quoted(key))
    }
}
