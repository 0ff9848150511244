//! Shards that are real servers, outside the process.
//!
//! A slot is always wholly here or wholly there. A move copies its keys while the old side goes on
//! serving, copies again what changed meanwhile, and switches sides with writers held for the last
//! few keys. So a move that fails leaves every slot served, and at worst some copies to delete.
//!
//! A call reaches this module only after a node has refused it, so local slots pay nothing.

#[cfg(feature = "async")]
mod async_client;
mod backend;
mod bulk;
mod call;
mod changes;
mod deadlines;
mod drops;
mod export;
mod import;
mod moves;
mod operator;
pub mod protocol;
mod scratch;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

#[cfg(feature = "async")]
pub use async_client::{AsyncClient, WeakAsyncClient};
pub(crate) use backend::RemoteBackend;
pub(crate) use call::Intent;
pub(crate) use changes::Changes;
pub use moves::ExistingKeys;
use parking_lot::{Mutex, RwLock};
use slotwise_core::{Key, Slot};

use crate::{ShardId, SlotSet};

/// A cluster's remote shards.
pub(crate) struct Remotes<V> {
    backends: RwLock<Vec<Arc<RemoteBackend<V>>>>,
    ever_added: AtomicBool,
    /// The slots that are on a server or may leave for one. While a task holds this, it can run a
    /// call on any other slot without touching the network.
    remote_slots: RwLock<SlotSet>,
    /// Rises when slots come back or a shard is removed. A scan in progress then starts again.
    generation: AtomicU64,
    /// Allows one move at a time, since each end of a move has only one record of changes.
    moving: Mutex<()>,
}

impl<V> Remotes<V> {
    pub fn new() -> Self {
        let (backends, ever_added, remote_slots, generation, moving) = Default::default();
        Self { backends, ever_added, remote_slots, generation, moving }
    }

    #[inline]
    pub fn are_in_use(&self) -> bool {
        self.ever_added.load(SeqCst)
    }

    pub fn all(&self) -> Vec<Arc<RemoteBackend<V>>> {
        self.backends.read().clone()
    }

    pub fn get(&self, shard: ShardId) -> Option<Arc<RemoteBackend<V>>> {
        self.backends.read().iter().find(|backend| backend.id == shard).cloned()
    }

    pub fn serving(&self, slot: Slot) -> Option<Arc<RemoteBackend<V>>> {
        self.backends.read().iter().find(|backend| backend.slots().contains(slot)).cloned()
    }

    /// The shards that serve one of these keys. A batch of local keys waits for no other.
    fn serving_any(
        &self,
        keys: impl Iterator<Item = impl Key> + Clone,
    ) -> Vec<Arc<RemoteBackend<V>>> {
        let mut backends = self.all();
        backends.retain(|backend| {
            let slots = backend.slots();
            !slots.is_empty() && keys.clone().any(|key| slots.contains(Slot::of(key)))
        });
        backends
    }

    pub fn holdings(&self) -> Vec<(ShardId, SlotSet)> {
        self.backends.read().iter().map(|backend| (backend.id, backend.slots())).collect()
    }

    /// Sets `remote_slots` to the slots that are on a server, and those that are `leaving` for one.
    fn update_remote_slots(&self, leaving: &SlotSet) {
        let remote_slots =
            self.holdings().iter().fold(leaving.clone(), |all, held| all.union(&held.1));
        *self.remote_slots.write() = remote_slots;
    }
}
