//! Mends what `check` finds, as `redis-cli --cluster fix` does.

use slotwise_core::{Result, Slot};

use super::{
    CheckReport, OnConflict, Problem, Selection, SlotMove, check, move_keys,
    remote_moves::fix_remotes,
};
use crate::{
    Life, OpenSlot, ShardId, SlotMark, SlotSet, control::Control, control::Handle, ownership,
};

pub(crate) fn fix<V: Send + Sync + 'static>(cluster: &Handle<V>) -> Result<CheckReport> {
    // Keys can move only once their slots have owners, and every node knows them.
    cluster.operate(|control| restore_ownership(control))?;
    let open_slots = ownership::open_slots(&cluster.control().members);
    for open in open_slots {
        if reopen(&mut cluster.control(), open) {
            SlotMove::resume(cluster, open).finish()?;
        }
    }
    fix_remotes(cluster)?;
    let problems = check(&cluster.control()).problems;
    for problem in problems {
        if let Problem::StrayKeys { shard, slots } = problem {
            slots.iter().try_for_each(|slot| return_strays(cluster, slot, shard))?;
        }
    }
    Ok(check(&cluster.control()))
}

/// The owner's keys are the ones that clients have been seeing, so they win.
fn return_strays<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    slot: Slot,
    from: ShardId,
) -> Result<()> {
    let Some(to) = cluster.control().owner_of(slot) else { return Ok(()) };
    let (open, batch) = (OpenSlot { slot, from, to }, Selection::First(256));
    while move_keys(cluster, open, batch, OnConflict::KeepTheirs, |_| Ok(()))? > 0 {}
    let mut control = cluster.control();
    let holder = control.members.node(control.members.master_of(from)?);
    holder.discard([slot].into_iter(), &mut control.members.deferred);
    control.members.rewrite_in_log([(to, slot)]);
    Ok(())
}

fn restore_ownership<V: Send + Sync + 'static>(control: &mut Control<'_, V>) -> Result<()> {
    for problem in check(control).problems {
        match problem {
            Problem::Uncovered(slots) | Problem::Contested(slots) => cover(control, &slots)?,
            Problem::Disagrees(node) => {
                for other in control.members.nodes() {
                    control.members.meet(node, other)?;
                }
            }
            _ => {}
        }
    }
    // A master's claim counts only with nodes that know it, so it is repeated once they do.
    control.settle();
    for (_, master) in control.members.masters() {
        control.members.tell(master, |gossip, _| gossip.announce());
    }
    Ok(())
}

/// Gives each slot to the shard with the most of its keys, or else with the fewest slots.
fn cover<V: Send + Sync + 'static>(control: &mut Control<'_, V>, slots: &SlotSet) -> Result<()> {
    let mut masters = control.members.masters();
    masters.retain(|&(_, master)| control.members.node(master).life() == Life::Running);
    masters.sort_by_key(|&(_, master)| control.members.ask(master, |gossip| gossip.slots().len()));
    let mut gains = vec![Vec::new(); masters.len()];
    for slot in slots.iter() {
        let keys = |at: &usize| control.members.node(masters[*at].1).usage_of(slot).entries;
        if let Some(at) = (0..masters.len()).rev().max_by_key(keys) {
            gains[at].push(slot);
        }
    }
    let mut gains = masters.into_iter().zip(gains).filter(|(_, slots)| !slots.is_empty());
    gains.try_for_each(|((shard, _), slots)| control.assign(&SlotSet::from_iter(slots), shard))
}

/// Readies a move to be finished, if its source is the owner and has begun. Otherwise no client
/// has been sent to the target: its marks are cleared, and any keys there are strays.
fn reopen<V: Send + Sync + 'static>(control: &mut Control<'_, V>, open: OpenSlot) -> bool {
    let OpenSlot { slot, from, to } = open;
    let mark_of = |shard| {
        let master = control.members.master_of(shard).ok()?;
        control.members.node(master).view.lock().marks.get(&slot).copied()
    };
    let is_migrating = mark_of(from) == Some(SlotMark::Migrating(to));
    let is_importing = mark_of(to) == Some(SlotMark::Importing(from));
    if is_migrating
        && from != to
        && control.owner_of(slot) == Some(from)
        && control.members.master_of(to).is_ok()
    {
        ownership::open(&mut control.members, &mut control.replication, open);
        return true;
    }
    for (shard, is_marked) in [(from, is_migrating), (to, is_importing)] {
        if is_marked {
            ownership::mark(&mut control.members, &mut control.replication, shard, slot, None);
        }
    }
    false
}
