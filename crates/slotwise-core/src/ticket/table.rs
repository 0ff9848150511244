//! A store's valid tickets.

use std::sync::{Arc, OnceLock};

use super::{
    Claim, Flight, Purpose, Ticket, Waiter,
    shard::{TicketId, TicketRecord, TicketShard},
};
use crate::{Slot, key::HashedKey, slot::Slots};

const SHARDS: usize = 16;

/// Two words until the first ticket. Each shard is made when one of its slots first needs it.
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
        let flight =
            (!matches!(purpose, Purpose::Watch | Purpose::WatchRemoval)).then(Arc::default);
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

    /// A hold that a writer of these keys should wait for. `None` stands for all keys of `slots`.
    pub(crate) fn hold_on(&self, slots: &Slots, keys: Option<&[HashedKey<'_>]>) -> Option<Hold> {
        let flight = self.shards(slots).find_map(|shard| {
            let records = shard.lock();
            let Some(keys) = keys else {
                let mut all = records.range(TicketId::of_slots(slots));
                return all.find(|(_, record)| record.purpose == Purpose::Hold)?.1.flight.clone();
            };
            Some(keys.iter().find_map(|&key| records.flight(key, Purpose::Hold))?.1)
        });
        flight.map(Hold)
    }

    /// Voids those of a key's tickets whose purpose `covers` accepts.
    pub(crate) fn void_key(&self, key: HashedKey<'_>, covers: impl Fn(Purpose) -> bool) {
        self.void_records(key, |record| covers(record.purpose));
    }

    /// Voids the tickets in `slots` whose key and purpose `covers` accepts.
    pub(crate) fn void_slots(&self, slots: &Slots, covers: impl Fn(&[u8], Purpose) -> bool) {
        for shard in self.shards(slots) {
            shard.lock().remove_where(TicketId::of_slots(slots), |it| covers(&it.key, it.purpose));
        }
    }

    /// Gives a key's new tickets a digest of what it holds, and voids those that have another.
    pub(crate) fn check_digest(&self, key: HashedKey<'_>, digest: u64) {
        self.void_records(key, |record| *record.digest.get_or_insert(digest) != digest);
    }

    /// Tells every load and refresh under way that the label with this hash has been invalidated.
    pub(crate) fn note_invalidated_label(&self, label: u64) {
        let slots = Slot::FIRST..=Slot::LAST;
        for shard in self.shards(&slots) {
            let records = shard.lock();
            let all = records.range(TicketId::of_slots(&slots)).map(|(_, record)| record);
            let loads =
                all.filter(|record| matches!(record.purpose, Purpose::Load | Purpose::Refresh));
            loads.flat_map(|record| &record.flight).for_each(|it| it.note_invalidated(label));
        }
    }

    pub(crate) fn has_any(&self, slots: &Slots) -> bool {
        self.shards(slots).any(|it| it.lock().range(TicketId::of_slots(slots)).next().is_some())
    }

    pub(crate) fn len(&self) -> usize {
        self.shards(&(Slot::FIRST..=Slot::LAST)).map(|shard| shard.lock().len()).sum()
    }

    fn void_records(&self, key: HashedKey<'_>, mut is_void: impl FnMut(&mut TicketRecord) -> bool) {
        if let Some(shard) = self.shard(key.slot()) {
            let is_void = |it: &mut TicketRecord| *it.key == *key.bytes() && is_void(it);
            shard.lock().remove_where(TicketId::of_key(key), is_void);
        }
    }

    fn shards(&self, slots: &Slots) -> impl Iterator<Item = &Arc<TicketShard>> + use<'_> {
        let indices = shard_index(*slots.start())..=shard_index(*slots.end());
        self.shards
            .get()
            .map_or(&[][..], |shards| &shards[indices])
            .iter()
            .filter_map(OnceLock::get)
    }

    fn shard(&self, slot: Slot) -> Option<&Arc<TicketShard>> {
        self.shards.get()?[shard_index(slot)].get()
    }

    fn shard_or_new(&self, slot: Slot) -> Arc<TicketShard> {
        self.shards.get_or_init(Box::default)[shard_index(slot)].get_or_init(Arc::default).clone()
    }
}

fn shard_index(slot: Slot) -> usize {
    usize::from(slot.index()) / (Slot::COUNT / SHARDS)
}
