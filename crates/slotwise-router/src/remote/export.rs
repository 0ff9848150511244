//! Moving slots out to a server.

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{Entry, quoted},
};

use super::{
    ExistingKeys, Outpost,
    changes::Changed,
    outpost::BATCH,
    protocol::{Change, KeyChange, Stored},
};
use crate::{
    ShardId, SlotSet,
    control::{Control, refused},
    node::{LocalNode, SlotState},
    shared::Handle,
};

/// The most slots that leave together. Their writers all wait for the last round trip.
const WINDOW_SLOTS: usize = 1024;
const PAGE: usize = 256;
const BATCH_BYTES: usize = 1 << 20;

/// One move from a shard to a server.
pub(super) struct Export<'a, V> {
    cluster: &'a Handle<V>,
    outpost: &'a Outpost<V>,
    from: ShardId,
    existing: ExistingKeys,
    /// The keys that the server had in these slots beforehand, unless they are to be overwritten.
    foreign: HashSet<Vec<u8>>,
}

impl<'a, V: Send + Sync + 'static> Export<'a, V> {
    /// Fails, before anything has moved, if the server has one of the keys and that is not allowed.
    pub fn prepare(
        cluster: &'a Handle<V>,
        outpost: &'a Outpost<V>,
        (slots, from): (&SlotSet, ShardId),
        existing: ExistingKeys,
    ) -> Result<Self> {
        let foreign = match existing {
            ExistingKeys::Overwrite => HashSet::new(),
            _ => outpost.keys(slots, None)?,
        };
        let source = cluster.control().source(slots, from)?;
        let is_ours = |key: &&Vec<u8>| {
            let key = cluster.config.key(key);
            source.store.read_slot(key.slot(), |slot| slot.peek(key).is_some())
        };
        match foreign.iter().filter(|_| existing == ExistingKeys::Refuse).find(is_ours) {
            Some(key) => Err(exists(key)),
            None => Ok(Self { cluster, outpost, from, existing, foreign }),
        }
    }

    /// Moves the first few of `slots`, and at least one. Returns those, and how many keys went.
    pub fn move_some(&self, slots: &SlotSet) -> Result<(SlotSet, usize)> {
        let source = self.cluster.control().source(slots, self.from)?;
        let mut keys = 0;
        let has_room = |&slot: &Slot| {
            let before = keys;
            keys += source.usage_of(slot).entries;
            before == 0 || keys <= BATCH as u64
        };
        let slots: SlotSet = slots.iter().take(WINDOW_SLOTS).take_while(has_room).collect();

        let changes = source.departures.track();
        let mut window = Window::open(self, source, &slots);
        slots.iter().try_for_each(|slot| window.copy_slot(slot))?;
        window.flush()?;
        changes.catch_up().try_for_each(|changed| window.copy_again(changed))?;
        window.copy_again(changes.seal())?;
        let moved = self.cluster.operate(|control| window.commit(control))?;
        drop(window);
        Ok((slots, moved))
    }
}

/// Slots that leave together. Unless it is committed, they stay, and their copies are leftovers.
struct Window<'a, V: Send + Sync + 'static> {
    export: &'a Export<'a, V>,
    source: &'a LocalNode<V>,
    slots: &'a SlotSet,
    /// The keys of which the server has our copy, each with its fingerprint.
    sent: HashMap<Vec<u8>, u64>,
    batch: Vec<KeyChange>,
    batch_bytes: usize,
}

