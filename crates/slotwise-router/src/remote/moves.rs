//! Carrying out the moves that have a server at one end, and finishing those that failed.

use std::{ops::ControlFlow, sync::Arc};

use parking_lot::MutexGuard;
use slotwise_core::{Error, ErrorKind, Result};

use super::{Outpost, Remotes, export::Export, import::import};
use crate::{
    Move, Problem, Progress, SlotSet,
    control::{Control, refused},
    shared::Handle,
};

/// What a move to a server does with a key that the server has already.
///
/// Keys that only the server has are never touched, and become part of the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExistingKeys {
    /// The move fails with [`KeyExists`](ErrorKind::KeyExists), and both values stay as they are.
    #[default]
    Refuse,
    /// The server's value stays, and the cluster's is dropped.
    Keep,
    /// The cluster's value replaces the server's.
    Overwrite,
}

/// The right to move slots to or from a server.
pub(super) struct Moving<'a, V> {
    remotes: &'a Remotes<V>,
    _only_one: MutexGuard<'a, ()>,
}

impl<V> Remotes<V> {
    /// The server at one end of a move, if there is one.
    pub fn end_of(&self, step: &Move) -> Option<Arc<Outpost<V>>> {
        self.get(step.from).or_else(|| self.get(step.to))
    }

    pub(super) fn begin_moving(&self, leaving: &SlotSet) -> Result<Moving<'_, V>> {
        let busy = || refused("slots are moving to or from a server: wait for that to end");
        let moving = Moving { remotes: self, _only_one: self.moving.try_lock().ok_or_else(busy)? };
        self.expect_departure(leaving);
        Ok(moving)
    }
}

impl<V> Drop for Moving<'_, V> {
    fn drop(&mut self) {
        self.remotes.expect_departure(&SlotSet::default());
    }
}

impl<V: Send + Sync + 'static> Handle<V> {
    /// Makes what is left of a move, adding to `progress`. Returns `Break` if it was cancelled.
    /// If it fails, the `later` moves of its plan are left for `fix` too.
    pub(crate) fn move_remote(
        &self,
        (step, later): (&Move, &[Move]),
        existing: ExistingKeys,
        progress: &mut Progress,
        on_progress: &mut impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let _moving = self.remotes.begin_moving(&step.slots)?;
        let mut left = Move { slots: self.control().remote_remainder(step)?, ..step.clone() };
        let outpost = self.remotes.end_of(step).ok_or_else(|| refused("the server was removed"))?;
        self.remotes.all().iter().for_each(|outpost| outpost.forget_moves_of(&step.slots));

        let outcome = outpost.sweep().and_then(|()| {
            if left.slots.is_empty() {
                Ok(ControlFlow::Continue(()))
            } else if outpost.id == step.to {
                self.move_out(&outpost, &mut left, existing, progress, on_progress)
            } else {
                self.move_back(&outpost, &mut left, progress, on_progress)
            }
        });
        let error = match outcome {
            Ok(flow) => return Ok(flow),
            Err(error) => error,
        };
        // Trying again cannot mend these. The server answers, so its copies can go at once.
        if matches!(error.kind(), ErrorKind::KeyExists | ErrorKind::TooLarge | ErrorKind::Codec) {
            let _check_reports_what_is_left = outpost.sweep();
            return Err(error);
        }
        let is_due =
            |step: &Move| !step.slots.is_empty() && [step.from, step.to].contains(&outpost.id);
        let due = [left].into_iter().chain(later.iter().cloned()).filter(is_due);
        for step in due {
            outpost.forget_moves_of(&step.slots);
            outpost.unfinished.lock().push((step, existing));
        }
        let message = format!("{error}. No key is lost, and Cluster::fix ends the move");
        Err(Error::with_source(error.kind(), message, error))
    }

    fn move_out(
        &self,
        outpost: &Outpost<V>,
        left: &mut Move,
        existing: ExistingKeys,
        progress: &mut Progress,
        on_progress: &mut impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let export = Export::prepare(self, outpost, (&left.slots, left.from), existing)?;
        while !left.slots.is_empty() {
            let (slots, keys) = export.move_some(&left.slots)?;
            left.slots = left.slots.difference(&slots);
            progress.slots_moved += slots.len();
            progress.keys_moved += keys;
            if on_progress(*progress).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn move_back(
        &self,
        outpost: &Outpost<V>,
        left: &mut Move,
        progress: &mut Progress,
        on_progress: &mut impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let on_keys =
            |keys| on_progress(Progress { keys_moved: progress.keys_moved + keys, ..*progress });
        let Some(imported) = import(self, outpost, (&left.slots, left.to), on_keys)? else {
            return Ok(ControlFlow::Break(()));
        };
        progress.slots_moved += std::mem::take(&mut left.slots).len();
        progress.keys_moved += imported.keys;
        progress.keys_unreadable += imported.unreadable;
        outpost.sweep_unchecked()?;
        Ok(on_progress(*progress))
    }

    /// Deletes leftovers, and finishes the moves that failed.
    pub(crate) fn fix_remotes(&self) -> Result<()> {
        for outpost in self.remotes.all() {
            if !outpost.leftovers.lock().is_empty() {
                let _moving = self.remotes.begin_moving(&SlotSet::default())?;
                outpost.sweep()?;
            }
            let unfinished = outpost.unfinished.lock().clone();
            for (Move { slots, to, .. }, existing) in unfinished {
                // The slots may have changed shards since, or their target may have been removed.
                let plan = self.control().plan_move(&slots, to);
                let carry_on = |_| ControlFlow::Continue(());
                plan.map_or(Ok(()), |plan| {
                    self.run(&plan.existing_keys(existing), carry_on).map(drop)
                })?;
                outpost.forget_moves_of(&slots);
            }
        }
        Ok(())
    }
}

impl<V> Outpost<V> {
    /// A later decision about slots replaces an unfinished move of them.
    pub(super) fn forget_moves_of(&self, slots: &SlotSet) {
        self.unfinished.lock().retain_mut(|(step, _)| {
            step.slots = step.slots.difference(slots);
            !step.slots.is_empty()
        });
    }
}

impl<V: Send + Sync + 'static> Control<'_, V> {
    /// The slots of a move that have yet to go.
    pub(crate) fn remote_remainder(&self, step: &Move) -> Result<SlotSet> {
        let remotes = &self.shared.remotes;
        if remotes.get(step.from).is_some() && remotes.get(step.to).is_some() {
            let message = "slots cannot go from one server to another: bring them back first";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let holdings = self.holdings();
        let held_by = |shard| holdings.iter().find(|it| it.0 == shard).map(|it| it.1.clone());
        let left = step.slots.difference(&held_by(step.to).unwrap_or_default());
        match left.difference(&held_by(step.from).unwrap_or_default()).iter().next() {
            Some(slot) => {
                Err(refused(format!("{} does not own slot {slot}: make a new plan", step.from)))
            }
            None => Ok(left),
        }
    }

    pub(crate) fn remote_problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for outpost in self.shared.remotes.all() {
            let unfinished = outpost.unfinished.lock().clone();
            problems.extend(unfinished.into_iter().map(|(step, _)| Problem::Unfinished(step)));
            let (shard, keys) = (outpost.id, outpost.leftovers.lock().len());
            problems.extend((keys > 0).then_some(Problem::Leftovers { shard, keys }));
        }
        problems
    }
}
