//! What this process keeps for one remote shard.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use slotwise_core::{Codec, ErrorKind, Result, Slot, raw::StoreConfig};

use super::{
    Changes, ExistingKeys,
    drops::DropScope,
    protocol::{Change, KeyChange, ListCursor, Remote, Watch},
    scratch::Scratch,
};
use crate::{Move, ShardId, SlotSet, control::unavailable};

/// How many keys go to a server in one pipeline.
pub(super) const BATCH: usize = 4096;

/// How often a listing starts again because its server has restarted.
const MAX_LISTING_RESTARTS: u32 = 3;

/// A key that a move has left on the server, and the hash of its value there.
pub(super) type Leftover = (Vec<u8>, u64);

pub(crate) struct RemoteBackend<V> {
    pub id: ShardId,
    pub(super) server: Box<dyn Remote>,
    pub scratch: Scratch<V>,
    slots: Mutex<SlotSet>,
    /// Shared by every call in flight, so that slots come back only between calls.
    calls: RwLock<()>,
    /// Held by a call that reads and then writes a slot, so that such calls do not abort each other.
    slot_locks: Box<[Mutex<()>]>,
    pub(super) changes: Changes,
    /// Keys on the server in slots that it does not serve, left there by a move.
    pub(super) leftovers: Mutex<Vec<Leftover>>,
    /// How many keys stayed on the server when each slot came back, as the codec cannot read them.
    pub(super) unreadable: Mutex<HashMap<Slot, usize>>,
    /// What remains of moves that failed.
    pub(super) unfinished: Mutex<Vec<(Move, ExistingKeys)>>,
}

impl<V: Send + Sync + 'static> RemoteBackend<V> {
    pub(super) fn new(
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

impl<V> RemoteBackend<V> {
    /// The slots that it serves.
    pub fn slots(&self) -> SlotSet {
        self.slots.lock().clone()
    }

    pub(super) fn gain(&self, slots: &SlotSet) {
        let mut held = self.slots.lock();
        *held = held.union(slots);
        self.unreadable.lock().retain(|&slot, _| !slots.contains(slot));
    }

    /// Gives up slots, with calls stopped.
    pub(super) fn lose(&self, slots: &SlotSet, _stopped: &RwLockWriteGuard<'_, ()>) {
        let mut held = self.slots.lock();
        *held = held.difference(slots);
    }

    /// Begins a call. Until the guard is dropped, no slot leaves and the drops of values wait.
    pub(super) fn enter(&self, max_wait: Duration) -> Result<(RwLockReadGuard<'_, ()>, DropScope)> {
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
    pub(super) fn stop_calls(&self) -> RwLockWriteGuard<'_, ()> {
        self.calls.write()
    }

    pub(super) fn lock_slot(&self, slot: Slot) -> MutexGuard<'_, ()> {
        self.slot_locks[usize::from(slot.index())].lock()
    }

    /// Makes a client's independent changes. For each, tells whether it had an effect.
    pub(super) fn write(&self, changes: Vec<KeyChange>) -> Result<Vec<bool>> {
        self.write_and_record(changes, |changes| self.server.write(changes)).into_iter().collect()
    }

    pub(super) fn commit(&self, watch: Box<dyn Watch>, changes: Vec<KeyChange>) -> Result<bool> {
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
    pub(super) fn pages(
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

    pub(super) fn keys(&self, slots: &SlotSet, tag: Option<&[u8]>) -> Result<HashSet<Vec<u8>>> {
        let mut keys = HashSet::new();
        let listed = self.pages(slots, tag, |page| {
            keys.extend(page);
            Ok(())
        });
        listed.map(|()| keys)
    }

    /// Deletes the leftovers, apart from those that another process has written since. It must
    /// succeed before their slots go to the server, or a key removed meanwhile would come back.
    pub(super) fn delete_leftovers(&self) -> Result<()> {
        self.delete_chosen_leftovers(|keys, hashes| {
            let found = self.server.read(&keys)?.into_iter();
            let found = found.map(|stored| stored.map(|it| self.server.value_hash(&it.payload)));
            let mut is_ours = found.zip(hashes).map(|(found, ours)| found == Some(ours));
            Ok(keys.into_iter().filter(|_| is_ours.next() == Some(true)).collect())
        })
    }

    /// Deletes leftovers that have only just been read, without reading them again.
    pub(super) fn delete_leftovers_unchecked(&self) -> Result<()> {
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
