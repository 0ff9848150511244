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
        Entry, Lifetime, Origin, Purpose, SlotWriter, Store, StoreConfig, Target, node, payload,
        quoted,
    },
};

use super::{
    deadlines::Deadlines,
    drops::{DroppedLater, drop_later},
    protocol::{Change, KeyChange, Side, Stored},
    record::{Record, Sides, fresh_marker, idle_marker},
};

type Encode<V> = Box<dyn Fn(&V, &mut Vec<u8>) -> Result<()> + Send + Sync>;
type Decode<V> = Box<dyn Fn(&[u8]) -> Result<V> + Send + Sync>;

pub(crate) struct Scratch<V> {
    pub store: Arc<Store<V>>,
    encode: Encode<V>,
    decode: Decode<V>,
    /// Whether `encode` leaves the codec's read-back to [`read_back`](Self::read_back).
    delays_read_back: bool,
    pub deadlines: Deadlines<V>,
    pub sides: Sides,
}

/// Keys of one slot, and what the server said that they hold.
#[derive(Clone, Copy)]
pub(crate) struct Fetched<'a> {
    pub slot: Slot,
    pub keys: &'a [Vec<u8>],
    /// Empty for a call that does not look at what the keys hold.
    pub found: &'a [Option<Record>],
    /// Whether it was read under a watch, and so is no older than any ticket.
    pub is_current: bool,
    /// Whether a value that the codec cannot read counts as absent.
    pub skips_unreadable: bool,
}

impl<'a> Fetched<'a> {
    pub fn new(slot: Slot, keys: &'a [Vec<u8>], found: &'a [Option<Record>]) -> Self {
        Self { slot, keys, found, is_current: false, skips_unreadable: false }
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
            deadlines: Deadlines::new(config),
            sides: Sides::of(config.options()),
        }
    }

    /// Encodes an entry under its slot's lock, and adds the writes of its side keys to `sides`.
    /// Call [`read_back`](Self::read_back) before sending it.
    pub(crate) fn encode(&self, entry: &Entry<V>, sides: &mut Vec<KeyChange>) -> Result<Stored> {
        let (key, mut payload) = (entry.key(), Vec::with_capacity(64));
        if entry.labels().is_some() {
            let message = format!("the key {} has labels, which a server cannot keep", quoted(key));
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        if Side::split(key).is_some() {
            let message = format!("on a server, the name {} is slotwise's own", quoted(key));
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        (self.encode)(entry.value(), &mut payload).map_err(|error| at_key(key, &error))?;
        let (meta, to_steady) = (entry.meta(), |at| self.deadlines.to_steady(key, at));
        let stored = Stored { payload, deadline: meta.expires_at().map(to_steady) };
        let idle =
            meta.idle_deadline.map(|_| idle_marker(key, &stored, meta.deadline.map(to_steady)));
        sides.extend(
            idle.into_iter().chain(meta.refresh_at.map(|at| fresh_marker(key, to_steady(at)))),
        );
        Ok(stored)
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

    pub(crate) fn decode(&self, key: &[u8], record: &Record) -> Result<V> {
        (self.decode)(&record.stored.payload).map_err(|error| at_key(key, &error))
    }

    /// Runs `f` on a slot that holds the fetched keys. Gives its result and the changes that it made.
    pub(crate) fn run<R>(
        &self,
        fetched: Fetched<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<(R, Vec<KeyChange>)> {
        let config = self.store.config();
        let (mut values, mut versions) = (DroppedLater(Vec::new()), Vec::new());
        for (index, (key, record)) in fetched.keys.iter().zip(fetched.found).enumerate() {
            let record = record.as_ref().filter(|it| self.deadlines.is_live(key, it));
            if let Some(record) = record {
                match self.decode(key, record) {
                    Err(_) if fetched.skips_unreadable => {}
                    value => values.0.push((index, value?, self.deadlines.times(key, record))),
                }
            }
            if fetched.is_current {
                versions.push((config.key(key), record.map_or(0, Record::version)));
            }
        }
        let lend_and_run = |slot: &mut SlotWriter<'_, V>| {
            versions.iter().for_each(|&(key, version)| node::check_digest(slot, key, version));
            while let Some((index, value, times)) = values.0.last() {
                let key = config.key(&fetched.keys[*index]);
                let prepared = slot.prepare(key, value, Lifetime::from(times.deadline), None)?;
                let (_, value, times) = values.0.pop().expect("it was just borrowed");
                node::lend(slot, key, value, prepared, times);
            }
            let outcome = self.observe(slot, fetched, f);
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
        for (key, change) in changes.iter().filter(|(name, _)| Side::split(name).is_none()) {
            if let Change::Put(stored) | Change::Add(stored) = change {
                self.read_back(key, stored)?;
            }
        }
        Ok((result, changes))
    }

    /// The changes of values come first, and then those of side keys.
    fn observe<R>(
        &self,
        slot: &mut SlotWriter<'_, V>,
        Fetched { keys, found, .. }: Fetched<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<(R, Vec<KeyChange>)> {
        let (config, idle_deadline) =
            (slot.config(), |entry: &Entry<V>| entry.meta().idle_deadline);
        let before = |key| {
            let (slot, key) = (slot.reader(), config.key(key));
            (slot.issue(key, Purpose::WatchRemoval), slot.peek(key).and_then(idle_deadline))
        };
        let before: Vec<_> = keys.iter().map(Vec::as_slice).map(before).collect();
        // Nothing is announced, since the server may yet refuse it.
        let result = slot.on_behalf_of(Origin::Transfer, f);
        let (slot, mut changes, mut sides) = (slot.reader().frozen(), Vec::new(), Vec::new());
        for (index, (key, (ticket, was_idle_at))) in keys.iter().zip(before).enumerate() {
            let entry = slot.peek(config.key(key));
            if !slot.honours(&ticket) {
                let stored = entry.map(|entry| self.encode(entry, &mut sides)).transpose()?;
                sides.extend(self.sides.removals(key).filter(|_| stored.is_none()));
                changes.push((key.clone(), Change::to(stored)));
            } else if let Some(Some(record)) = found.get(index)
                && entry.and_then(idle_deadline) > was_idle_at
            {
                sides.extend(self.deadlines.touch(key, record));
            }
        }
        let known: HashSet<&[u8]> = keys.iter().map(Vec::as_slice).collect();
        for entry in slot.entries().filter(|entry| !known.contains(entry.key())) {
            changes.push((entry.key().to_vec(), Change::Add(self.encode(entry, &mut sides)?)));
        }
        changes.append(&mut sides);
        Ok((result, changes))
    }
}

pub(crate) fn at_key(key: &[u8], error: &Error) -> Error {
    Error::new(error.kind(), format!("the key {}: {error}", quoted(key)))
}
