//! Moving slots back from a server.

use std::{
    collections::{HashMap, HashSet},
    ops::ControlFlow,
};

use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{
        Origin,
        node::{put_in_free_room, take_entry},
    },
};

use crate::{
    ShardId, SlotSet,
    control::Control,
    control::Handle,
    errors::refused,
    node::{Changed, DeferredDrops, LocalNode},
    remote::{
        RemoteBackend, Stopped,
        drops::{DropScope, drop_later},
    },
};

const READ_AT_ONCE: usize = 1024;

/// What came back.
pub(super) struct Imported {
    pub keys: usize,
    /// Keys that the cluster's codec cannot read. They stay on the server.
    pub unreadable: usize,
}

/// All of a move's slots come back together, because listing some of them may take a scan of the
/// whole server. `on_keys` hears of each batch, and can cancel. Their keys on the server become
/// leftovers.
pub(super) fn import<V: Send + Sync + 'static>(
    cluster: &Handle<V>,
    backend: &RemoteBackend<V>,
    (slots, to): (&SlotSet, ShardId),
    mut on_keys: impl FnMut(usize) -> ControlFlow<()>,
) -> Result<Option<Imported>> {
    let target =
        cluster.control().members.master_of_whole(to).map(|node| cluster.nodes.get(node))?;
    let changes = backend.changes.track();
    let keys = Vec::from_iter(backend.wait(backend.keys(slots, None))?);
    let mut import = Import::new(backend, target, slots, to);
    import.copied.reserve(keys.len());
    for batch in keys.chunks(READ_AT_ONCE) {
        import.copy(batch)?;
        if on_keys(import.copied.len()).is_break() {
            return Ok(None);
        }
    }
    drop(keys);
    changes.catch_up().try_for_each(|changed| import.copy_again(changed))?;
    // The listener and a value's `Drop` may call the server, so they wait until calls go on.
    let _deferred = (DropScope::begin(), cluster.config.defer_listener());
    let stopped = backend.gate.stop_calls()?;
    import.copy_again(changes.seal())?;
    import.replace_evicted()?;
    let keys = import.held();
    cluster.operate(|control| import.commit(control, stopped))?;
    Ok(Some(Imported { keys, unreadable: import.unreadable.len() }))
}

/// Copies in a node that does not serve their slots yet. Unless it is committed, they are dropped.
struct Import<'a, V: Send + Sync + 'static> {
    backend: &'a RemoteBackend<V>,
    target: &'a LocalNode<V>,
    /// The target's history, which ends if it loses its data or stops being the master.
    history: u64,
    slots: &'a SlotSet,
    to: ShardId,
    /// Each with the hash of its value on the server.
    copied: HashMap<Vec<u8>, u64>,
    unreadable: HashSet<Vec<u8>>,
    is_committed: bool,
}

impl<'a, V: Send + Sync + 'static> Import<'a, V> {
    fn new(
        backend: &'a RemoteBackend<V>,
        target: &'a LocalNode<V>,
        slots: &'a SlotSet,
        to: ShardId,
    ) -> Self {
        target.discard(slots.iter(), &mut DeferredDrops::default());
        // A replica's full sync copies only the slots that are in use.
        target.view.lock().note_used(slots);
        // Expired keys must not count against the room.
        target.store.maintain();
        let (history, copied, unreadable) =
            (target.backlog.end().history, <_>::default(), <_>::default());
        Self { backend, target, history, slots, to, copied, unreadable, is_committed: false }
    }

    fn copy(&mut self, keys: &[Vec<u8>]) -> Result<()> {
        let (RemoteBackend { scratch, server, .. }, store) = (self.backend, &self.target.store);
        for (key, record) in keys.iter().zip(self.backend.wait(self.backend.records(keys))?) {
            let hashed = store.config().key(key);
            self.unreadable.remove(key);
            if self.copied.remove(key).is_some() {
                drop_later(store.write_slot(hashed.slot(), |it| take_entry(it, hashed)));
            }
            let Some(record) = record else { continue };
            let Ok(value) = scratch.decode(key, &record) else {
                self.unreadable.insert(key.clone());
                continue;
            };
            let (mut value, lifetime) =
                (Some(value), scratch.deadlines.times(key, &record).deadline.into());
            store.write_slot(hashed.slot(), |slot| {
                slot.on_behalf_of(Origin::Transfer, |slot| {
                    put_in_free_room(slot, hashed, &mut value, lifetime)
                })
            })?;
            if let Some(value) = value {
                drop_later(value);
                return Err(self.no_room());
            }
            self.copied.insert(key.clone(), server.value_hash(&record.stored.payload));
        }
        Ok(())
    }

    fn no_room(&self) -> Error {
        let message = format!(
            "{} has too little free room for the keys of slots {}: \
             raise its bound, add a shard, or move fewer",
            self.to, self.slots
        );
        Error::new(ErrorKind::TooLarge, message)
    }

    fn held(&self) -> usize {
        self.slots.iter().map(|slot| self.target.usage_of(slot).entries as usize).sum()
    }

    /// The shard's own writers may have evicted copies, whose originals are about to be deleted.
    fn replace_evicted(&mut self) -> Result<()> {
        if self.held() == self.copied.len() {
            return Ok(());
        }
        let store = &self.target.store;
        let is_gone = |key: &&Vec<u8>| {
            let key = store.config().key(key);
            store.read_slot(key.slot(), |slot| slot.peek(key).is_none())
        };
        let keys = self.copied.keys().filter(is_gone).cloned().collect();
        self.copy_again(Changed { keys, ..Changed::default() })
    }

    fn copy_again(&mut self, changed: Changed) -> Result<()> {
        let keys = changed.keys.into_iter().filter(|key| self.slots.contains(Slot::of(key)));
        Vec::from_iter(keys).chunks(READ_AT_ONCE).try_for_each(|batch| self.copy(batch))
    }

    /// The commit point.
    fn commit(&mut self, control: &mut Control<'_, V>, stopped: Stopped<'_>) -> Result<()> {
        let master = control.members.master_of_whole(self.to)?;
        if master != self.target.id() || self.target.backlog.end().history != self.history {
            return Err(refused(format!("{} failed over or restarted meanwhile", self.to)));
        }
        control.flush(master);
        control.ownership.take_from_server(
            &mut control.members,
            self.slots,
            self.backend,
            self.to,
            &stopped,
        )?;
        self.is_committed = true;
        self.backend.leftovers.lock().extend(self.copied.drain());
        let mut unreadable = self.backend.unreadable.lock();
        self.unreadable.iter().for_each(|key| *unreadable.entry(Slot::of(key)).or_default() += 1);
        Ok(())
    }
}

impl<V: Send + Sync + 'static> Drop for Import<'_, V> {
    fn drop(&mut self) {
        if !self.is_committed {
            self.target.discard(self.slots.iter(), &mut DeferredDrops::default());
        }
    }
}