impl<'a, V: Send + Sync + 'static> Window<'a, V> {
    fn open(export: &'a Export<'a, V>, source: &'a LocalNode<V>, slots: &'a SlotSet) -> Self {
        source.swap_states(slots, SlotState::OWNED, SlotState::LEAVING);
        Self { export, source, slots, sent: HashMap::new(), batch: Vec::new(), batch_bytes: 0 }
    }

    fn copy_slot(&mut self, slot: Slot) -> Result<()> {
        let (scratch, mut next) = (&self.export.outpost.scratch, Some(0));
        let copy = |entry: &Entry<V>| Ok((entry.key().to_vec(), scratch.encode(entry)?));
        while let Some(from) = next {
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
            let encode = |entry: &Entry<V>| self.export.outpost.scratch.encode(entry);
            let stored = store.read_slot(hashed.slot(), |slot| slot.peek(hashed).map(encode));
            self.send(key, stored.transpose()?)?;
        }
        self.flush()
    }

    fn send(&mut self, key: Vec<u8>, stored: Option<Stored>) -> Result<()> {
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
        let Export { outpost, existing, foreign, .. } = self.export;
        let describe = |(key, change): &KeyChange| match change {
            Change::Put(it) | Change::Add(it) => {
                (key.clone(), Some(outpost.server.fingerprint(&it.payload)))
            }
            Change::Remove => (key.clone(), None),
        };
        let copies: Vec<_> = self.batch.iter().map(describe).collect();
        let outcomes = outpost.server.write_durably(mem::take(&mut self.batch));
        self.batch_bytes = 0;
        self.sent.reserve(copies.len());
        let mut result = Ok(());
        for ((key, fingerprint), outcome) in copies.into_iter().zip(outcomes) {
            match (outcome, fingerprint) {
                (Ok(_), None) => _ = self.sent.remove(&key),
                (Ok(true), Some(fingerprint)) => _ = self.sent.insert(key, fingerprint),
                (Ok(false), _) if *existing == ExistingKeys::Refuse => {
                    result = result.and_then(|()| Err(exists(&key)));
                }
                (Ok(false), _) => {}
                (Err(error), fingerprint) => {
                    // The server may have this copy, or still an earlier one.
                    let is_ours = self.sent.contains_key(&key) || !foreign.contains(&key);
                    if is_ours && error.kind() == ErrorKind::OutcomeUnknown {
                        outpost.leftovers.lock().extend(fingerprint.map(|it| (key, it)));
                    }
                    result = result.and(Err(error));
                }
            }
        }
        result
    }

    /// The commit point. Returns how many keys the slots held.
    fn commit(&mut self, control: &mut Control<'_, V>) -> Result<usize> {
        let Self { export, source, slots, .. } = *self;
        let is_leaving =
            |slot| source.store.read_slot(slot, |it| it.state() == SlotState::LEAVING.0);
        if !std::ptr::eq(control.source(slots, export.from)?, source)
            || !slots.iter().all(is_leaving)
        {
            return Err(refused(format!("{} failed over or moved slots meanwhile", export.from)));
        }
        let keys = slots.iter().map(|slot| source.usage_of(slot).entries as usize).sum();
        control.assign_to_server(slots, export.outpost);
        self.sent.clear();
        Ok(keys)
    }
}

impl<V: Send + Sync + 'static> Drop for Window<'_, V> {
    fn drop(&mut self) {
        self.source.swap_states(self.slots, SlotState::LEAVING, SlotState::OWNED);
        self.export.outpost.leftovers.lock().extend(self.sent.drain());
    }
}

impl<'a, V: Send + Sync + 'static> Control<'a, V> {
    /// The master of a shard that owns these slots outright.
    pub(super) fn source(&self, slots: &SlotSet, from: ShardId) -> Result<&'a LocalNode<V>> {
        self.expect_movable(slots, from)?;
        Ok(self.node(self.master_of_whole(from)?))
    }

    /// Makes a server the owner of slots. Their old owner drops its keys.
    pub(super) fn assign_to_server(&mut self, slots: &SlotSet, outpost: &Outpost<V>) {
        // A server takes no part in gossip, so every node is told, and before it serves.
        let epoch = self.fresh_epoch();
        for node in self.state.nodes() {
            self.tell(node, |gossip, now| gossip.assign(now, slots, outpost.id, None, epoch));
        }
        outpost.gain(slots);
    }
}

impl<V: Send + Sync + 'static> LocalNode<V> {
    /// Gives the state `to` to those of `slots` whose state is `from`.
    pub(super) fn swap_states(&self, slots: &SlotSet, from: SlotState, to: SlotState) {
        for slot in slots.iter() {
            self.store.write_slot(slot, |slot| {
                if slot.reader().state() == from.0 {
                    slot.set_state(to.0);
                }
            });
        }
    }
}

fn exists(key: &[u8]) -> Error {
    let message = format!(
        "the server already has the key {}: choose with Plan::existing_keys, or use a namespace",
        quoted(key)
    );
    Error::new(ErrorKind::KeyExists, message)
}
