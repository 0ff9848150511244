//! Shards that are real servers, outside the process.
//!
//! A slot is always wholly here or wholly there. A move copies its keys while the old side goes on
//! serving, copies again what changed meanwhile, and switches sides with writers held for the last
//! few keys. So a move that fails leaves every slot served, and at worst some copies to delete.
//!
//! A call reaches this module only after a node has refused it, so local slots pay nothing.

#[cfg(feature = "async")]
mod async_client;
mod bulk;
mod call;
mod changes;
mod export;
mod import;
mod moves;
mod operator;
mod outpost;
pub mod protocol;
mod scratch;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

#[cfg(feature = "async")]
pub use async_client::AsyncClient;
pub(crate) use call::Intent;
pub(crate) use changes::Changes;
pub use moves::ExistingKeys;
pub(crate) use outpost::Outpost;
use parking_lot::{Mutex, RwLock};
use slotwise_core::{Key, Slot};

use crate::{ShardId, SlotSet};

/// A cluster's remote shards.
pub(crate) struct Remotes<V> {
    outposts: RwLock<Vec<Arc<Outpost<V>>>>,
    ever_added: AtomicBool,
    /// The slots that are on a server or may leave for one. While a task holds this, it can run a
    /// call on any other slot without touching the network.
    abroad: RwLock<SlotSet>,
    /// Counts the events after which a listing in progress could miss keys: slots coming back.
    returns: AtomicU64,
    /// Held through a move, since its two ends keep one record of changes.
    moving: Mutex<()>,
}

impl<V> Remotes<V> {
    pub fn new() -> Self {
        let (outposts, ever_added, abroad, returns, moving) = Default::default();
        Self { outposts, ever_added, abroad, returns, moving }
    }

    #[inline]
    pub fn are_in_use(&self) -> bool {
        self.ever_added.load(SeqCst)
    }

    pub fn all(&self) -> Vec<Arc<Outpost<V>>> {
        self.outposts.read().clone()
    }

    pub fn get(&self, shard: ShardId) -> Option<Arc<Outpost<V>>> {
        self.outposts.read().iter().find(|outpost| outpost.id == shard).cloned()
    }

    pub fn serving(&self, slot: Slot) -> Option<Arc<Outpost<V>>> {
        self.outposts.read().iter().find(|outpost| outpost.slots().contains(slot)).cloned()
    }

    /// The shards that serve one of these keys. A batch of local keys waits for no other.
    fn serving_any(&self, keys: impl Iterator<Item = impl Key> + Clone) -> Vec<Arc<Outpost<V>>> {
        let mut outposts = self.all();
        outposts.retain(|outpost| {
            let slots = outpost.slots();
            !slots.is_empty() && keys.clone().any(|key| slots.contains(Slot::of(key)))
        });
        outposts
    }

    pub fn holdings(&self) -> Vec<(ShardId, SlotSet)> {
        self.outposts.read().iter().map(|outpost| (outpost.id, outpost.slots())).collect()
    }

    /// Declares that `leaving` may go to a server from now on, besides the slots that are on one.
    fn expect_departure(&self, leaving: &SlotSet) {
        let abroad = self.holdings().iter().fold(leaving.clone(), |all, held| all.union(&held.1));
        *self.abroad.write() = abroad;
    }
}
