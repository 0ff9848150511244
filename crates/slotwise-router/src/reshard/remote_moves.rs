//! Carrying out the moves that have a server at one end, and finishing those that failed.

use std::ops::ControlFlow;

use slotwise_core::{Error, ErrorKind, Result};

use super::{from_server::import, plan_move, run, to_server::Export};
use crate::{
    ExistingKeys, Move, Problem, Progress, SlotSet, control::Control, control::Handle,
    errors::refused, remote::RemoteBackend,
};

/// Makes what is left of a move, adding to `progress`. Returns `Break` if it was cancelled.
/// If it fails, the `later` moves of its plan are left for `fix` too.
pub(crate) fn move_remote<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    (step, later): (&Move, &[Move]),
    existing: ExistingKeys,
    progress: &mut Progress,
    on_progress: &mut impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let _moving = cluster.remotes.begin_moving(&step.slots)?;
    let mut left = Move { slots: remote_remainder(&cluster.control(), step)?, ..step.clone() };
    let backend = cluster.remotes.end_of(step).ok_or_else(|| refused("the server was removed"))?;
    cluster.remotes.all().iter().for_each(|backend| backend.forget_moves_of(&step.slots));

    let outcome = backend.delete_leftovers().and_then(|()| {
        if left.slots.is_empty() {
            Ok(ControlFlow::Continue(()))
        } else if backend.id == step.to {
            move_out(cluster, &backend, &mut left, existing, progress, on_progress)
        } else {
            move_back(cluster, &backend, &mut left, progress, on_progress)
        }
    });
    let error = match outcome {
        Ok(flow) => return Ok(flow),
        Err(error) => error,
    };
    // Trying again cannot mend these. The server answers, so its copies can go at once.
    use ErrorKind::{Codec, KeyExists, TooLarge, Unsupported};
    if matches!(error.kind(), KeyExists | TooLarge | Codec | Unsupported) {
        let _check_reports_what_is_left = backend.delete_leftovers();
        return Err(error);
    }
    let is_due = |step: &Move| !step.slots.is_empty() && [step.from, step.to].contains(&backend.id);
    let due = [left].into_iter().chain(later.iter().cloned()).filter(is_due);
    for step in due {
        backend.forget_moves_of(&step.slots);
        backend.unfinished.lock().push((step, existing));
    }
    let message = format!("{error}. No key is lost, and Cluster::fix ends the move");
    Err(Error::with_source(error.kind(), message, error))
}

fn move_out<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    backend: &RemoteBackend<V>,
    left: &mut Move,
    existing: ExistingKeys,
    progress: &mut Progress,
    on_progress: &mut impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let export = Export::prepare(cluster, backend, (&left.slots, left.from), existing)?;
    while !left.slots.is_empty() {
        let exported = export.move_some(&left.slots)?;
        left.slots = left.slots.difference(&exported.slots);
        progress.slots_moved += exported.slots.len();
        progress.keys_moved += exported.keys;
        progress.keys_unconfirmed += exported.unconfirmed;
        if on_progress(*progress).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn move_back<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    backend: &RemoteBackend<V>,
    left: &mut Move,
    progress: &mut Progress,
    on_progress: &mut impl FnMut(Progress) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let on_keys =
        |keys| on_progress(Progress { keys_moved: progress.keys_moved + keys, ..*progress });
    let Some(imported) = import(cluster, backend, (&left.slots, left.to), on_keys)? else {
        return Ok(ControlFlow::Break(()));
    };
    progress.slots_moved += std::mem::take(&mut left.slots).len();
    progress.keys_moved += imported.keys;
    progress.keys_unreadable += imported.unreadable;
    backend.delete_leftovers_unchecked()?;
    Ok(on_progress(*progress))
}

/// Deletes leftovers, and finishes the moves that failed.
pub(crate) fn fix_remotes<V: Send + Sync + 'static>(cluster: &Handle<V>) -> Result<()> {
    for backend in cluster.remotes.all() {
        if !backend.leftovers.lock().is_empty() {
            let _moving = cluster.remotes.begin_moving(&SlotSet::default())?;
            backend.delete_leftovers()?;
        }
        let unfinished = backend.unfinished.lock().clone();
        for (Move { slots, to, .. }, existing) in unfinished {
            // The slots may have changed shards since, or their target may have been removed.
            let plan = plan_move(&cluster.control(), &slots, to);
            let carry_on = |_| ControlFlow::Continue(());
            plan.map_or(Ok(()), |plan| {
                run(cluster, &plan.existing_keys(existing), carry_on).map(drop)
            })?;
            backend.forget_moves_of(&slots);
        }
    }
    Ok(())
}

/// The slots of a move that have yet to go.
pub(crate) fn remote_remainder<V: Send + Sync + 'static>(
    control: &Control<'_, V>,
    step: &Move,
) -> Result<SlotSet> {
    let remotes = &control.shared.remotes;
    if remotes.get(step.from).is_some() && remotes.get(step.to).is_some() {
        let message = "slots cannot go from one server to another: bring them back first";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let holdings = control.holdings();
    let held_by = |shard| holdings.iter().find(|it| it.0 == shard).map(|it| it.1.clone());
    let left = step.slots.difference(&held_by(step.to).unwrap_or_default());
    match left.difference(&held_by(step.from).unwrap_or_default()).iter().next() {
        Some(slot) => {
            Err(refused(format!("{} does not own slot {slot}: make a new plan", step.from)))
        }
        None => Ok(left),
    }
}

pub(crate) fn remote_problems<V: Send + Sync + 'static>(control: &Control<'_, V>) -> Vec<Problem> {
    let mut problems = Vec::new();
    for backend in control.shared.remotes.all() {
        let unfinished = backend.unfinished.lock().clone();
        problems.extend(unfinished.into_iter().map(|(step, _)| Problem::Unfinished(step)));
        let (shard, keys) = (backend.id, backend.leftovers.lock().len());
        problems.extend((keys > 0).then_some(Problem::Leftovers { shard, keys }));
        let keys = backend.unreadable.lock().values().sum();
        problems.extend((keys > 0).then_some(Problem::Unreadable { shard, keys }));
    }
    problems
}
