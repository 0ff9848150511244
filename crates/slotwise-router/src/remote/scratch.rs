//! Runs core's operations on keys that live on a server.
//!
//! The keys' values are lent to a slot of an otherwise empty store, the operation runs there as it
//! would on any node, and what it changed is read off. The store also keeps the tickets of loads
//! and watches, and counts hits and misses.

use std::{
    collections::HashSet,
    mem,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use slotwise_core::{
    Bounds, Codec, Error, ErrorKind, Result, Slot,
    raw::{
        Entry, Lifetime, Origin, SlotWriter, Store, StoreConfig, Target, Timestamp, crc64, node,
        payload, quoted,
    },
};

use super::{
    deadlines::Deadlines,
    drops::{DroppedLater, drop_later},
    protocol::{Change, KeyChange, Stored},
};

type Encode<V> = Box<dyn Fn(&V, &mut Vec<u8>) -> Result<()> + Send + Sync>;
type Decode<V> = Box<dyn Fn(&[u8]) -> Result<V> + Send + Sync>;

pub(crate) struct Scratch<V> {
    pub store: Arc<Store<V>>,
    encode: Encode<V>,
    decode: Decode<V>,
    /// Whether `encode` leaves the codec's read-back to [`read_back`](Self::read_back).
    delays_read_back: bool,
    deadlines: Deadlines,
}

/// Keys of one slot, and what the server said that they hold.
pub(crate) struct Fetched<'a> {
    pub slot: Slot,
    pub keys: &'a [Vec<u8>],
    pub found: Vec<Option<Stored>>,
    /// Whether it was read under the backend's slot lock, and so is no older than any ticket.
    pub is_current: bool,
}

impl<'a> Fetched<'a> {
    pub fn new(slot: Slot, keys: &'a [Vec<u8>], found: Vec<Option<Stored>>) -> Self {
        Self { slot, keys, found, is_current: false }
    }

    /// For a call that does not look at what the keys hold.
    pub fn blind(slot: Slot, keys: &'a [Vec<u8>]) -> Self {
        Self::new(slot, keys, vec![None; keys.len()])
    }
}

