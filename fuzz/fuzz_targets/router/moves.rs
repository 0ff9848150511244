//! Changes of shards, and moves that are stepped, reversed, abandoned and cancelled.

use std::ops::ControlFlow;

use arbitrary::Arbitrary;
use slotwise::{
    ErrorKind, Result, Slot,
    cluster::{Balance, Plan, SetSlot, ShardId},
};

use crate::world::{Name, World, pick};

const MAX_SHARDS: usize = 5;

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Reshard {
    AddShard,
    RemoveShard(u8),
    HandOver {
        slot: Name,
        to: u8,
    },
    Begin {
        slot: Name,
        to: u8,
    },
    Step {
        which: u8,
        keys: u8,
    },
    Reverse {
        which: u8,
    },
    Finish {
        which: u8,
    },
    Abandon {
        which: u8,
    },
    /// Only the first step of a move, as if the tool that made it had died.
    MarkImporting {
        slot: Name,
        on: u8,
    },
    Run {
        goal: Goal,
        key_by_key: bool,
        reports_until_cancel: u8,
    },
    Fix,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Goal {
    Slots,
    Bytes,
    Traffic,
    Weigh { shard: u8, weight: u8 },
    Drain(u8),
}

impl World {
    pub fn reshard(&mut self, reshard: Reshard) {
        // Most arbitrary requests make no sense. A refusal must leave the invariants standing.
        let Err(error) = self.try_reshard(reshard) else { return };
        let is_excused = match error.kind() {
            ErrorKind::Topology => !matches!(reshard, Reshard::Fix | Reshard::AddShard),
            ErrorKind::InvalidArgument => !matches!(reshard, Reshard::Fix | Reshard::AddShard),
            _ => false,
        };
        assert!(is_excused || self.outage.is_some(), "{reshard:?} failed: {error:?}");
    }

    pub fn is_half_moved(&self, slot: Slot) -> bool {
        let views = self.cluster.nodes().into_iter().map(|node| node.topology().unwrap());
        views.flat_map(|view| view.open_slots).any(|open| open.0 == slot)
    }

    fn try_reshard(&mut self, reshard: Reshard) -> Result<()> {
        let cluster = self.cluster.clone();
        match reshard {
            Reshard::AddShard if cluster.shards().len() == MAX_SHARDS => {}
            Reshard::AddShard => _ = cluster.add_shard()?,
            Reshard::RemoveShard(shard) => cluster.remove_shard(self.shard(shard))?,
            Reshard::HandOver { slot, to } => {
                cluster.move_slots(slot.slot(), self.shard(to))?;
                assert_eq!(cluster.owner_of(slot.slot()), Some(self.shard(to)));
            }
            Reshard::Begin { slot, to } => {
                self.moves.push(cluster.begin_move(slot.slot(), self.shard(to))?);
            }
            Reshard::Step { which, keys } => {
                if let Some(moving) = pick(self.moves.iter().collect(), which) {
                    assert!(moving.step(usize::from(keys % 3))? <= usize::from(keys % 3));
                }
            }
            Reshard::Reverse { which } => {
                pick(self.moves.iter_mut().collect(), which).map(|it| it.reverse()).transpose()?;
            }
            Reshard::Finish { which } => {
                // The handle is kept, to be used again once its move is over.
                if let Some(moving) = pick(self.moves.iter().collect(), which) {
                    moving.finish()?;
                    assert_eq!(
                        cluster.owner_of(moving.open_slot().slot),
                        Some(moving.open_slot().to)
                    );
                }
            }
            Reshard::Abandon { which } => {
                if let Some(at) = pick((0..self.moves.len()).collect(), which) {
                    drop(self.moves.swap_remove(at));
                }
            }
            Reshard::MarkImporting { slot, on } if !self.is_half_moved(slot.slot()) => {
                let owner = cluster.master_of(cluster.owner_of(slot.slot()).unwrap())?;
                let target = cluster.master_of(self.shard(on))?;
                target.set_slot(slot.slot(), SetSlot::Importing(owner.id()))?;
            }
            Reshard::MarkImporting { .. } => {}
            Reshard::Run { goal, key_by_key, reports_until_cancel } => {
                let plan = self.plan(goal)?;
                let plan = if key_by_key { plan.key_by_key() } else { plan };
                let mut left =
                    if key_by_key { reports_until_cancel % 8 } else { reports_until_cancel };
                cluster.run_with_progress(&plan, |_| {
                    self.check_owners();
                    left = left.saturating_sub(1);
                    if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                })?;
            }
            Reshard::Fix => {
                let report = cluster.fix()?;
                assert!(report.is_healthy() || self.outage.is_some(), "{report}");
            }
        }
        Ok(())
    }

    fn plan(&self, goal: Goal) -> Result<Plan> {
        self.cluster.plan(match goal {
            Goal::Slots => Balance::Slots,
            Goal::Bytes => Balance::Bytes,
            Goal::Traffic => Balance::Traffic,
            Goal::Weigh { shard, weight } => {
                Balance::Weights(vec![(self.shard(shard), (weight % 4).into())])
            }
            Goal::Drain(shard) => return self.cluster.plan_drain(self.shard(shard)),
        })
    }

    pub fn shard(&self, choice: u8) -> ShardId {
        pick(self.cluster.shards(), choice).unwrap()
    }
}
