use std::ops::ControlFlow;

use slotwise_core::{Result, Slot};

use super::remotes;
use crate::{Balance, CheckReport, Cluster, Plan, Progress, ShardId, SlotMove, SlotSet, reshard};

/// # Scaling
///
/// Clients carry on through all of these. A move keeps deadlines, fires no event, and takes no
/// shard over its bound: the target evicts to make room first.
///
/// A move fails with [`TooLarge`](slotwise_core::ErrorKind::TooLarge) at a slot that the target
/// could never hold, and with [`Unreachable`](slotwise_core::ErrorKind::Unreachable) while either
/// master is not serving or is cut off from one of its replicas. Slots that have moved by then stay
/// moved, and the call can be repeated.
impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// Adds a shard that owns no slot, with as many replicas as the builder was given.
    pub fn add_shard(&self) -> Result<ShardId> {
        let replicas = self.handle.settings.replicas;
        self.handle.operate(|control| {
            control.members.expect_room(1 + replicas)?;
            let shard = control.add_shard()?;
            (0..replicas).try_for_each(|_| control.add_replica(shard).map(drop))?;
            Ok(shard)
        })
    }

    /// Removes a shard and its nodes. It is refused while the shard owns or imports a slot.
    pub fn remove_shard(&self, shard: ShardId) -> Result<()> {
        match self.handle.remotes.get(shard) {
            Some(backend) => remotes::remove_remote(&self.handle, &backend),
            None => self.handle.operate(|control| control.remove_shard(shard)),
        }
    }

    /// Gives every shard the same number of slots, moving as few as it can.
    pub fn rebalance(&self) -> Result<Progress> {
        self.run(&self.plan(Balance::Slots)?)
    }

    /// Moves all of a shard's slots to the others, sparing those that were drained before if it can.
    /// A later rebalance fills it again.
    pub fn drain(&self, shard: ShardId) -> Result<Progress> {
        self.run(&self.plan_drain(shard)?)
    }

    /// Moves a [`Slot`] or a [`SlotSet`] to a shard, from wherever they are.
    pub fn move_slots(&self, slots: impl Into<SlotSet>, to: ShardId) -> Result<Progress> {
        self.run(&self.plan_move(slots, to)?)
    }

    /// The moves that would even out the shards. A measured load counts as even within 2%.
    pub fn plan(&self, balance: Balance) -> Result<Plan> {
        reshard::plan(&self.handle.control(), &balance)
    }

    /// The moves that [`drain`](Self::drain) would make.
    pub fn plan_drain(&self, shard: ShardId) -> Result<Plan> {
        reshard::plan_drain(&self.handle.control(), shard)
    }

    /// The moves that [`move_slots`](Self::move_slots) would make.
    pub fn plan_move(&self, slots: impl Into<SlotSet>, to: ShardId) -> Result<Plan> {
        let slots = slots.into();
        reshard::plan_move(&self.handle.control(), &slots, to)
    }

    /// Carries out a plan, or what is left of it.
    pub fn run(&self, plan: &Plan) -> Result<Progress> {
        self.run_with_progress(plan, |_| ControlFlow::Continue(()))
    }

    /// [`run`](Self::run), calling `on_progress` after every few slots with no lock held.
    /// `Break` cancels the rest, and leaves no slot half moved.
    pub fn run_with_progress(
        &self,
        plan: &Plan,
        on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Progress> {
        reshard::run(&self.handle, plan, on_progress)
    }

    /// Marks a slot as MIGRATING and IMPORTING, for a move that the caller steps key by key.
    pub fn begin_move(&self, slot: Slot, to: ShardId) -> Result<SlotMove<V>> {
        SlotMove::begin(&self.handle, slot, to)
    }

    /// Looks for dead nodes, disagreements, slots without one owner, open moves and stray keys.
    pub fn check(&self) -> CheckReport {
        reshard::check(&self.handle.control())
    }

    /// Finishes open moves, gives every slot an owner, returns stray keys to it and makes the nodes
    /// meet. It restarts no node. Returns what [`check`](Self::check) finds afterwards.
    pub fn fix(&self) -> Result<CheckReport> {
        reshard::fix(&self.handle)
    }
}