impl<V: Send + Sync + 'static> Scratch<V> {
    pub(crate) fn new(config: &Arc<StoreConfig<V>>, codec: Arc<impl Codec<V>>) -> Self {
        let (store, encoder) = (Store::new(Arc::clone(config)), Arc::clone(&codec));
        store.set_bounds(|bounds| *bounds = Bounds::default());
        // Reading back drops a value, which must not happen under a slot's lock.
        let plain = codec.without_read_back().filter(|_| mem::needs_drop::<V>());
        Self {
            store,
            delays_read_back: plain.is_some(),
            encode: Box::new(move |value, out| {
                payload::write(plain.as_ref().unwrap_or(&*encoder), value, out)
            }),
            decode: Box::new(move |bytes| payload::read(&*codec, bytes)),
            deadlines: Deadlines::default(),
        }
    }

    /// Encodes an entry under its slot's lock. Call [`read_back`](Self::read_back) before sending it.
    pub(crate) fn encode(&self, entry: &Entry<V>) -> Result<Stored> {
        let (key, mut payload) = (entry.key(), Vec::with_capacity(64));
        if entry.labels().is_some() {
            let message = format!("the key {} has labels, which a server cannot keep", quoted(key));
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        (self.encode)(entry.value(), &mut payload).map_err(|error| at_key(key, &error))?;
        let to_steady = |at| self.deadlines.to_steady(self.store.config(), key, at);
        Ok(Stored { payload, deadline: entry.expires_at().map(to_steady) })
    }

    /// Checks that an encoded value can be decoded, if `encode` has not.
    pub(crate) fn read_back(&self, key: &[u8], stored: &Stored) -> Result<()> {
        if !self.delays_read_back {
            return Ok(());
        }
        (self.decode)(&stored.payload).map(drop_later).map_err(|error| {
            let message = format!("the value of {} would not read back: {error}", quoted(key));
            Error::new(error.kind(), message)
        })
    }

    pub(crate) fn decode(&self, key: &[u8], stored: &Stored) -> Result<(V, Lifetime)> {
        let value = (self.decode)(&stored.payload).map_err(|error| at_key(key, &error))?;
        Ok((value, self.deadline(key, stored).into()))
    }

    /// Whether a key has time left on the cluster's clock.
    pub(crate) fn is_live(&self, key: &[u8], stored: &Stored) -> bool {
        self.deadline(key, stored).is_none_or(|at| at > self.store.config().now())
    }

    fn deadline(&self, key: &[u8], stored: &Stored) -> Option<Timestamp> {
        stored.deadline.map(|at| self.deadlines.to_cluster(self.store.config(), key, at))
    }

    /// Runs `f` on a slot that holds the fetched keys. Gives its result and the changes that it made.
    pub(crate) fn run<R>(
        &self,
        fetched: Fetched<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<(R, Vec<KeyChange>)> {
        let config = self.store.config();
        let (mut values, mut versions) = (DroppedLater(Vec::new()), Vec::new());
        for (index, (key, stored)) in fetched.keys.iter().zip(&fetched.found).enumerate() {
            let stored = stored.as_ref().filter(|it| self.is_live(key, it));
            if let Some(stored) = stored {
                values.0.push((index, self.decode(key, stored)?));
            }
            if fetched.is_current {
                versions.push((config.key(key), stored.map(version).unwrap_or(0)));
            }
        }
        let lend_and_run = |slot: &mut SlotWriter<'_, V>| {
            versions.iter().for_each(|&(key, version)| node::check_digest(slot, key, version));
            while let Some((index, (value, lifetime))) = values.0.last() {
                let key = config.key(&fetched.keys[*index]);
                let prepared = slot.prepare(key, value, *lifetime, None)?;
                let (_, (value, _)) = values.0.pop().expect("it was just borrowed");
                node::lend(slot, key, value, prepared);
            }
            let outcome = self.observe(slot, fetched.keys, f);
            versions.iter().for_each(|&(key, version)| node::check_digest(slot, key, version));
            outcome
        };
        let (outcome, leaving) =
            self.store.write_at_once(Target::slot(fetched.slot).alone(), |slot| {
                (catch_unwind(AssertUnwindSafe(|| lend_and_run(slot))), node::end_loans(slot))
            });
        if mem::needs_drop::<V>() {
            drop_later(leaving);
        }
        let (result, changes) = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        for (key, change) in &changes {
            if let Change::Put(stored) | Change::Add(stored) = change {
                self.read_back(key, stored)?;
            }
        }
        Ok((result, changes))
    }

    fn observe<R>(
        &self,
        slot: &mut SlotWriter<'_, V>,
        keys: &[Vec<u8>],
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<(R, Vec<KeyChange>)> {
        let config = slot.config();
        let tickets: Vec<_> = keys.iter().map(|key| slot.reader().watch(config.key(key))).collect();
        // Nothing is announced, since the server may yet refuse it.
        let result = slot.on_behalf_of(Origin::Transfer, f);
        let (slot, mut changes) = (slot.reader().frozen(), Vec::new());
        for (key, _) in keys.iter().zip(&tickets).filter(|(_, ticket)| !slot.honours(ticket)) {
            let stored = slot.peek(config.key(key)).map(|entry| self.encode(entry)).transpose()?;
            changes.push((key.clone(), Change::to(stored)));
        }
        let known: HashSet<&[u8]> = keys.iter().map(Vec::as_slice).collect();
        for entry in slot.entries().filter(|entry| !known.contains(entry.key())) {
            changes.push((entry.key().to_vec(), Change::Add(self.encode(entry)?)));
        }
        Ok((result, changes))
    }
}

/// A hash of a key's value and deadline. It is never 0, which stands for an absent key.
fn version(stored: &Stored) -> u64 {
    let checksum = stored.payload.last_chunk::<8>().copied().unwrap_or_default();
    crc64(stored.deadline.unwrap_or(0), &checksum) | 1
}

pub(crate) fn at_key(key: &[u8], error: &Error) -> Error {
    Error::new(error.kind(), format!("the key {}: {error}", quoted(key)))
}
