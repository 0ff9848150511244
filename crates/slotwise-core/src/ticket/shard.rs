//! The records of the valid tickets of some slots, in the order of slot and hash.

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

use smallvec::SmallVec;

use super::{Flight, Purpose};
use crate::{Slot, key::HashedKey, slot::Slots, sync::Mutex};

pub(super) type TicketShard = Mutex<Records>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TicketId {
    pub(super) slot: Slot,
    hash: u32,
    serial: u64,
}

pub(super) type IdRange = RangeInclusive<TicketId>;

impl TicketId {
    pub(super) fn of_slots(slots: &Slots) -> IdRange {
        let first = Self { slot: *slots.start(), hash: 0, serial: 0 };
        first..=Self { slot: *slots.end(), hash: u32::MAX, serial: u64::MAX }
    }

    /// The range also holds the tickets of other keys with the same hash.
    pub(super) fn of_key(key: HashedKey<'_>) -> IdRange {
        let (slot, hash) = (key.slot(), key.hash());
        Self { slot, hash, serial: 0 }..=Self { slot, hash, serial: u64::MAX }
    }
}

pub(super) struct TicketRecord {
    pub(super) key: Box<[u8]>,
    pub(super) purpose: Purpose,
    pub(super) flight: Option<Arc<Flight>>,
    /// A digest of what the key held, if it lives in another process.
    pub(super) digest: Option<u64>,
}

#[derive(Default)]
pub(super) struct Records {
    by_id: BTreeMap<TicketId, TicketRecord>,
    issued: u64,
}

impl Records {
    pub(super) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(super) fn contains(&self, id: TicketId) -> bool {
        self.by_id.contains_key(&id)
    }

    pub(super) fn purpose(&self, id: TicketId) -> Option<Purpose> {
        Some(self.by_id.get(&id)?.purpose)
    }

    pub(super) fn range(&self, ids: IdRange) -> impl Iterator<Item = (TicketId, &TicketRecord)> {
        self.by_id.range(ids).map(|(&id, record)| (id, record))
    }

    /// The flight that a caller with this purpose should wait for.
    pub(super) fn flight(
        &self,
        key: HashedKey<'_>,
        purpose: Purpose,
    ) -> Option<(TicketId, Arc<Flight>)> {
        self.range(TicketId::of_key(key))
            .filter(|(_, record)| record.purpose == purpose && *record.key == *key.bytes())
            .filter_map(|(id, record)| Some((id, record.flight.as_ref()?)))
            .find(|(_, flight)| !flight.is_passed_over())
            .map(|(id, flight)| (id, flight.clone()))
    }

    pub(super) fn add(
        &mut self,
        key: HashedKey<'_>,
        purpose: Purpose,
        flight: Option<Arc<Flight>>,
    ) -> TicketId {
        self.issued += 1;
        let id = TicketId { slot: key.slot(), hash: key.hash(), serial: self.issued };
        let record = TicketRecord { key: key.bytes().into(), purpose, flight, digest: None };
        self.by_id.insert(id, record);
        id
    }

    pub(super) fn remove(&mut self, id: TicketId) {
        self.by_id.remove(&id);
        if self.by_id.is_empty() {
            // An emptied map keeps its root node, which is much for a small cache.
            self.by_id = BTreeMap::new();
        }
    }

    pub(super) fn remove_where(
        &mut self,
        ids: IdRange,
        mut is_void: impl FnMut(&mut TicketRecord) -> bool,
    ) {
        let records = self.by_id.range_mut(ids);
        let void: SmallVec<[_; 4]> =
            records.filter_map(|(&id, record)| is_void(record).then_some(id)).collect();
        void.into_iter().for_each(|id| self.remove(id));
    }
}
