//! Making plans and carrying them out.

use std::ops::ControlFlow;

use slotwise_core::{Result, Slot};

use super::{
    Balance, Move, Plan, Progress, SlotMove,
    planner::{self, Holding},
};
use crate::{
    ShardId, SlotSet,
    control::{Control, invalid, refused},
    shared::Handle,
};

impl<V: Send + Sync + 'static> Control<'_, V> {
    pub fn plan(&self, balance: &Balance) -> Result<Plan> {
        let mut holdings = self.holdings_to_plan(None);
        let moves = match balance {
            Balance::Slots => planner::by_count(&holdings),
            Balance::Weights(weights) => {
                for &(shard, weight) in weights {
                    self.master_of(shard)?;
                    holdings
                        .iter_mut()
                        .filter(|it| it.shard == shard)
                        .for_each(|it| it.weight = weight);
                }
                if holdings.iter().all(|holding| holding.weight == 0) {
                    return Err(invalid("every shard weighs 0: at least one must hold the slots"));
                }
                planner::by_count(&holdings)
            }
            Balance::Bytes => {
                let mut bytes = vec![0; Slot::COUNT];
                for usage in self.shared.slot_usage() {
                    bytes[usize::from(usage.slot.index())] = usage.bytes as u64;
                }
                planner::by_load(&holdings, |slot| bytes[usize::from(slot.index())])
            }
            Balance::Traffic => {
                // Requests go on, and the planner must see each slot's count stand still.
                let requests: Vec<_> =
                    Slot::all().map(|it| self.shared.traffic.requests(it)).collect();
                planner::by_load(&holdings, |slot| requests[usize::from(slot.index())])
            }
        };
        Ok(Plan::new(moves))
    }

    pub fn plan_drain(&self, shard: ShardId) -> Result<Plan> {
        self.expect_shard(shard)?;
        let mut holdings = self.holdings_to_plan(Some(shard));
        if holdings.len() == 1 {
            return Err(refused(format!("{shard} is the only one: add a shard to take its slots")));
        }
        let is_taker = |it: &Holding| it.shard != shard && !self.state.drained.contains(&it.shard);
        if holdings.iter().any(is_taker) {
            holdings.iter_mut().for_each(|it| it.weight = is_taker(it).into());
        }
        Ok(Plan { drains: Some(shard), ..Plan::new(planner::drain(&holdings, shard)) })
    }

    pub fn plan_move(&self, slots: &SlotSet, to: ShardId) -> Result<Plan> {
        self.expect_shard(to)?;
        let (mut moves, mut unowned) = (Vec::new(), slots.clone());
        for (from, held) in self.holdings() {
            unowned = unowned.difference(&held);
            let slots = slots.intersection(&held);
            if from != to && !slots.is_empty() {
                moves.push(Move { slots, from, to });
            }
        }
        match unowned.iter().next() {
            Some(slot) => Err(refused(format!("slot {slot} has no owner: call fix"))),
            None => Ok(Plan::new(moves)),
        }
    }

    fn expect_shard(&self, shard: ShardId) -> Result<()> {
        self.shared.remotes.get(shard).map_or_else(|| self.master_of(shard).map(drop), |_| Ok(()))
    }

    /// The local shards, and the one that is `named`: slots cross the network only when told to.
    fn holdings_to_plan(&self, named: Option<ShardId>) -> Vec<Holding> {
        self.holdings()
            .into_iter()
            .filter(|&(shard, _)| Some(shard) == named || self.shared.remotes.get(shard).is_none())
            .map(|(shard, slots)| Holding { shard, slots, weight: 1 })
            .collect()
    }

    /// The slots of a move that have yet to go, so that a plan can be run again after a failure.
    fn remainder_of(&self, step: &Move) -> Result<Vec<Slot>> {
        if self.shared.remotes.end_of(step).is_some() {
            return Ok(self.remote_remainder(step)?.iter().collect());
        }
        let left = self.ask(self.master_of(step.to)?, |it| step.slots.difference(it.slots()));
        if !left.is_empty() {
            self.expect_movable(&left, step.from)?;
        }
        Ok(left.iter().collect())
    }
}

impl<V: Send + Sync + 'static> Handle<V> {
    pub(crate) fn run(
        &self,
        plan: &Plan,
        mut on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Progress> {
        let remainders: Vec<_> = {
            let control = self.control();
            plan.moves().iter().map(|step| control.remainder_of(step)).collect::<Result<_>>()?
        };
        let slots_planned = plan.slot_count();
        let slots_moved = slots_planned - remainders.iter().map(Vec::len).sum::<usize>();
        let mut progress = Progress { slots_moved, slots_planned, ..Progress::default() };
        for (at, (step, remainder)) in plan.moves().iter().zip(&remainders).enumerate() {
            if self.remotes.end_of(step).is_some() {
                let steps = (step, &plan.moves()[at + 1..]);
                match self.move_remote(steps, plan.existing, &mut progress, &mut on_progress)? {
                    ControlFlow::Continue(()) => continue,
                    ControlFlow::Break(()) => return Ok(progress),
                }
            }
            let mut left = &remainder[..];
            while !left.is_empty() {
                let (slots, keys) = self.move_some(left, step, plan.is_key_by_key)?;
                left = &left[slots..];
                progress.slots_moved += slots;
                progress.keys_moved += keys;
                if on_progress(progress).is_break() {
                    return Ok(progress);
                }
            }
        }
        self.control().state.drained.extend(plan.drains);
        Ok(progress)
    }

    /// Moves the first of `slots` and maybe more. Returns how many slots and keys went.
    fn move_some(&self, slots: &[Slot], step: &Move, key_by_key: bool) -> Result<(usize, usize)> {
        if key_by_key {
            return Ok((1, SlotMove::begin(self, slots[0], step.to)?.finish()?));
        }
        let moved = self.hand_over(slots, step.from, step.to)?;
        Ok((moved.slots, moved.keys as usize))
    }
}
