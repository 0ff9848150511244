//! Moving slots out to a server.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{Entry, quoted},
};

use crate::{
    ExistingKeys, ShardId, SlotSet,
    control::Control,
    control::Handle,
    errors::refused,
    node::{Changed, LocalNode, SlotState},
    ownership,
    remote::{
        BATCH, RemoteBackend,
        drops::DropScope,
        protocol::{Change, KeyChange, Stored, Written},
        scratch::at_key,
    },
};

/// The most slots that leave together. Their writers all wait for the last round trip.
const GROUP_SLOTS: usize = 1024;
const PAGE: usize = 256;
const BATCH_BYTES: usize = 1 << 20;

/// What went to the server in one step.
pub(super) struct Exported {
    pub slots: SlotSet,
    pub keys: usize,
    /// Keys that the server's replicas could not be asked to confirm.
    pub unconfirmed: usize,
}

/// Our copy of a key on the server.
struct SentCopy {
    hash: u64,
    is_confirmed: bool,
}

/// One move from a shard to a server.
pub(super) struct Export<'a, V> {
    cluster: &'a Handle<V>,
    backend: &'a RemoteBackend<V>,
    from: ShardId,
    existing: ExistingKeys,
    /// The keys that the server had in these slots beforehand, unless they are to be overwritten.
    foreign: HashSet<Vec<u8>>,
}

impl<'a, V: Send + Sync + 'static> Export<'a, V> {
    /// Fails, before anything has moved, if the server has one of the keys and that is not allowed.
    pub fn prepare(
        cluster: &'a Handle<V>,
        backend: &'a RemoteBackend<V>,
        (slots, from): (&SlotSet, ShardId),
        existing: ExistingKeys,
    ) -> Result<Self> {
        let foreign = match existing {
            ExistingKeys::Overwrite => HashSet::new(),
            _ => backend.wait(backend.keys(slots, None))?,
        };
        let source = source_master(&cluster.control(), slots, from)?;
        let is_ours = |key: &&Vec<u8>| {
            let key = cluster.config.key(key);
            source.store.read_slot(key.slot(), |slot| slot.peek(key).is_some())
        };
        match foreign.iter().filter(|_| existing == ExistingKeys::Refuse).find(is_ours) {
            Some(key) => Err(exists(key)),
            None => Ok(Self { cluster, backend, from, existing, foreign }),
        }
    }

    /// Moves the first few of `slots`, and at least one.
    pub fn move_some(&self, slots: &SlotSet) -> Result<Exported> {
        let source = source_master(&self.cluster.control(), slots, self.from)?;
        let mut keys = 0;
        let has_room = |&slot: &Slot| {
            let before = keys;
            keys += source.usage_of(slot).entries;
            before == 0 || keys <= BATCH as u64
        };
        let slots: SlotSet = slots.iter().take(GROUP_SLOTS).take_while(has_room).collect();

        // Declared first, so that values are dropped only once writers go on again.
        let _drops;
        let changes = source.departures.track();
        let mut group = SlotGroup::open(self, source, &slots);
        slots.iter().try_for_each(|slot| group.copy_slot(slot))?;
        group.flush()?;
        changes.catch_up().try_for_each(|changed| group.copy_again(changed))?;
        _drops = DropScope::begin();
        group.copy_again(changes.seal())?;
        let unconfirmed = group.sent.values().filter(|copy| !copy.is_confirmed).count();
        let moved = self.cluster.operate(|control| group.commit(control))?;
        drop(group);
        Ok(Exported { slots, keys: moved, unconfirmed })
    }
}

/// Slots that leave together. Unless it is committed, they stay, and their copies are leftovers.
struct SlotGroup<'a, V: Send + Sync + 'static> {
    export: &'a Export<'a, V>,
    source: &'a LocalNode<V>,
    slots: &'a SlotSet,
    /// The keys of which the server has our copy.
    sent: HashMap<Vec<u8>, SentCopy>,
    batch: Vec<KeyChange>,
    batch_bytes: usize,
    /// The side keys of the batch. They expire, so they are never leftovers.
    sides: Vec<KeyChange>,
}

