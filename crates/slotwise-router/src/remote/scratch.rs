//! Runs core's operations on keys that live on a server.
//!
//! The keys' values are lent to a slot of an otherwise empty store, the operation runs there as it
//! would on any node, and what it changed is read off. The store also keeps the tickets of loads
//! and watches, and counts hits and misses.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
};

use slotwise_core::{
    Bounds, Codec, Error, Result, Slot,
    raw::{Entry, Lifetime, SlotWriter, Store, StoreConfig, crc64, payload, quoted},
};

use super::protocol::{Change, KeyChange, Stored};

type Encode<V> = Box<dyn Fn(&V, &mut Vec<u8>) -> Result<()> + Send + Sync>;
type Decode<V> = Box<dyn Fn(&[u8]) -> Result<V> + Send + Sync>;

pub(crate) struct Scratch<V> {
    pub store: Arc<Store<V>>,
    encode: Encode<V>,
    decode: Decode<V>,
}

/// Keys of one slot, and what the server said that they hold.
pub(super) struct Loan<'a> {
    pub slot: Slot,
    pub keys: &'a [Vec<u8>],
    pub found: Vec<Option<Stored>>,
    /// Whether it was read in the slot's turn, and so is no older than any ticket.
    pub is_current: bool,
}

impl<'a> Loan<'a> {
    pub fn new(slot: Slot, keys: &'a [Vec<u8>], found: Vec<Option<Stored>>) -> Self {
        Self { slot, keys, found, is_current: false }
    }

    /// For a call that does not look at what the keys hold.
    pub fn blind(slot: Slot, keys: &'a [Vec<u8>]) -> Self {
        Self::new(slot, keys, vec![None; keys.len()])
    }
}

impl<V: Send + Sync + 'static> Scratch<V> {
    pub(super) fn new(config: &Arc<StoreConfig<V>>, codec: Arc<impl Codec<V>>) -> Self {
        let (store, encoder) = (Store::new(Arc::clone(config)), Arc::clone(&codec));
        store.set_bounds(|bounds| *bounds = Bounds::default());
        Self {
            store,
            encode: Box::new(move |value, out| payload::write(&*encoder, value, out)),
            decode: Box::new(move |bytes| payload::read(&*codec, bytes)),
        }
    }

    pub(super) fn encode(&self, entry: &Entry<V>) -> Result<Stored> {
        let mut payload = Vec::with_capacity(64);
        (self.encode)(entry.value(), &mut payload).map_err(|error| at_key(entry.key(), &error))?;
        let wall = self.store.config().wall_offset();
        Ok(Stored { payload, deadline: entry.expires_at().map(|at| wall.unix_millis(at)) })
    }

    pub(super) fn decode(&self, key: &[u8], stored: &Stored) -> Result<(V, Lifetime)> {
        let value = (self.decode)(&stored.payload).map_err(|error| at_key(key, &error))?;
        let wall = self.store.config().wall_offset();
        Ok((value, stored.deadline.map(|at| wall.timestamp_of_millis(at)).into()))
    }

    /// Whether its deadline is ahead by our clock too, which need not be the server's.
    pub(super) fn is_live(&self, stored: &Stored) -> bool {
        let config = self.store.config();
        stored.deadline.is_none_or(|at| config.wall_offset().timestamp_of_millis(at) > config.now())
    }

    /// Runs `f` on a slot that holds the loan. Gives its result and the changes that it made.
    pub(super) fn run<R>(
        &self,
        loan: Loan<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<(R, Vec<KeyChange>)> {
        let config = self.store.config();
        let (mut values, mut stamps) = (Vec::new(), Vec::new());
        for (key, stored) in loan.keys.iter().zip(&loan.found) {
            let (key, stored) = (config.key(key), stored.as_ref().filter(|it| self.is_live(it)));
            if let Some(stored) = stored {
                values.push((key, self.decode(key.bytes(), stored)?));
            }
            if loan.is_current {
                stamps.push((key, stored.map(stamp).unwrap_or(0)));
            }
        }
        let lend_and_run = |slot: &mut SlotWriter<'_, V>| {
            stamps.iter().for_each(|&(key, stamp)| slot.stamp_tickets(key, stamp));
            for (key, (value, lifetime)) in values {
                let prepared = slot.prepare(key, &value, lifetime)?;
                slot.lend(key, value, prepared);
            }
            let outcome = self.observe(slot, loan.keys, f);
            stamps.iter().for_each(|&(key, stamp)| slot.stamp_tickets(key, stamp));
            outcome
        };
        self.store.write_slot(loan.slot, |slot| {
            let outcome = catch_unwind(AssertUnwindSafe(|| lend_and_run(slot)));
            slot.end_loans();
            outcome.unwrap_or_else(|panic| resume_unwind(panic))
        })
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
        let result = slot.quietly(f);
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

/// Tells apart the things that a key may hold. Absence is 0.
fn stamp(stored: &Stored) -> u64 {
    let checksum = stored.payload.last_chunk::<8>().copied().unwrap_or_default();
    crc64(stored.deadline.unwrap_or(0), &checksum) | 1
}

fn at_key(key: &[u8], error: &Error) -> Error {
    Error::new(error.kind(), format!("the key {}: {error}", quoted(key)))
}
