//! What this process keeps for one remote shard.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use slotwise_core::{
    Codec, ErrorKind, Result, Slot,
    raw::{Entry, StoreConfig},
};

use super::{
    drops::DropScope,
    protocol::{Change, KeyChange, ListCursor, Remote, Stored, Watch},
    scratch::{Fetched, Scratch},
};
use crate::{ExistingKeys, Move, ShardId, SlotSet, errors::unavailable, node::Changes};

/// How many keys go to a server in one pipeline.
pub(crate) const BATCH: usize = 4096;

/// How often a listing starts again because its server has restarted.
const MAX_LISTING_RESTARTS: u32 = 3;

/// A key that a move has left on the server, and the hash of its value there.
pub(crate) type Leftover = (Vec<u8>, u64);

pub(crate) struct RemoteBackend<V> {
    pub id: ShardId,
    pub(crate) server: Box<dyn Remote>,
    pub scratch: Scratch<V>,
    slots: Mutex<SlotSet>,
    /// Shared by every call in flight, so that slots come back only between calls.
    calls: RwLock<()>,
    /// Held by a call that reads and then writes a slot, so that such calls do not abort each other.
    slot_locks: Box<[Mutex<()>]>,
    pub(crate) changes: Changes,
    /// Keys on the server in slots that it does not serve, left there by a move.
    pub(crate) leftovers: Mutex<Vec<Leftover>>,
    /// How many keys stayed on the server when each slot came back, as the codec cannot read them.
    pub(crate) unreadable: Mutex<HashMap<Slot, usize>>,
    /// What remains of moves that failed.
    pub(crate) unfinished: Mutex<Vec<(Move, ExistingKeys)>>,
}

impl<V: Send + Sync + 'static> RemoteBackend<V> {
    pub(crate) fn new(
        id: ShardId,
        server: impl Remote,
        config: &Arc<StoreConfig<V>>,
        codec: Arc<impl Codec<V>>,
    ) -> Self {
        Self {
            id,
            server: Box::new(server),
            scratch: Scratch::new(config, codec),
            slots: Mutex::default(),
            calls: RwLock::default(),
            slot_locks: Slot::all().map(|_| Mutex::default()).collect(),
            changes: Changes::default(),
            leftovers: Mutex::default(),
            unreadable: Mutex::default(),
            unfinished: Mutex::default(),
        }
    }
}

impl<V: Send + Sync + 'static> RemoteBackend<V> {
    /// Those of the keys that have not expired by a clock of the app's own.
    pub(crate) fn live_keys(&self, keys: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        if self.scratch.store.config().options().clock.is_none() {
            return Ok(keys);
        }
        Ok(self.live(keys)?.map(|(key, _)| key).collect())
    }

    /// The entries of those of the keys that are still there, each as `item` shows it.
    pub(crate) fn entries<T>(
        &self,
        keys: Vec<Vec<u8>>,
        item: impl Fn(&Entry<V>) -> T,
    ) -> Result<Vec<T>> {
        let show = |(key, stored): (Vec<u8>, _)| {
            let fetched =
                Fetched::new(Slot::of(&key), std::slice::from_ref(&key), vec![Some(stored)]);
            let shown = self.scratch.run(fetched, |slot| slot.reader().entries().next().map(&item));
            shown.map(|(shown, _)| shown).transpose()
        };
        self.live(keys)?.filter_map(show).collect()
    }

    fn live(&self, keys: Vec<Vec<u8>>) -> Result<impl Iterator<Item = (Vec<u8>, Stored)>> {
        let found = self.server.read(&keys)?;
        let found = keys.into_iter().zip(found).filter_map(|(key, stored)| Some((key, stored?)));
        Ok(found.filter(|(key, stored)| self.scratch.is_live(key, stored)))
    }
}

impl<V> RemoteBackend<V> {
    /// The slots that it serves.
    pub fn slots(&self) -> SlotSet {
        self.slots.lock().clone()
    }

    pub(crate) fn gain(&self, slots: &SlotSet) {
        let mut held = self.slots.lock();
        *held = held.union(slots);
        self.unreadable.lock().retain(|&slot, _| !slots.contains(slot));
    }

