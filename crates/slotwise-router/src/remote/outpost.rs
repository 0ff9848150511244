//! What this process keeps for one remote shard.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
use slotwise_core::{Codec, Result, Slot, raw::StoreConfig};

use super::{
    Changes, ExistingKeys,
    protocol::{Change, KeyChange, Remote, Watch},
    scratch::Scratch,
};
use crate::{Move, ShardId, SlotSet, control::unavailable};

/// How many keys go to a server in one pipeline.
pub(super) const BATCH: usize = 4096;

/// A key that a move has left on the server, and the fingerprint of its value there.
pub(super) type Leftover = (Vec<u8>, u64);

pub(crate) struct Outpost<V> {
    pub id: ShardId,
    pub(super) server: Box<dyn Remote>,
    pub scratch: Scratch<V>,
    slots: Mutex<SlotSet>,
    /// Shared by every call in flight, so that slots come back only between calls.
    calls: RwLock<()>,
    /// Calls that read and then write a slot take turns, rather than void each other's watches.
    turns: Box<[Mutex<()>]>,
    pub(super) changes: Changes,
    /// Keys on the server in slots that it does not serve, left there by a move.
    pub(super) leftovers: Mutex<Vec<Leftover>>,
    /// What remains of moves that failed.
    pub(super) unfinished: Mutex<Vec<(Move, ExistingKeys)>>,
}

impl<V: Send + Sync + 'static> Outpost<V> {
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
            turns: Slot::all().map(|_| Mutex::default()).collect(),
            changes: Changes::default(),
            leftovers: Mutex::default(),
            unfinished: Mutex::default(),
        }
    }
}

impl<V> Outpost<V> {
    /// The slots that it serves.
    pub fn slots(&self) -> SlotSet {
        self.slots.lock().clone()
    }

    pub(super) fn gain(&self, slots: &SlotSet) {
        let mut held = self.slots.lock();
        *held = held.union(slots);
    }

    /// Gives up slots, with calls stopped.
    pub(super) fn lose(&self, slots: &SlotSet, _stopped: &RwLockWriteGuard<'_, ()>) {
        let mut held = self.slots.lock();
        *held = held.difference(slots);
    }

    /// Begins a call. Until the guard is dropped, no slot leaves.
    pub(super) fn enter(&self, max_wait: Duration) -> Result<RwLockReadGuard<'_, ()>> {
        self.calls.try_read_for(max_wait).ok_or_else(|| {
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

    pub(super) fn take_turn(&self, slot: Slot) -> MutexGuard<'_, ()> {
        self.turns[usize::from(slot.index())].lock()
    }

    /// Makes a client's independent changes. For each, tells whether it had an effect.
    pub(super) fn write(&self, changes: Vec<KeyChange>) -> Result<Vec<bool>> {
        self.noting(changes, |changes| self.server.write(changes)).into_iter().collect()
    }

    pub(super) fn commit(&self, watch: Box<dyn Watch>, changes: Vec<KeyChange>) -> Result<bool> {
        if changes.is_empty() { Ok(true) } else { self.noting(changes, |it| watch.commit(it)) }
    }

    /// The keys are noted afterwards, so that a move that reads them again sees the write.
    fn noting<R>(&self, changes: Vec<KeyChange>, write: impl FnOnce(Vec<KeyChange>) -> R) -> R {
        let keys = changes.iter().map(|(key, _)| key.clone()).collect();
        let outcome = write(changes);
        self.changes.note(keys);
        outcome
    }

    /// Calls `visit` with each page of the keys in `slots`, or of those that have a tag.
    pub(super) fn pages(
        &self,
        slots: &SlotSet,
        tag: Option<&[u8]>,
        mut visit: impl FnMut(Vec<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        let mut next = Some(0).filter(|_| !slots.is_empty());
        while let Some(cursor) = next {
            let page = self.server.list(slots, tag, cursor)?;
            visit(page.keys)?;
            next = page.next;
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
    pub(super) fn sweep(&self) -> Result<()> {
        self.delete_leftovers(|keys, fingerprints| {
            let found = self.server.read(&keys)?.into_iter();
            let found = found.map(|stored| stored.map(|it| self.server.fingerprint(&it.payload)));
            let mut is_ours = found.zip(fingerprints).map(|(found, ours)| found == Some(ours));
            Ok(keys.into_iter().filter(|_| is_ours.next() == Some(true)).collect())
        })
    }

    /// [`sweep`](Self::sweep), for leftovers that have only just been read.
    pub(super) fn sweep_unchecked(&self) -> Result<()> {
        self.delete_leftovers(|keys, _| Ok(keys))
    }

    fn delete_leftovers(
        &self,
        choose: impl Fn(Vec<Vec<u8>>, Vec<u64>) -> Result<Vec<Vec<u8>>>,
    ) -> Result<()> {
        loop {
            let (keys, fingerprints): (Vec<_>, _) =
                self.leftovers.lock().iter().rev().take(BATCH).cloned().unzip();
            let count = keys.len();
            if count == 0 {
                return Ok(());
            }
            let removals = choose(keys, fingerprints)?.into_iter().map(|key| (key, Change::Remove));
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
