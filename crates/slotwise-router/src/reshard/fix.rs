//! Mends what `check` finds, as `redis-cli --cluster fix` does.

use slotwise_core::{Result, Slot};

use super::{CheckReport, OnConflict, OpenSlot, Problem, Selection, SlotMove};
use crate::{Life, ShardId, SlotMark, SlotSet, control::Control, shared::Handle};

impl<V: Send + Sync + 'static> Handle<V> {
    pub(crate) fn fix(&self) -> Result<CheckReport> {
        // Keys can move only once their slots have owners, and every node knows them.
        self.operate(|control| control.restore_ownership())?;
        let open_slots = self.control().open_slots();
        for open in open_slots {
            if self.control().reopen(open) {
                SlotMove::resume(self, open).finish()?;
            }
        }
        self.fix_remotes()?;
        let problems = self.control().check().problems;
        for problem in problems {
            if let Problem::StrayKeys { shard, slots } = problem {
                slots.iter().try_for_each(|slot| self.return_strays(slot, shard))?;
            }
        }
        Ok(self.control().check())
    }

    /// The owner's keys are the ones that clients have been seeing, so they win.
    fn return_strays(&self, slot: Slot, from: ShardId) -> Result<()> {
        let Some(to) = self.control().owner_of(slot) else { return Ok(()) };
        let (open, batch) = (OpenSlot { slot, from, to }, Selection::First(256));
        while self.move_keys(open, batch, OnConflict::KeepTheirs, |_| Ok(()))? > 0 {}
        let mut control = self.control();
        let holder = control.node(control.master_of(from)?);
        holder.discard([slot].into_iter(), &mut control.deferred);
        Ok(())
    }
}

impl<V: Send + Sync + 'static> Control<'_, V> {
    fn restore_ownership(&mut self) -> Result<()> {
        for problem in self.check().problems {
            match problem {
                Problem::Uncovered(slots) | Problem::Contested(slots) => self.cover(&slots)?,
                Problem::Disagrees(node) => {
                    for other in self.state.nodes() {
                        self.meet(node, other)?;
                    }
                }
                _ => {}
            }
        }
        // A master's claim counts only with nodes that know it, so it is repeated once they do.
        self.settle();
        for (_, master) in self.masters() {
            self.tell(master, |gossip, _| gossip.announce());
        }
        Ok(())
    }

    /// Gives each slot to the shard with the most of its keys, or else with the fewest slots.
    fn cover(&mut self, slots: &SlotSet) -> Result<()> {
        let mut masters = self.masters();
        masters.retain(|&(_, master)| self.node(master).life() == Life::Running);
        masters.sort_by_key(|&(_, master)| self.ask(master, |gossip| gossip.slots().len()));
        let mut gains = vec![Vec::new(); masters.len()];
        for slot in slots.iter() {
            let keys = |at: &usize| self.node(masters[*at].1).usage_of(slot).entries;
            if let Some(at) = (0..masters.len()).rev().max_by_key(keys) {
                gains[at].push(slot);
            }
        }
        let mut gains = masters.into_iter().zip(gains).filter(|(_, slots)| !slots.is_empty());
        gains.try_for_each(|((shard, _), slots)| self.assign(&SlotSet::from_iter(slots), shard))
    }

    /// Readies a move to be finished, if its source is the owner and has begun. Otherwise no client
    /// has been sent to the target: its marks are cleared, and any keys there are strays.
    fn reopen(&mut self, open: OpenSlot) -> bool {
        let OpenSlot { slot, from, to } = open;
        let mark_of = |shard| {
            let master = self.master_of(shard).ok()?;
            self.node(master).view.lock().marks.get(&slot).copied()
        };
        let is_migrating = mark_of(from) == Some(SlotMark::Migrating(to));
        let is_importing = mark_of(to) == Some(SlotMark::Importing(from));
        if is_migrating
            && from != to
            && self.owner_of(slot) == Some(from)
            && self.master_of(to).is_ok()
        {
            self.open(open);
            return true;
        }
        for (shard, is_marked) in [(from, is_migrating), (to, is_importing)] {
            if is_marked {
                self.mark(shard, slot, None);
            }
        }
        false
    }
}
