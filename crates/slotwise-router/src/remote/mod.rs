//! Shards that are real servers, outside the process.
//!
//! A slot is always wholly here or wholly there. A move copies its keys while the old side goes on
//! serving, copies again what changed meanwhile, and switches sides with writers held for the last
//! few keys. So a move that fails leaves every slot served, and at worst some copies to delete.
//!
//! A call on a server is a [`RemoteCall`]. A read goes through `lookup`, and fills the `near` cache. Any
//! other operation runs on a [`Stage`]. All of them are futures, which a thread blocks on.

mod backend;
mod batches;
mod call;
mod deadlines;
pub(crate) mod drops;
mod events;
mod gate;
mod landing;
mod lease;
mod listing;
mod loads;
mod lookup;
mod near;
pub mod protocol;
mod race;
mod record;
mod refresh;
pub(crate) mod scratch;
mod stage;
mod stats;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{
            AtomicU64,
            Ordering::{Relaxed, SeqCst},
        },
    },
    time::Duration,
};

pub(crate) use backend::{BATCH, RemoteBackend};
pub(crate) use call::RemoteCall;
pub(crate) use gate::Stopped;
pub(crate) use lookup::Lookup;
use near::Near;
pub(crate) use near::{Aged, Cloned, ReturnAs, Shared};
use parking_lot::{Mutex, MutexGuard, RwLock};
use protocol::{Executor, Remote};
pub(crate) use race::Race;
use slotwise_core::{Codec, Key, Result, Slot, raw::StoreConfig};
pub(crate) use stage::{Access, Scope, Stage};
pub use stats::RemoteStats;

use crate::{Move, ShardId, SlotSet, errors::refused};

/// What a cluster has once it has had a remote shard.
struct InUse {
    executor: &'static dyn Executor,
    /// `remote_slots` as bits, to be read with no lock.
    hints: Box<[AtomicU64]>,
}

/// A cluster's remote shards.
pub(crate) struct Remotes<V> {
    backends: RwLock<Vec<Arc<RemoteBackend<V>>>>,
    in_use: OnceLock<InUse>,
    near: OnceLock<Arc<Near<V>>>,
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
        let (backends, in_use, near, remote_slots, generation, moving) = Default::default();
        Self { backends, in_use, near, remote_slots, generation, moving }
    }

    #[inline(always)]
    pub fn are_in_use(&self) -> bool {
        self.in_use.get().is_some()
    }

    /// Whether a slot is on a server, or may be leaving for one.
    pub fn may_have(&self, slot: Slot) -> bool {
        let index = usize::from(slot.index());
        self.in_use
            .get()
            .is_some_and(|it| it.hints[index / 64].load(Relaxed) >> (index % 64) & 1 == 1)
    }

    /// Blocks this thread for the output of a call on the servers, of which there must have been one.
    pub fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        self.in_use.get().expect("remote shards are in use").executor.wait(call)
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
        self.backends.read().iter().find(|backend| backend.serves(slot)).cloned()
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
        let mut bits = [0; Slot::COUNT / 64];
        remote_slots
            .iter()
            .for_each(|it| bits[usize::from(it.index() / 64)] |= 1 << (it.index() % 64));
        let hints = self.in_use.get().into_iter().flat_map(|it| &it.hints);
        hints.zip(bits).for_each(|(hint, bits)| hint.store(bits, Relaxed));
        *self.remote_slots.write() = remote_slots;
    }
}

impl<V: Send + Sync + 'static> Remotes<V> {
    pub fn add(
        &self,
        id: ShardId,
        server: Arc<dyn Remote>,
        config: &Arc<StoreConfig<V>>,
        codec: Arc<impl Codec<V>>,
    ) {
        let near = |bounds| {
            self.near.get_or_init(|| Arc::new(Near::new(bounds, config.options()))).clone()
        };
        let (near, executor) = (server.features().near.map(near), server.executor());
        self.backends.write().push(Arc::new(RemoteBackend::new(id, (server, near), config, codec)));
        let hints = (0..Slot::COUNT / 64).map(|_| AtomicU64::new(0)).collect();
        self.in_use.get_or_init(|| InUse { executor, hints });
    }

    /// What a key holds, if the near cache knows.
    #[inline(always)]
    pub fn near_copy<F: ReturnAs<V>>(
        &self,
        key: &impl Key,
        lookup: Lookup,
    ) -> Option<Option<F::Out>> {
        self.near.get()?.get::<F>(key, lookup.counts())
    }

    /// Begins a call on the server that has `slot`, if one does.
    pub async fn begin_call(
        &self,
        slot: Slot,
        max_wait: Duration,
    ) -> Result<Option<RemoteCall<V>>> {
        let Some(backend) = self.may_have(slot).then(|| self.serving(slot)).flatten() else {
            return Ok(None);
        };
        Ok(Some(RemoteCall::begin(&backend, max_wait).await?)
            .filter(|remote_call| remote_call.serves(slot)))
    }

    /// Makes the servers that have any of these slots announce their changes.
    pub async fn announce_changes(&self, slots: &SlotSet) -> Result<()> {
        for backend in self.all() {
            if !backend.slots().intersection(slots).is_empty() {
                backend.announce_changes().await?;
            }
        }
        Ok(())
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
