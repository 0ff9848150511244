//! Works out which slots should move. Nothing here touches a cluster.

use std::{cmp::Reverse, collections::BTreeMap};

use slotwise_core::Slot;

use super::Move;
use crate::{ShardId, SlotSet};

/// A shard within this fraction of its share of a measured load is left alone, so that noise in
/// the measurement moves nothing. `redis-cli --cluster rebalance` has the same threshold.
const TOLERANCE: f64 = 0.02;

/// A shard, what it owns, and the weight of its share.
#[derive(Clone, Debug)]
pub(crate) struct Holding {
    pub shard: ShardId,
    pub slots: SlotSet,
    pub weight: u32,
}

/// The fewest moves after which slot counts follow the weights, of which one must not be zero.
pub(crate) fn by_count(holdings: &[Holding]) -> Vec<Move> {
    let slots: u64 = holdings.iter().map(|holding| holding.slots.len() as u64).sum();
    let weights: u64 = holdings.iter().map(|holding| u64::from(holding.weight)).sum();
    let share = |holding: &Holding| slots * u64::from(holding.weight);
    let mut quotas: Vec<usize> = holdings.iter().map(|it| (share(it) / weights) as usize).collect();

    // Rounding leaves some slots over. A shard that already has one keeps it.
    let mut order: Vec<usize> = (0..holdings.len()).collect();
    order.retain(|&at| !share(&holdings[at]).is_multiple_of(weights));
    order.sort_by_key(|&at| {
        (holdings[at].slots.len() <= quotas[at], Reverse(share(&holdings[at]) % weights))
    });
    let spare = slots as usize - quotas.iter().sum::<usize>();
    order[..spare].iter().for_each(|&at| quotas[at] += 1);
    fill_quotas(holdings, &quotas)
}

/// Moves the slots of one shard, and no others, to whichever shards have the fewest.
pub(crate) fn drain(holdings: &[Holding], drained: ShardId) -> Vec<Move> {
    let mut quotas: Vec<usize> = holdings.iter().map(|holding| holding.slots.len()).collect();
    let Some(source) = holdings.iter().position(|it| it.shard == drained) else { return vec![] };
    for _ in 0..std::mem::take(&mut quotas[source]) {
        let takers = (0..holdings.len()).filter(|&at| at != source && holdings[at].weight > 0);
        if let Some(at) = takers.min_by_key(|&at| quotas[at]) {
            quotas[at] += 1;
        }
    }
    fill_quotas(holdings, &quotas)
}

fn fill_quotas(holdings: &[Holding], quotas: &[usize]) -> Vec<Move> {
    let mut surplus = holdings.iter().zip(quotas).flat_map(|(holding, &quota)| {
        holding.slots.iter().skip(quota).map(|slot| (slot, holding.shard))
    });
    let mut moves = Moves::default();
    for (holding, quota) in holdings.iter().zip(quotas) {
        for (slot, from) in surplus.by_ref().take(quota.saturating_sub(holding.slots.len())) {
            moves.add(slot, from, holding.shard);
        }
    }
    moves.finish()
}

/// Moves that even out a measured load. The heaviest slots that help go first, so few move.
pub(crate) fn by_load(holdings: &[Holding], load: impl Fn(Slot) -> u64) -> Vec<Move> {
    let held = |holding: &Holding| holding.slots.iter().map(&load).sum::<u64>() as f64;
    let share = holdings.iter().map(held).sum::<f64>() / holdings.len() as f64;
    let mut excess: Vec<f64> = holdings.iter().map(|holding| held(holding) - share).collect();
    let mut moves = Moves::default();
    if excess.iter().all(|excess| excess.abs() <= share * TOLERANCE) {
        return moves.finish();
    }

    let mut candidates: Vec<(Slot, usize)> = Vec::new();
    for (at, holding) in holdings.iter().enumerate().filter(|&(at, _)| excess[at] > 0.0) {
        candidates.extend(holding.slots.iter().filter(|&slot| load(slot) > 0).map(|it| (it, at)));
    }
    candidates.sort_by_key(|&(slot, _)| Reverse((load(slot), slot)));
    // First the slots that hardly overshoot a share, then any that still narrows a gap.
    for may_overshoot in [false, true] {
        candidates.retain(|&(slot, from)| {
            let lightest = (0..excess.len()).min_by(|&a, &b| excess[a].total_cmp(&excess[b]));
            let (to, load) = (lightest.unwrap_or(from), load(slot) as f64);
            let gap = excess[from] - excess[to];
            let room = excess[from].min(-excess[to]);
            let helps = load < gap
                && match may_overshoot {
                    false => room > 0.0 && load <= room + share * TOLERANCE / 2.0,
                    true => gap > share * TOLERANCE,
                };
            if helps {
                excess[from] -= load;
                excess[to] += load;
                moves.add(slot, holdings[from].shard, holdings[to].shard);
            }
            !helps
        });
    }
    moves.finish()
}

