//! The control plane: it runs gossip and replication, and carries out what an operator asks.
//!
//! One lock makes each of its steps atomic, and requests for keys never take it. Locks are taken in
//! this order: the count of moves, the control plane, a node's view, a partition, a node's backlog.

mod driver;
mod handle;
mod nodes;
mod reentry;
mod restore;
mod shared;
mod tick;
mod timeout;

pub(crate) use handle::{Handle, WeakHandle};
use reentry::Inside;
pub(crate) use shared::Shared;
use slotwise_core::{Result, Slot, raw::sync::MutexGuard};
use tick::Timers;
pub(crate) use timeout::Timeout;

use crate::{
    NodeId, ShardId, SlotSet, membership::Members, ownership::Ownership, replication::Replication,
};

/// The locked control plane. Each part works on its own state and on the parts below it.
pub(crate) struct Control<'a, V: Send + Sync + 'static> {
    pub shared: &'a Shared<V>,
    timers: MutexGuard<'a, Timers>,
    pub ownership: Ownership<'a, V>,
    pub replication: Replication<'a, V>,
    _inside: Inside,
    /// Declared last, because it drops values once every lock is released.
    pub members: Members<'a, V>,
}

/// Short forms of the most common calls.
impl<V: Send + Sync + 'static> Control<'_, V> {
    pub fn assign(&mut self, slots: &SlotSet, to: ShardId) -> Result<()> {
        self.ownership.assign(&mut self.members, slots, to)
    }

    pub fn holdings(&self) -> Vec<(ShardId, SlotSet)> {
        self.ownership.holdings(&self.members)
    }

    pub fn owner_of(&self, slot: Slot) -> Option<ShardId> {
        self.ownership.owner_of(&self.members, slot)
    }

    /// Writes the folder's file of nodes, if that is out of date.
    pub fn save(&mut self) -> Result<()> {
        self.ownership.save(&mut self.members)
    }

    pub fn flush(&mut self, master: NodeId) {
        self.replication.flush(&mut self.members, master);
    }
}

/// After a failure the next step tries again, and an operator's call reports it.
impl<V: Send + Sync + 'static> Drop for Control<'_, V> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            _ = self.save();
        }
    }
}
