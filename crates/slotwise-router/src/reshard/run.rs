//! Making plans and carrying them out.

use std::ops::ControlFlow;

use slotwise_core::{Result, Slot};

use super::{
    SlotMove,
    hand_over::hand_over,
    remote_moves::{move_remote, remote_remainder},
};
use crate::{
    Balance, Move, Plan, Progress, ShardId, SlotSet,
    control::Control,
    control::Handle,
    errors::{invalid, refused},
    ownership,
    plan::planner::{self, Holding},
    usage,
};

pub(crate) fn plan<V: Send + Sync + 'static>(
    control: &Control<'_, V>,
    balance: &Balance,
) -> Result<Plan> {
    let mut holdings = holdings_to_plan(control, None);
    let moves = match balance {
        Balance::Slots => planner::by_count(&holdings),
        Balance::Weights(weights) => {
            for &(shard, weight) in weights {
                control.members.master_of(shard)?;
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
            for usage in usage::slot_usage(control.shared) {
                bytes[usize::from(usage.slot.index())] = usage.bytes as u64;
            }
            planner::by_load(&holdings, |slot| bytes[usize::from(slot.index())])
        }
        Balance::Traffic => {
            // Requests go on, and the planner must see each slot's count stand still.
            let requests: Vec<_> =
                Slot::all().map(|it| control.shared.traffic.requests(it)).collect();
            planner::by_load(&holdings, |slot| requests[usize::from(slot.index())])
        }
    };
    Ok(Plan::new(moves))
}

pub(crate) fn plan_drain<V: Send + Sync + 'static>(
    control: &Control<'_, V>,
    shard: ShardId,
) -> Result<Plan> {
    expect_shard(control, shard)?;
    let mut holdings = holdings_to_plan(control, Some(shard));
    if holdings.len() == 1 {
        return Err(refused(format!("{shard} is the only one: add a shard to take its slots")));
    }
    let is_taker =
        |it: &Holding| it.shard != shard && !control.ownership.drained.contains(&it.shard);
    if holdings.iter().any(is_taker) {
        holdings.iter_mut().for_each(|it| it.weight = is_taker(it).into());
    }
    Ok(Plan { drains: Some(shard), ..Plan::new(planner::drain(&holdings, shard)) })
}

pub(crate) fn plan_move<V: Send + Sync + 'static>(
    control: &Control<'_, V>,
    slots: &SlotSet,
    to: ShardId,
) -> Result<Plan> {
    expect_shard(control, to)?;
    let (mut moves, mut unowned) = (Vec::new(), slots.clone());
    for (from, held) in control.holdings() {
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

fn expect_shard<V: Send + Sync + 'static>(control: &Control<'_, V>, shard: ShardId) -> Result<()> {
    control
        .shared
        .remotes
        .get(shard)
        .map_or_else(|| control.members.master_of(shard).map(drop), |_| Ok(()))
}

/// The local shards, and the one that is `named`: slots cross the network only when told to.
fn holdings_to_plan<V: Send + Sync + 'static>(
    control: &Control<'_, V>,
    named: Option<ShardId>,
) -> Vec<Holding> {
    control
        .holdings()
        .into_iter()
        .filter(|&(shard, _)| Some(shard) == named || control.shared.remotes.get(shard).is_none())
        .map(|(shard, slots)| Holding { shard, slots, weight: 1 })
        .collect()
}

/// The slots of a move that have yet to go, so that a plan can be run again after a failure.
fn remainder_of<V: Send + Sync + 'static>(
    control: &Control<'_, V>,
    step: &Move,
) -> Result<Vec<Slot>> {
    if control.shared.remotes.end_of(step).is_some() {
        return Ok(remote_remainder(control, step)?.iter().collect());
    }
    let left = control
        .members
        .ask(control.members.master_of(step.to)?, |it| step.slots.difference(it.slots()));
    if !left.is_empty() {
        ownership::expect_movable(&control.members, &left, step.from)?;
    }
    Ok(left.iter().collect())
}

pub(crate) fn run<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    plan: &Plan,
    mut on_progress: impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<Progress> {
    let remainders: Vec<_> = {
        let control = cluster.control();
        plan.moves().iter().map(|step| remainder_of(&control, step)).collect::<Result<_>>()?
    };
    let slots_planned = plan.slot_count();
    let slots_moved = slots_planned - remainders.iter().map(Vec::len).sum::<usize>();
    let mut progress = Progress { slots_moved, slots_planned, ..Progress::default() };
    for (at, (step, remainder)) in plan.moves().iter().zip(&remainders).enumerate() {
        if cluster.remotes.end_of(step).is_some() {
            let steps = (step, &plan.moves()[at + 1..]);
            match move_remote(cluster, steps, plan.existing, &mut progress, &mut on_progress)? {
                ControlFlow::Continue(()) => continue,
                ControlFlow::Break(()) => return Ok(progress),
            }
        }
        let mut left = &remainder[..];
        while !left.is_empty() {
            let (slots, keys) = move_some(cluster, left, step, plan.is_key_by_key)?;
            left = &left[slots..];
            progress.slots_moved += slots;
            progress.keys_moved += keys;
            if on_progress(progress).is_break() {
                return Ok(progress);
            }
        }
    }
    cluster.control().ownership.drained.extend(plan.drains);
    Ok(progress)
}

/// Moves the first of `slots` and maybe more. Returns how many slots and keys went.
fn move_some<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    slots: &[Slot],
    step: &Move,
    key_by_key: bool,
) -> Result<(usize, usize)> {
    if key_by_key {
        return Ok((1, SlotMove::begin(cluster, slots[0], step.to)?.finish()?));
    }
    let moved = hand_over(cluster, slots, step.from, step.to)?;
    Ok((moved.slots, moved.keys as usize))
}