#[derive(Default)]
struct Moves(BTreeMap<(ShardId, ShardId), Vec<Slot>>);

impl Moves {
    fn add(&mut self, slot: Slot, from: ShardId, to: ShardId) {
        self.0.entry((from, to)).or_default().push(slot);
    }

    fn finish(self) -> Vec<Move> {
        let pairs = self.0.into_iter();
        pairs
            .map(|((from, to), slots)| Move { slots: SlotSet::from_iter(slots), from, to })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holdings(counts_and_weights: &[(usize, u32)]) -> Vec<Holding> {
        let mut slots = Slot::all();
        let shards = (0..).map(ShardId).zip(counts_and_weights);
        let holding = |(shard, &(count, weight))| Holding {
            shard,
            slots: slots.by_ref().take(count).collect(),
            weight,
        };
        shards.map(holding).collect()
    }

    /// Applies the moves, and returns how many slots moved.
    fn apply(holdings: &mut [Holding], moves: &[Move]) -> usize {
        for Move { slots, from, to } in moves {
            let (from, to) = (from.0 as usize, to.0 as usize);
            assert!(slots.difference(&holdings[from].slots).is_empty());
            holdings[from].slots = holdings[from].slots.difference(slots);
            holdings[to].slots = holdings[to].slots.union(slots);
        }
        moves.iter().map(|it| it.slots.len()).sum()
    }

    fn counts(holdings: &[Holding]) -> Vec<usize> {
        holdings.iter().map(|holding| holding.slots.len()).collect()
    }

    #[test]
    fn a_fourth_shard_gets_a_quarter_and_nothing_else_moves() {
        let mut shards = holdings(&[(5461, 1), (5462, 1), (5461, 1), (0, 1)]);
        let moves = by_count(&shards);
        assert_eq!(apply(&mut shards, &moves), 4096);
        assert_eq!(counts(&shards), [4096; 4]);
    }

    #[test]
    fn a_balanced_cluster_stays_as_it_is_wherever_its_odd_slot_lies() {
        assert_eq!(by_count(&holdings(&[(5461, 1), (5461, 1), (5462, 1)])), []);
    }

    #[test]
    fn weights_set_the_shares() {
        let mut shards = holdings(&[(5461, 3), (5462, 0), (5461, 1)]);
        let moves = by_count(&shards);
        apply(&mut shards, &moves);
        assert_eq!(counts(&shards), [12288, 0, 4096]);
    }

    #[test]
    fn a_drain_moves_only_the_drained_slots_and_fills_the_emptiest_first() {
        let mut shards = holdings(&[(10000, 1), (384, 1), (2000, 1), (4000, 1)]);
        let moves = drain(&shards, ShardId(3));
        assert_eq!(apply(&mut shards, &moves), 4000);
        assert_eq!(counts(&shards), [10000, 3192, 3192, 0]);
    }

    #[test]
    fn load_is_evened_out_with_the_few_slots_that_carry_it() {
        let load = |slot: Slot| if slot.index() < 10 { 10_000 } else { 1 };
        let mut shards = holdings(&[(8192, 1), (8192, 1)]);
        let moves = by_load(&shards, load);
        assert_eq!(apply(&mut shards, &moves), 5);
        let first: u64 = shards[0].slots.iter().map(load).sum();
        assert!(first.abs_diff(58_187) < 1200, "{first}");
        assert_eq!(by_load(&shards, load), []);
    }

    #[test]
    fn one_overwhelming_slot_stays_and_its_neighbours_leave() {
        let load =
            |slot: Slot| [1_000_000, 10, 10, 10].get(slot.index() as usize).map_or(0, |n| *n);
        let mut shards = holdings(&[(8192, 1), (8192, 1)]);
        let moves = by_load(&shards, load);
        assert_eq!(apply(&mut shards, &moves), 3);
        assert_eq!(by_load(&shards, |_| 0), []);
    }
}
