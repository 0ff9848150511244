//! What can be done with a slot under its shared lock.

use std::fmt;

use super::Store;
use crate::{
    Slot,
    capacity::Usage,
    config::StoreConfig,
    key::{HashedKey, HashedTag, Position},
    partition::{Partition, PartitionData},
    slot::Slots,
    stats::Count,
    table::{Entry, Page},
    ticket::{Claim, Purpose, Ticket},
    time::Timestamp,
};

/// A locked slot. Entries past their deadline are hidden, except where a method says otherwise.
///
/// The methods that list or count see the whole partition. The call's [`Target`](super::Target)
/// decides whether that may hold other slots' entries.
pub struct SlotReader<'a, V> {
    pub(super) store: &'a Store<V>,
    pub(super) slot: Slot,
    pub(super) partition: &'a Partition<V>,
    pub(super) data: &'a PartitionData<V>,
    /// The present, once it has been frozen.
    pub(super) now: Option<Timestamp>,
}

impl<'a, V> SlotReader<'a, V> {
    /// The store that this slot is in.
    pub fn store(self) -> &'a Store<V> {
        self.store
    }

    /// Which slot this is.
    pub fn slot(self) -> Slot {
        self.slot
    }

    /// All the slots that share its lock.
    pub fn locked_slots(self) -> Slots {
        self.partition.slots()
    }

    /// Whether no other slot shares its lock.
    pub fn has_own_lock(self) -> bool {
        !self.partition.is_shared()
    }

    /// The present.
    pub fn now(self) -> Timestamp {
        self.now.unwrap_or_else(|| self.store.config.now())
    }

    /// This slot with the time stopped, so that no key expires between two looks.
    #[must_use]
    #[inline]
    pub fn frozen(self) -> Self {
        // Spare the clock when nothing here has a deadline.
        if self.data.due == Timestamp::MAX { self } else { Self { now: Some(self.now()), ..self } }
    }

    /// This slot with nothing hidden. A follower holds an expired entry until it is told to drop it.
    #[must_use]
    pub fn including_expired(self) -> Self {
        Self { now: Some(Timestamp::MIN), ..self }
    }

    /// Reads an entry as a user does: it counts as a hit or a miss, and keeps the entry alive.
    #[inline(always)]
    pub fn get(self, key: HashedKey<'_>) -> Option<&'a Entry<V>> {
        let found = self.touch(key);
        match found {
            Some(_) => self.store.counters.count(Count::Hit),
            None => count_miss(self.store, key.position()),
        }
        found
    }

    /// [`get`](Self::get), without counting in the statistics.
    #[inline(always)]
    pub fn touch(self, key: HashedKey<'_>) -> Option<&'a Entry<V>> {
        let entry = self.find(key)?;
        if entry.can_expire() && !prolong(&self.store.config, self.now, entry) {
            return None;
        }
        self.store.note_use(entry, key.position());
        Some(entry)
    }

    /// Looks at an entry and leaves no trace.
    #[inline]
    pub fn peek(self, key: HashedKey<'_>) -> Option<&'a Entry<V>> {
        self.find(key).filter(|entry| self.is_live(entry))
    }

    /// A key's entry that has expired, but is still kept in case its loader fails.
    pub(crate) fn stale(self, key: HashedKey<'_>) -> Option<&'a Entry<V>> {
        self.find(key).filter(|entry| !self.is_live(entry) && !self.is_reclaimable(entry))
    }

    /// Whether a key has an entry that has expired and is of no more use.
    #[inline(always)]
    pub(crate) fn has_reclaimable(self, key: HashedKey<'_>) -> bool {
        self.data.due != Timestamp::MAX && self.find(key).is_some_and(|it| self.is_reclaimable(it))
    }

    /// Every entry.
    pub fn entries(self) -> impl Iterator<Item = &'a Entry<V>> {
        let this = self.frozen();
        self.data.table.iter().filter(move |entry| this.is_live(entry))
    }

    /// The entries of a tag.
    pub fn tagged(self, tag: &HashedTag) -> impl Iterator<Item = &'a Entry<V>> {
        self.entries().filter(|entry| tag.covers(entry.key()))
    }

    /// About `limit` entries of one slot, from the hash `from` on; start at 0. A page may be empty
    /// and still have a next. Pages give every key that stays throughout, once, in any sibling store.
    pub fn page(self, from: u32, limit: usize) -> Page<'a, V> {
        let (mut page, hasher) = (self.data.table.segment(from), &self.store.config.hasher);
        if from > 0 || page.entries.len() > limit {
            page = page.cut(from, limit, |entry| entry.hash(hasher));
        }
        self.without_expired(page)
    }

    /// [`page`](Self::page) through all the [locked slots](Self::locked_slots).
    pub fn page_of_partition(self, from: Position, limit: usize) -> Page<'a, V, Position> {
        if !self.partition.is_shared() {
            let Page { entries, next } = self.page(from.hash(), limit);
            return Page { entries, next: next.map(|hash| Position::new(self.slot, hash)) };
        }
        let mut page = Page { entries: self.data.table.iter().collect(), next: None };
        if from > Position::new(self.partition.first_slot(), 0) || page.entries.len() > limit {
            page = page.cut(from, limit, |entry| self.store.config.key(entry.key()).position());
        }
        self.without_expired(page)
    }

    /// How many entries the slot holds, expired ones included.
    #[inline]
    pub fn len(self) -> usize {
        self.data.table.len()
    }

    /// How many live entries the slot holds. It visits them only if some may have expired.
    pub fn live_len(self) -> usize {
        if self.has_passed(self.data.due) { self.entries().count() } else { self.len() }
    }

    /// Whether [`len`](Self::len) is zero.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The room that the slot takes, expired entries included. It visits one segment at most.
    pub fn usage(self) -> Usage {
        Usage { entries: self.len() as u64, bytes: self.data.table.weight() }
    }

    /// A ticket that any change to the key voids. Reclaiming an entry that has already expired is
    /// a change too: [`purge_if_expired`](super::SlotWriter::purge_if_expired) gets it over with.
    pub fn watch(self, key: HashedKey<'_>) -> Ticket {
        self.issue(key, Purpose::Watch)
    }

    /// A ticket for any purpose, whoever else has one.
    pub fn issue(self, key: HashedKey<'_>, purpose: Purpose) -> Ticket {
        self.ticketed().tickets.issue(key, purpose)
    }

    /// Voids a key's tickets, because it has changed in another process.
    pub fn void_tickets_of(self, key: HashedKey<'_>) {
        self.store.tickets.void_key(key, |_| true);
    }

    /// A [`watch`](Self::watch) that also makes the key's writers wait until it is dropped, for a
    /// second at most. [`Store::write_at_once`] does not wait.
    pub fn hold(self, key: HashedKey<'_>) -> Ticket {
        self.issue(key, Purpose::Hold)
    }

    /// Whether the ticket is from this store, and its key has not changed since.
    pub fn honours(self, ticket: &Ticket) -> bool {
        self.store.tickets.honours(ticket)
    }

    /// The one ticket to load or refresh a key, or the flight of whoever has it.
    pub fn claim(self, key: HashedKey<'_>, purpose: Purpose) -> Claim {
        self.ticketed().tickets.claim(key, purpose)
    }

    /// Whether `time` has come.
    #[inline]
    pub fn has_passed(self, time: Timestamp) -> bool {
        self.store.config.time.has_passed(time, self.now)
    }

    #[inline]
    pub(crate) fn is_live(self, entry: &Entry<V>) -> bool {
        entry.expires_at().is_none_or(|deadline| !self.has_passed(deadline))
    }

    /// An entry, even an expired one.
    #[inline(always)]
    pub(crate) fn find(self, key: HashedKey<'_>) -> Option<&'a Entry<V>> {
        debug_assert!(self.locked_slots().contains(&key.slot()));
        self.data.table.get(key)
    }

    #[inline(always)]
    fn is_reclaimable(self, entry: &Entry<V>) -> bool {
        is_reclaimable(&self.store.config, self.now, entry)
    }

    fn without_expired<At>(self, mut page: Page<'a, V, At>) -> Page<'a, V, At> {
        let this = self.frozen();
        page.entries.retain(|entry| this.is_live(entry));
        page
    }

    fn ticketed(self) -> &'a Store<V> {
        self.partition.set_ticketed(true);
        self.store
    }
}

#[inline(never)]
fn count_miss<V>(store: &Store<V>, position: Position) {
    store.counters.count(Count::Miss);
    store.policy.note_miss(position);
}

#[inline(never)]
fn is_reclaimable<V>(config: &StoreConfig<V>, now: Option<Timestamp>, entry: &Entry<V>) -> bool {
    entry.expires_at().is_some_and(|at| config.time.has_passed(config.reclaimable_at(at), now))
}

/// Restarts an entry's idle time. False if it has expired.
#[inline(never)]
fn prolong<V>(config: &StoreConfig<V>, now: Option<Timestamp>, entry: &Entry<V>) -> bool {
    let is_live = entry.expires_at().is_none_or(|deadline| !config.time.has_passed(deadline, now));
    if let (true, Some(idle)) = (is_live, config.options.time_to_idle) {
        entry.extend_idle(config.time.after(idle));
    }
    is_live
}

impl<V> Clone for SlotReader<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for SlotReader<'_, V> {}

impl<V> fmt::Debug for SlotReader<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SlotReader").field("slot", &self.slot).field("len", &self.len()).finish()
    }
}
