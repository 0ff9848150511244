//! What can be done with a slot under its exclusive lock. Storing values is in `put` and `edit`.

use std::{fmt, mem, sync::Arc};

use super::{SlotReader, Store, partition_writer::PartitionWriter};
use crate::{
    Cause, KeyBuf, Slot,
    capacity::Usage,
    change::{Change, Departures, KeyChange, Origin, cause_at},
    config::StoreConfig,
    key::{HashedKey, HashedTag},
    slot::Slots,
    table::{Entry, Meta},
    ticket::Purpose,
    time::Timestamp,
};

/// A slot that is locked for writing.
pub struct SlotWriter<'a, V> {
    pub(crate) partition: PartitionWriter<'a, V>,
    pub(super) slot: Slot,
    pub(super) now: Option<Timestamp>,
}

impl<'a, V> SlotWriter<'a, V> {
    /// The slot, for reading.
    #[inline(always)]
    pub fn reader(&self) -> SlotReader<'_, V> {
        let PartitionWriter { store, partition, ref data, .. } = self.partition;
        SlotReader { store, slot: self.slot, partition, data, now: self.now }
    }

    /// The store that this slot is in.
    #[inline(always)]
    pub fn store(&self) -> &'a Store<V> {
        self.partition.store
    }

    /// What this store shares with its siblings.
    #[inline(always)]
    pub fn config(&self) -> &'a StoreConfig<V> {
        &self.store().config
    }

    /// Stops the time, so that no key expires in the middle of several steps.
    #[inline]
    pub fn freeze_time(&mut self) {
        self.now = self.reader().frozen().now;
    }

    /// The same, also for deadlines that are set from now on. It always reads the clock.
    pub fn stop_time(&mut self) {
        self.now = Some(self.reader().now());
    }

    /// Runs `f` with its changes coming from `origin`.
    pub fn on_behalf_of<R>(&mut self, origin: Origin, f: impl FnOnce(&mut Self) -> R) -> R {
        let outer = self.partition.replace_origin(origin);
        let result = f(self);
        self.partition.origin = outer;
        result
    }

    /// Drops a value once the lock is released.
    pub fn drop_later(&mut self, value: V) {
        self.partition.deferred.departures.drop_later(value);
    }

    /// Removes a key. False if it had no live value.
    pub fn remove(&mut self, key: HashedKey<'_>) -> bool {
        let entry = self.unlink(key);
        entry.map(|it| self.partition.depart(key.bytes(), it.value, Cause::Removed)).is_some()
    }

    /// [`remove`](Self::remove), which leaves a load of the key alone if its entry had expired.
    pub(crate) fn discard(&mut self, key: HashedKey<'_>) -> bool {
        self.purge_if_expired(key);
        self.reader().find(key).is_some() && self.remove(key)
    }

    /// Removes a key and gives its value to the caller, who must open it after the lock.
    #[inline]
    pub fn take(&mut self, key: HashedKey<'_>) -> Option<Taken<V>> {
        let value = self.unlink(key)?.value;
        let listener = (self.partition.is_listened_to())
            .then(|| Box::new((self.store().config.clone(), KeyBuf::of(key.bytes()))));
        Some(Taken { value, listener })
    }

    /// Removes a key and returns its entry, if live. The value has not left, so the listener is not
    /// called: the caller puts it under another key or in another store.
    #[inline]
    pub fn unlink(&mut self, key: HashedKey<'_>) -> Option<Entry<V>> {
        if self.partition.data.due != Timestamp::MAX {
            self.purge_if_expired(key);
        }
        let entry = self.partition.detach(key, Cause::Removed);
        if entry.is_none() {
            self.note_absence();
            if self.partition.partition.is_ticketed() {
                // Whatever made the caller remove this key also outdates a load of it.
                let is_outdated =
                    |purpose| matches!(purpose, Purpose::Load | Purpose::WatchRemoval);
                self.store().tickets.void_key(key, is_outdated);
            }
        }
        entry
    }

    /// Removes a key's entry if it has expired. A follower waits to be told.
    pub fn purge_if_expired(&mut self, key: HashedKey<'_>) {
        let reader = self.reader();
        if reader.find(key).is_some_and(|entry| !reader.is_live(entry)) {
            self.purge(key);
        }
    }

    /// [`purge_if_expired`](Self::purge_if_expired), unless the entry is kept in case its loader
    /// fails. Returns whether there was one to reclaim.
    pub(crate) fn reclaim(&mut self, key: HashedKey<'_>) -> bool {
        self.reader().has_reclaimable(key) && self.purge(key)
    }

    /// Sets or clears a key's deadline. False if it has no live value.
    pub fn set_deadline(&mut self, key: HashedKey<'_>, deadline: Option<Timestamp>) -> bool {
        self.reader().peek(key).is_some() && self.overwrite_deadline(key, deadline)
    }

    /// Removes every key of a tag, voids their tickets, and returns how many had a live value.
    pub fn remove_tag(&mut self, tag: &HashedTag) -> usize {
        self.partition.void_tickets(&(self.slot..=self.slot), |key, _| tag.covers(key));
        self.note_absence();
        let (hasher, now) = (&self.config().hasher, self.time_of_removal());
        let gone = self.partition.reshape(|it, _| it.extract(|it| tag.covers(it.key()), hasher));
        let live = gone.iter().filter(|entry| cause_at(entry, now) == Cause::Removed).count();
        for entry in gone {
            let cause = cause_at(&entry, now);
            self.partition.retire(entry.hash(hasher), entry, cause);
        }
        live
    }

    /// Removes every key, and keeps the loads under way from being cached.
    pub fn clear(&mut self) {
        self.clear_slots(&(self.slot..=self.slot));
    }

    /// Voids every load, watch and hold of the slot, since its keys may be written elsewhere next.
    pub fn void_tickets(&mut self) {
        self.void_tickets_in(&(self.slot..=self.slot));
    }

    /// [`void_tickets`](Self::void_tickets) for some of the slots that share this lock.
    #[inline]
    pub fn void_tickets_in(&mut self, slots: &Slots) {
        self.partition.void_tickets(slots, |_, _| true);
    }

    /// [`clear`](Self::clear) for a partition that holds entries of these slots only.
    pub(crate) fn clear_slots(&mut self, slots: &Slots) {
        let now = self.time_of_removal();
        let (table, _) = self.partition.take_table(slots, now);
        let removed_at = self.partition.is_listened_to().then_some(now);
        self.partition.deferred.departures.drop_table_later(table, removed_at);
    }

    /// Sets or clears the deadline of a key's entry, even an expired one.
    pub(crate) fn overwrite_deadline(
        &mut self,
        key: HashedKey<'_>,
        deadline: Option<Timestamp>,
    ) -> bool {
        let Some(entry) = self.find_mut(key) else { return false };
        let meta = Meta { deadline, ..entry.meta() };
        entry.set_meta(meta);
        self.commit(key, KeyChange::Deadline, Usage::NONE, Usage::NONE, meta.expires_at());
        true
    }

    #[inline(always)]
    pub(crate) fn find_mut(&mut self, key: HashedKey<'_>) -> Option<&mut Entry<V>> {
        debug_assert!(self.reader().locked_slots().contains(&key.slot()));
        self.partition.data.table.get_mut(key.bytes(), key.hash())
    }

    #[inline(always)]
    pub(super) fn commit(
        &mut self,
        key: HashedKey<'_>,
        kind: KeyChange,
        before: Usage,
        after: Usage,
        expires_at: Option<Timestamp>,
    ) {
        let (key, hash) = (key.bytes(), key.hash());
        self.partition.commit(Change::Key { key, hash, kind, before, after, expires_at });
    }

    /// Removes a key's entry as expired, unless the store is a follower.
    pub(super) fn purge(&mut self, key: HashedKey<'_>) -> bool {
        self.partition.origin != Origin::Master
            && (self.partition.detach(key, Cause::Expired))
                .map(|entry| self.partition.depart(key.bytes(), entry.value, Cause::Expired))
                .is_some()
    }

    /// A removal that finds nothing still promises that its key is gone, so it waits for the log.
    #[inline]
    fn note_absence(&mut self) {
        let slot = self.slot;
        self.partition.log_mut().into_iter().for_each(|log| log.note_absence(slot));
    }

    /// The present, or any time if no entry here has a deadline.
    fn time_of_removal(&self) -> Timestamp {
        self.reader().frozen().now.unwrap_or(Timestamp::MIN)
    }
}

/// The credit is returned under the lock, so that the counts are right for whoever has it next.
impl<V> Drop for SlotWriter<'_, V> {
    #[inline(always)]
    fn drop(&mut self) {
        self.store().budget.return_credit(mem::take(&mut self.partition.deferred.credit));
    }
}

impl<V> fmt::Debug for SlotWriter<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SlotWriter").field(&self.reader()).finish()
    }
}

/// A removed value that the listener has not seen yet.
#[derive(Debug)]
#[must_use = "the listener is called when this is opened"]
pub struct Taken<V> {
    value: V,
    listener: Option<Box<(Arc<StoreConfig<V>>, KeyBuf)>>,
}

impl<V> Taken<V> {
    /// Calls the listener and returns the value. No lock may be held.
    #[inline]
    pub fn open(self) -> V {
        if let Some((config, key)) = self.listener.as_deref() {
            Departures::announce_now(config, key, &self.value);
        }
        self.value
    }
}