impl<'a, V: Send + Sync + 'static> SlotGroup<'a, V> {
    fn open(export: &'a Export<'a, V>, source: &'a LocalNode<V>, slots: &'a SlotSet) -> Self {
        source.swap_states(slots, SlotState::OWNED, SlotState::LEAVING);
        let (sent, batch, sides) = Default::default();
        Self { export, source, slots, sent, batch, batch_bytes: 0, sides }
    }

    fn copy_slot(&mut self, slot: Slot) -> Result<()> {
        let (scratch, mut next) = (&self.export.backend.scratch, Some(0));
        while let Some(from) = next {
            let sides = &mut self.sides;
            let copy = |entry: &Entry<V>| Ok((entry.key().to_vec(), scratch.encode(entry, sides)?));
            let copies: Result<Vec<_>> = self.source.store.read_slot(slot, |slot| {
                let page = slot.page(from, PAGE);
                next = page.next;
                page.entries.into_iter().map(copy).collect()
            });
            copies?.into_iter().try_for_each(|(key, stored)| self.send(key, Some(stored)))?;
        }
        Ok(())
    }

    fn copy_again(&mut self, Changed { mut keys, slots }: Changed) -> Result<()> {
        let store = &self.source.store;
        if !slots.is_empty() {
            keys.extend(self.sent.keys().filter(|key| slots.contains(&Slot::of(key))).cloned());
        }
        for slot in slots {
            store.read_slot(slot, |slot| keys.extend(slot.entries().map(|it| it.key().to_vec())));
        }
        for key in keys {
            let hashed = store.config().key(&key);
            let encode =
                |entry: &Entry<V>| self.export.backend.scratch.encode(entry, &mut self.sides);
            let stored = store.read_slot(hashed.slot(), |slot| slot.peek(hashed).map(encode));
            self.send(key, stored.transpose()?)?;
        }
        self.flush()
    }

    fn send(&mut self, key: Vec<u8>, stored: Option<Stored>) -> Result<()> {
        stored.iter().try_for_each(|it| self.export.backend.scratch.read_back(&key, it))?;
        let is_ours = self.sent.contains_key(&key);
        let may_replace = is_ours || self.export.existing == ExistingKeys::Overwrite;
        self.batch_bytes += key.len() + stored.as_ref().map_or(0, |it| it.payload.len());
        match stored {
            Some(stored) if may_replace => self.batch.push((key, Change::Put(stored))),
            Some(stored) => self.batch.push((key, Change::Add(stored))),
            None if is_ours => self.batch.push((key, Change::Remove)),
            None => {}
        }
        if self.batch.len() < BATCH && self.batch_bytes < BATCH_BYTES {
            Ok(())
        } else {
            self.flush()
        }
    }

    fn flush(&mut self) -> Result<()> {
        let Export { backend, existing, foreign, .. } = self.export;
        let describe = |(key, change): &KeyChange| match change {
            Change::Put(it) | Change::Add(it) => {
                (key.clone(), Some(backend.server.value_hash(&it.payload)))
            }
            Change::Remove | Change::Extend(_) => (key.clone(), None),
        };
        let copies: Vec<_> = self.batch.iter().map(describe).collect();
        let outcomes = backend.wait(backend.server.write_durably(mem::take(&mut self.batch)));
        self.batch_bytes = 0;
        self.sent.reserve(copies.len());
        let mut result = Ok(());
        for ((key, hash), outcome) in copies.into_iter().zip(outcomes) {
            match (outcome, hash) {
                (Ok(_), None) => _ = self.sent.remove(&key),
                (Ok(Written { had_effect: true, is_confirmed }), Some(hash)) => {
                    self.sent.insert(key, SentCopy { hash, is_confirmed });
                }
                (Ok(_), _) if *existing == ExistingKeys::Refuse => {
                    result = result.and_then(|()| Err(exists(&key)));
                }
                (Ok(_), _) => {}
                (Err(error), _) if error.kind() == ErrorKind::TooLarge => {
                    result = result.and_then(|()| Err(at_key(&key, &error)));
                }
                (Err(error), hash) => {
                    // The server may have this copy, or still an earlier one.
                    let is_ours = self.sent.contains_key(&key) || !foreign.contains(&key);
                    if is_ours && error.kind() == ErrorKind::OutcomeUnknown {
                        backend.leftovers.lock().extend(hash.map(|it| (key, it)));
                    }
                    result = result.and(Err(error));
                }
            }
        }
        result?;
        let sides = backend.wait(backend.server.write(mem::take(&mut self.sides)));
        sides.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// The commit point. Returns how many keys the slots held.
    fn commit(&mut self, control: &mut Control<'_, V>) -> Result<usize> {
        let Self { export, source, slots, .. } = *self;
        let is_leaving = |slot| source.state_of(slot) == SlotState::LEAVING;
        if !std::ptr::eq(source_master(control, slots, export.from)?, source)
            || !slots.iter().all(is_leaving)
        {
            return Err(refused(format!("{} failed over or moved slots meanwhile", export.from)));
        }
        let keys = slots.iter().map(|slot| source.usage_of(slot).entries as usize).sum();
        control.ownership.assign_to_server(&mut control.members, slots, export.backend)?;
        self.sent.clear();
        Ok(keys)
    }
}

impl<V: Send + Sync + 'static> Drop for SlotGroup<'_, V> {
    fn drop(&mut self) {
        self.source.swap_states(self.slots, SlotState::LEAVING, SlotState::OWNED);
        self.export
            .backend
            .leftovers
            .lock()
            .extend(self.sent.drain().map(|(key, it)| (key, it.hash)));
    }
}

/// The master of a shard that owns these slots outright.
pub(crate) fn source_master<'a, V: Send + Sync + 'static>(
    control: &Control<'a, V>,
    slots: &SlotSet,
    from: ShardId,
) -> Result<&'a LocalNode<V>> {
    ownership::expect_movable(&control.members, slots, from)?;
    Ok(control.members.node(control.members.master_of_whole(from)?))
}

fn exists(key: &[u8]) -> Error {
    let message = format!(
        "the server already has the key {}: choose with Plan::existing_keys, or use a namespace",
        quoted(key)
    );
    Error::new(ErrorKind::KeyExists, message)
}
