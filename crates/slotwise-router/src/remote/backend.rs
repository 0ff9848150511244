//! What this process keeps for one remote shard.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use slotwise_core::{
    Codec, Error, ErrorKind, Result, Slot,
    raw::{StoreConfig, Target},
};

use super::{
    events::Publisher,
    gate::{Gate, Stopped},
    near::Near,
    protocol::{Announcements, Change, Detail, Executor, Features, Remote, Trust},
    record::Record,
    scratch::Scratch,
};
use crate::{ExistingKeys, Move, ShardId, SlotSet, node::Changes};

/// How many keys go to a server in one pipeline.
pub(crate) const BATCH: usize = 4096;

/// A key that a move has left on the server, and the hash of its value there.
pub(crate) type Leftover = (Vec<u8>, u64);

/// What a key holds, and how long a near cache may keep that.
pub(super) type Read = (Option<Record>, Option<Arc<Trust>>);

pub(crate) struct RemoteBackend<V> {
    pub id: ShardId,
    pub server: Arc<dyn Remote>,
    pub features: Features,
    pub executor: &'static dyn Executor,
    pub scratch: Scratch<V>,
    pub(super) near: Option<Arc<Near<V>>>,
    slots: Arc<Mutex<SlotSet>>,
    pub gate: Gate,
    announcements: OnceLock<Box<dyn Announcements>>,
    pub changes: Changes,
    /// Keys on the server in slots that it does not serve, left there by a move.
    pub leftovers: Mutex<Vec<Leftover>>,
    /// How many keys stayed on the server when each slot came back, as the codec cannot read them.
    pub unreadable: Mutex<HashMap<Slot, usize>>,
    /// What remains of moves that failed.
    pub unfinished: Mutex<Vec<(Move, ExistingKeys)>>,
}

impl<V: Send + Sync + 'static> RemoteBackend<V> {
    pub(super) fn new(
        id: ShardId,
        (server, near): (Arc<dyn Remote>, Option<Arc<Near<V>>>),
        config: &Arc<StoreConfig<V>>,
        codec: Arc<impl Codec<V>>,
    ) -> Self {
        near.iter().for_each(|near| server.listen(Arc::downgrade(near) as _));
        Self {
            id,
            features: server.features(),
            executor: server.executor(),
            server,
            scratch: Scratch::new(config, codec),
            near,
            slots: Arc::default(),
            gate: Gate::default(),
            announcements: OnceLock::new(),
            changes: Changes::default(),
            leftovers: Mutex::default(),
            unreadable: Mutex::default(),
            unfinished: Mutex::default(),
        }
    }

    /// Gives up slots. Their keys are written elsewhere from now on, which no ticket or near copy
    /// would hear of.
    pub fn lose(&self, slots: &SlotSet, _: &Stopped<'_>) {
        let left = self.slots().difference(slots);
        *self.slots.lock() = left;
        for slot in slots.iter() {
            self.scratch.store.write_at_once(Target::partition(slot), |it| it.void_tickets());
        }
        self.near.iter().for_each(|near| near.forget_where(slots, |_| true));
    }

    /// From now on, the cluster's subscribers hear of changes on the server.
    pub async fn announce_changes(&self) -> Result<()> {
        let publisher = || Box::new(Publisher::new(self.scratch.store.config(), &self.slots));
        self.announcements.get_or_init(|| self.server.announce(publisher())).connect().await
    }

    /// What each key holds, with all its times.
    pub async fn records(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Record>>> {
        self.read(keys, Detail::Deadline).await.into_iter().map(|read| Ok(read?.0)).collect()
    }

    pub(super) async fn read(&self, keys: &[Vec<u8>], detail: Detail) -> Vec<Result<Read>> {
        let sides = self.scratch.sides;
        let mut found = self.server.read(&sides.names(keys), detail).await.into_iter();
        let read = |_| {
            let value = found.next().expect("each name has an outcome");
            let markers = Vec::from_iter(found.by_ref().take(sides.len()));
            let markers = markers.into_iter().map(|it| Ok(it?.stored)).collect::<Result<Vec<_>>>();
            let (value, markers) = (value?, markers?);
            Ok((sides.record(&mut [value.stored].into_iter().chain(markers)), value.trust))
        };
        keys.iter().map(read).collect()
    }
}

impl<V> RemoteBackend<V> {
    /// The slots that it serves.
    pub fn slots(&self) -> SlotSet {
        self.slots.lock().clone()
    }

    pub fn serves(&self, slot: Slot) -> bool {
        self.slots.lock().contains(slot)
    }

    pub fn refuse_labels(&self, slot: Slot) -> Error {
        let message =
            format!("slot {slot} is on a server, as {}, where entries cannot have labels", self.id);
        Error::new(ErrorKind::Unsupported, message)
    }

    /// Blocks this thread for the output of a call on the server.
    pub fn wait<T>(&self, call: impl Future<Output = T>) -> T {
        self.executor.wait(call)
    }

    pub(crate) fn gain(&self, slots: &SlotSet) {
        let mut held = self.slots.lock();
        *held = held.union(slots);
        self.unreadable.lock().retain(|&slot, _| !slots.contains(slot));
    }

    /// A later decision about slots replaces an unfinished move of them.
    pub fn forget_moves_of(&self, slots: &SlotSet) {
        self.unfinished.lock().retain_mut(|(step, _)| {
            step.slots = step.slots.difference(slots);
            !step.slots.is_empty()
        });
    }

    /// Deletes the leftovers, apart from those that another process has written since. It must
    /// succeed before their slots go to the server, or a key removed meanwhile would come back.
    pub(crate) fn delete_leftovers(&self) -> Result<()> {
        self.delete_chosen_leftovers(|keys, hashes| {
            let found = self.wait(self.server.read(&keys, Detail::Value));
            let found = found.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
            let found =
                found.map(|found| found.stored.map(|it| self.server.value_hash(&it.payload)));
            let mut is_ours = found.zip(hashes).map(|(found, ours)| found == Some(ours));
            Ok(keys.into_iter().filter(|_| is_ours.next() == Some(true)).collect())
        })
    }

    /// Deletes leftovers that have only just been read, without reading them again.
    pub(crate) fn delete_leftovers_unchecked(&self) -> Result<()> {
        self.delete_chosen_leftovers(|keys, _| Ok(keys))
    }

    fn delete_chosen_leftovers(
        &self,
        choose: impl Fn(Vec<Vec<u8>>, Vec<u64>) -> Result<Vec<Vec<u8>>>,
    ) -> Result<()> {
        loop {
            let (keys, hashes): (Vec<_>, _) =
                self.leftovers.lock().iter().rev().take(BATCH).cloned().unzip();
            let count = keys.len();
            if count == 0 {
                return Ok(());
            }
            let removals = choose(keys, hashes)?.into_iter().map(|key| (key, Change::Remove));
            self.wait(self.server.write_durably(removals.collect()))
                .into_iter()
                .try_for_each(|it| it.map(drop))?;
            let mut leftovers = self.leftovers.lock();
            let kept = leftovers.len() - count;
            leftovers.truncate(kept);
            if kept == 0 {
                leftovers.shrink_to_fit();
            }
        }
    }
}
