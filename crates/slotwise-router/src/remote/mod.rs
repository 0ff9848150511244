//! Shards that are real servers, outside the process.
//!
//! A slot is always wholly here or wholly there. A move copies its keys while the old side goes on
//! serving, copies again what changed meanwhile, and switches sides with writers held for the last
//! few keys. So a move that fails leaves every slot served, and at worst some copies to delete.
//!
//! A call reaches this module only after a node has refused it, so local slots pay nothing.

mod backend;
mod deadlines;
pub(crate) mod drops;
pub mod protocol;
pub(crate) mod scratch;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

pub(crate) use backend::{BATCH, RemoteBackend};
use parking_lot::{Mutex, MutexGuard, RwLock};
use slotwise_core::{Key, Result, Slot};

use crate::{Move, ShardId, SlotSet, errors::refused};

/// A cluster's remote shards.
pub(crate) struct Remotes<V> {
    backends: RwLock<Vec<Arc<RemoteBackend<V>>>>,
    ever_added: AtomicBool,
    /// The slots that are on a server or may leave for one. While a task holds this, it can run a
    /// call on any other slot without touching the network.
    pub remote_slots: RwLock<SlotSet>,
    /// Rises when slots come back or a shard is removed. A scan in progress then starts again.
    pub generation: AtomicU64,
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

    pub fn add(&self, backend: RemoteBackend<V>) {
        self.backends.write().push(Arc::new(backend));
        self.ever_added.store(true, SeqCst);
    }

    pub fn remove(&self, shard: ShardId) {
        // A scan's cursor holds an index into this list, and the later indexes now change.
        self.generation.fetch_add(1, SeqCst);
        self.backends.write().retain(|backend| backend.id != shard);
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
    pub fn serving_any(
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

    /// The server at one end of a move, if there is one.
    pub fn end_of(&self, step: &Move) -> Option<Arc<RemoteBackend<V>>> {
        self.get(step.from).or_else(|| self.get(step.to))
    }

    pub fn begin_moving(&self, leaving: &SlotSet) -> Result<Moving<'_, V>> {
        let busy = || refused("slots are moving to or from a server: wait for that to end");
        let moving = Moving { remotes: self, _only_one: self.moving.try_lock().ok_or_else(busy)? };
        self.update_remote_slots(leaving);
        Ok(moving)
    }

    /// Sets `remote_slots` to the slots that are on a server, and those that are `leaving` for one.
    fn update_remote_slots(&self, leaving: &SlotSet) {
        let remote_slots =
            self.holdings().iter().fold(leaving.clone(), |all, held| all.union(&held.1));
        *self.remote_slots.write() = remote_slots;
    }
}

/// Held during a move to or from a server, so that only one runs.
pub(crate) struct Moving<'a, V> {
    remotes: &'a Remotes<V>,
    _only_one: MutexGuard<'a, ()>,
}

impl<V> Drop for Moving<'_, V> {
    fn drop(&mut self) {
        self.remotes.update_remote_slots(&SlotSet::default());
    }
}