    /// Gives up slots, with calls stopped.
    pub(crate) fn lose(&self, slots: &SlotSet, _stopped: &RwLockWriteGuard<'_, ()>) {
        let mut held = self.slots.lock();
        *held = held.difference(slots);
    }

    /// A later decision about slots replaces an unfinished move of them.
    pub fn forget_moves_of(&self, slots: &SlotSet) {
        self.unfinished.lock().retain_mut(|(step, _)| {
            step.slots = step.slots.difference(slots);
            !step.slots.is_empty()
        });
    }

    /// Begins a call. Until the guard is dropped, no slot leaves and the drops of values wait.
    pub(crate) fn enter(&self, max_wait: Duration) -> Result<(RwLockReadGuard<'_, ()>, DropScope)> {
        let drops = DropScope::begin();
        // A nested call must not queue behind a move that is waiting for the outer call.
        let call = match drops.is_outermost() {
            true => self.calls.try_read_for(max_wait),
            false => self.calls.try_read_recursive_for(max_wait),
        };
        call.map(|call| (call, drops)).ok_or_else(|| {
            unavailable(format!(
                "{} was handing slots back for over {max_wait:?}, and the call had no effect",
                self.id
            ))
        })
    }

    /// Waits for the calls in flight, and holds new ones.
    pub(crate) fn stop_calls(&self) -> RwLockWriteGuard<'_, ()> {
        self.calls.write()
    }

    pub(crate) fn lock_slot(&self, slot: Slot) -> MutexGuard<'_, ()> {
        self.slot_locks[usize::from(slot.index())].lock()
    }

    /// Makes a client's independent changes. For each, tells whether it had an effect.
    pub(crate) fn write(&self, changes: Vec<KeyChange>) -> Result<Vec<bool>> {
        self.write_and_record(changes, |changes| self.server.write(changes)).into_iter().collect()
    }

    pub(crate) fn commit(&self, watch: Box<dyn Watch>, changes: Vec<KeyChange>) -> Result<bool> {
        if changes.is_empty() {
            Ok(true)
        } else {
            self.write_and_record(changes, |it| watch.commit(it))
        }
    }

    /// The keys are recorded after the write, so that a move that reads them again sees the write.
    fn write_and_record<R>(
        &self,
        changes: Vec<KeyChange>,
        write: impl FnOnce(Vec<KeyChange>) -> R,
    ) -> R {
        let keys = changes.iter().map(|(key, _)| key.clone()).collect();
        let outcome = write(changes);
        self.changes.note(keys);
        outcome
    }

    /// Calls `visit` with each page of the keys in `slots`, or of those that have a tag.
    /// A key may come twice.
    pub(crate) fn pages(
        &self,
        slots: &SlotSet,
        tag: Option<&[u8]>,
        mut visit: impl FnMut(Vec<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        let (mut next, mut restarts) = (Some(ListCursor::START).filter(|_| !slots.is_empty()), 0);
        while let Some(cursor) = next {
            match self.server.list(slots, tag, cursor) {
                Ok(page) => {
                    visit(page.keys)?;
                    next = page.next;
                }
                Err(error)
                    if error.kind() == ErrorKind::Conflict && restarts < MAX_LISTING_RESTARTS =>
                {
                    (next, restarts) = (Some(ListCursor::START), restarts + 1);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(crate) fn keys(&self, slots: &SlotSet, tag: Option<&[u8]>) -> Result<HashSet<Vec<u8>>> {
        let mut keys = HashSet::new();
        let listed = self.pages(slots, tag, |page| {
            keys.extend(page);
            Ok(())
        });
        listed.map(|()| keys)
    }

    /// Deletes the leftovers, apart from those that another process has written since. It must
    /// succeed before their slots go to the server, or a key removed meanwhile would come back.
    pub(crate) fn delete_leftovers(&self) -> Result<()> {
        self.delete_chosen_leftovers(|keys, hashes| {
            let found = self.server.read(&keys)?.into_iter();
            let found = found.map(|stored| stored.map(|it| self.server.value_hash(&it.payload)));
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
            self.server
                .write_durably(removals.collect())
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
