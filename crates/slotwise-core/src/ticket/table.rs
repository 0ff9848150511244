//! A store's valid tickets.

use std::sync::{Arc, OnceLock};

use super::{
    Claim, Flight, Purpose, Ticket, Waiter,
    shard::{IdRange, TicketId, TicketRecord, TicketShard},
};
use crate::{Slot, key::HashedKey};

const SHARDS: usize = 16;

/// Two words until the first ticket. Each shard is made when one of its slots first needs it.
///
/// The calls that void many slots' tickets need no slot's lock. Void first and then remove the
/// entries: a load that has passed its check stores its value before the removal gets the lock.
#[derive(Default)]
pub(crate) struct TicketTable {
    shards: OnceLock<Box<[OnceLock<Arc<TicketShard>>; SHARDS]>>,
}

/// A key that is being moved, which its writers wait for.
pub(crate) struct Hold(Arc<Flight>);

impl Hold {
    /// Blocks until the hold is dropped, for a second at most.
    pub(crate) fn wait_for_release(&self) {
        self.0.wait_for_release();
    }
}

impl TicketTable {
    pub(crate) fn issue(&self, key: HashedKey<'_>, purpose: Purpose) -> Ticket {
        let shard = self.shard_or_new(key.slot());
        let flight = (purpose != Purpose::Watch).then(Arc::default);
        let id = shard.lock().add(key, purpose, flight.clone());
        Ticket { shard, id, flight, is_finished: false }
    }

    /// The key's one ticket for this purpose, or a place among those who wait for its holder.
    pub(crate) fn claim(&self, key: HashedKey<'_>, purpose: Purpose) -> Claim {
        let shard = self.shard_or_new(key.slot());
        let mut records = shard.lock();
        let (id, flight, is_ours) = match records.flight(key, purpose) {
            Some((id, flight)) => {
                let is_ours = flight.take_over_or_join();
                (id, flight, is_ours)
            }
            None => {
                let flight = Arc::<Flight>::default();
                (records.add(key, purpose, Some(flight.clone())), flight, true)
            }
        };
        drop(records);
        if is_ours {
            Claim::Granted(Ticket { shard, id, flight: Some(flight), is_finished: false })
        } else {
            Claim::Taken(Waiter { shard, id, flight })
        }
    }

    /// Whether the ticket is from this table, and still valid.
    pub(crate) fn honours(&self, ticket: &Ticket) -> bool {
        self.shard(ticket.id.slot).is_some_and(|shard| Arc::ptr_eq(shard, &ticket.shard))
            && ticket.is_valid()
    }

    /// A hold that a writer of these keys should wait for. `None` stands for all of the slot's.
    #[cold]
    pub(crate) fn hold_on(&self, slot: Slot, keys: Option<&[HashedKey<'_>]>) -> Option<Hold> {
        let records = self.shard(slot)?.lock();
        let flight = match keys {
            Some(keys) => keys.iter().find_map(|&key| records.flight(key, Purpose::Hold))?.1,
            None => {
                let mut of_slot = records.range(TicketId::of_slot(slot));
                of_slot.find(|(_, record)| record.purpose == Purpose::Hold)?.1.flight.clone()?
            }
        };
        Some(Hold(flight))
    }

    /// Voids a key's tickets. Returns whether its slot has others.
    #[cold]
    pub(crate) fn void(&self, key: HashedKey<'_>) -> bool {
        self.void_range(TicketId::of_key(key), |record| *record.key == *key.bytes())
    }

    /// Voids a key's loads, and leaves its watches.
    #[cold]
    pub(crate) fn void_loads(&self, key: HashedKey<'_>) {
        self.void_range(TicketId::of_key(key), |record| {
            record.purpose == Purpose::Load && *record.key == *key.bytes()
        });
    }

    /// Voids a slot's loads, and leaves its other tickets.
    pub(crate) fn void_loads_in_slot(&self, slot: Slot) {
        self.void_range(TicketId::of_slot(slot), |record| record.purpose == Purpose::Load);
    }

    /// Voids the tickets of some of a slot's keys. Returns whether it has others.
    pub(crate) fn void_in_slot(&self, slot: Slot, covers: impl Fn(&[u8]) -> bool) -> bool {
        self.void_range(TicketId::of_slot(slot), |record| covers(&record.key))
    }

    /// Voids every ticket.
    #[allow(dead_code, reason = "for calls on the whole store")]
    pub(crate) fn void_all(&self) {
        self.void_where(|_, _| true);
    }

    /// Voids the tickets, of any slot, whose key and purpose `covers` accepts.
    #[allow(dead_code, reason = "for calls on the whole store")]
    pub(crate) fn void_where(&self, covers: impl Fn(&[u8], Purpose) -> bool) {
        for shard in self.shards() {
            shard.lock().remove_where(TicketId::all(), |it| covers(&it.key, it.purpose));
        }
    }

    /// Gives a key's new tickets a digest of what it holds, and voids those that have another.
    pub(crate) fn stamp(&self, key: HashedKey<'_>, digest: u64) {
        self.void_range(TicketId::of_key(key), |record| {
            *record.key == *key.bytes() && *record.digest.get_or_insert(digest) != digest
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.shards().map(|shard| shard.lock().len()).sum()
    }

    /// The range lies within one slot. Returns whether that slot has tickets left.
    fn void_range(&self, ids: IdRange, is_void: impl FnMut(&mut TicketRecord) -> bool) -> bool {
        let slot = ids.start().slot;
        let Some(shard) = self.shard(slot) else { return false };
        let mut records = shard.lock();
        records.remove_where(ids, is_void);
        records.range(TicketId::of_slot(slot)).next().is_some()
    }

    fn shards(&self) -> impl Iterator<Item = &Arc<TicketShard>> {
        self.shards.get().into_iter().flat_map(|shards| shards.iter().filter_map(OnceLock::get))
    }

    fn shard(&self, slot: Slot) -> Option<&Arc<TicketShard>> {
        self.shards.get()?[usize::from(slot.index()) % SHARDS].get()
    }

    fn shard_or_new(&self, slot: Slot) -> Arc<TicketShard> {
        let shards = self.shards.get_or_init(Box::default);
        shards[usize::from(slot.index()) % SHARDS].get_or_init(Arc::default).clone()
    }
}
