//! What can be done with a slot under its exclusive lock. Storing values is in `put`.

use std::{
    fmt,
    mem::{self, ManuallyDrop},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use super::{
    Cell, Effect, SlotData, SlotReader, Store, StoreConfig,
    commit::Change,
    journal::Pending,
    ledger::{Ledger, cause_at},
};
use crate::{
    Cause, KeyBuf, Slot,
    key::{HashedKey, HashedTag, KeyHasher},
    table::{Entry, Meta, Table},
    time::Timestamp,
};

/// A slot that is locked for writing. All that one writer does is one batch in the journal.
pub struct SlotWriter<'a, V> {
    pub(super) store: &'a Store<V>,
    pub(super) slot: Slot,
    pub(super) data: &'a mut SlotData<V>,
    pub(super) cell: &'a Cell<V>,
    pub(super) ledger: &'a mut Ledger<V>,
    pub(super) now: Option<Timestamp>,
    /// Whether the listener, subscribers and statistics hear nothing of its changes.
    pub(super) is_quiet: bool,
    /// This writer's batch, if the journal is being fed. `drop` takes it, and so stays small
    /// enough to be inlined.
    pub(super) pending: ManuallyDrop<Option<Pending<V>>>,
    /// False for a victim's slot, whose room stays with the call that evicts.
    pub(super) settles_credit: bool,
}

impl<'a, V> SlotWriter<'a, V> {
    #[inline(always)]
    pub(super) fn open(
        store: &'a Store<V>,
        slot: Slot,
        data: &'a mut SlotData<V>,
        ledger: &'a mut Ledger<V>,
    ) -> Self {
        Self {
            store,
            slot,
            cell: store.cell(slot),
            data,
            ledger,
            now: None,
            is_quiet: store.is_follower(),
            pending: ManuallyDrop::new(store.is_journaling().then(Pending::new)),
            settles_credit: false,
        }
    }

    /// The slot, for reading.
    #[inline(always)]
    pub fn reader(&self) -> SlotReader<'_, V> {
        SlotReader {
            store: self.store,
            slot: self.slot,
            data: self.data,
            cell: self.cell,
            now: self.now,
        }
    }

    /// The store that this slot is in.
    pub fn store(&self) -> &'a Store<V> {
        self.store
    }

    /// What this store shares with its siblings.
    #[inline]
    pub fn config(&self) -> &'a StoreConfig<V> {
        &self.store.config
    }

    /// Stops the time, so that no key expires in the middle of several steps.
    #[inline]
    pub fn freeze_time(&mut self) {
        self.now = self.reader().frozen().now;
    }

    /// Sets the router's state of this slot. A change voids the slot's tickets, since their keys
    /// may be written on another node from now on.
    pub fn set_state(&mut self, gate: u8) {
        if self.cell.flags().gate.swap(gate, SeqCst) != gate {
            self.void_tickets(|_| true);
        }
    }

    /// Runs `f` with no listener, subscriber or statistic hearing of its changes, as when entries
    /// move between stores. The journal and tickets still do.
    pub fn quietly<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> R {
        let was_quiet = mem::replace(&mut self.is_quiet, true);
        let result = f(self);
        self.is_quiet = was_quiet;
        result
    }

    /// Drops a value once the lock is released.
    pub fn drop_later(&mut self, value: V) {
        self.ledger.drop_later(value);
    }

    /// Removes a key. False if it had no live value.
    pub fn remove(&mut self, key: HashedKey<'_>) -> bool {
        self.unlink(key)
            .map(|entry| self.depart(key.bytes(), entry.value, Cause::Removed))
            .is_some()
    }

    /// Removes a key and gives its value to the caller, who must open it after the lock.
    #[inline]
    pub fn take(&mut self, key: HashedKey<'_>) -> Option<Taken<V>> {
        let value = self.unlink(key)?.value;
        let listener = self
            .is_listened_to()
            .then(|| Box::new((self.store.config.clone(), KeyBuf::of(key.bytes()))));
        Some(Taken { value, listener })
    }

    /// Removes a key and returns its entry, if live. The value has not left, so the listener is not
    /// called: the caller puts it under another key or in another store.
    #[inline]
    pub fn unlink(&mut self, key: HashedKey<'_>) -> Option<Entry<V>> {
        if self.data.due != Timestamp::MAX {
            self.purge_if_expired(key);
        }
        let entry = self.detach(key, Cause::Removed);
        if entry.is_none() && self.cell.flags().is_ticketed() {
            // Whatever made the caller remove this key also outdates a load of it.
            self.store.tickets.void_loads(key);
        }
        entry
    }

    /// Reclaims a key's entry if it has expired. A follower waits to be told.
    pub fn purge_if_expired(&mut self, key: HashedKey<'_>) {
        let reader = self.reader();
        if reader.find(key).is_some_and(|entry| !reader.is_live(entry))
            && !self.store.is_follower()
            && let Some(entry) = self.detach(key, Cause::Expired)
        {
            self.depart(key.bytes(), entry.value, Cause::Expired);
        }
    }

    /// Sets or clears a key's deadline. False if it has no live value.
    pub fn set_deadline(&mut self, key: HashedKey<'_>, deadline: Option<Timestamp>) -> bool {
        self.reader().peek(key).is_some() && self.overwrite_deadline(key, deadline)
    }

    /// Removes every key of a tag, voids their loads, and returns how many had a live value.
    pub fn remove_tag(&mut self, tag: &HashedTag) -> usize {
        let now = self.reader().frozen().now.unwrap_or(Timestamp::from_bits(0));
        self.void_tickets(|key| tag.covers(key));
        let gone =
            self.reshape(|table, hasher| table.extract(|entry| tag.covers(entry.key()), hasher));
        let live = gone.iter().filter(|entry| cause_at(entry, now) == Cause::Removed).count();
        for entry in gone {
            let cause = cause_at(&entry, now);
            self.retire(entry, cause);
        }
        live
    }

    /// Keeps the loads that are under way in this slot from being cached.
    pub(crate) fn void_loads(&mut self) {
        if self.cell.flags().is_ticketed() {
            self.store.tickets.void_loads_in_slot(self.slot);
        }
    }

    /// Removes every key, and voids every ticket.
    pub fn clear(&mut self) {
        self.void_tickets(|_| true);
        if self.reader().is_empty() {
            return;
        }
        let now = self.reader().frozen().now.unwrap_or(Timestamp::from_bits(0));
        let table = self.take_contents().table;
        self.record(|| Effect::Clear);
        if !self.is_quiet {
            for entry in table.iter() {
                self.announce(entry.key(), Change::Left(cause_at(entry, now)));
            }
        }
        self.ledger.rare().cleared.push((table, Some(now).filter(|_| !self.is_quiet)));
    }

    /// Removes a key's entry, even an expired one, and leaves its value to the caller.
    #[inline]
    pub(super) fn detach(&mut self, key: HashedKey<'_>, cause: Cause) -> Option<Entry<V>> {
        let is_it = |entry: &Entry<V>| entry.has_key(key.bytes());
        let entry =
            self.reshape(|table, hasher| table.remove_if(key.hash(), is_it, |_| true, hasher))?;
        self.commit_removal(key, entry.weight(), cause);
        Some(entry)
    }

    /// Accounts for an entry that is out of the table, and sees its value off.
    pub(super) fn retire(&mut self, entry: Entry<V>, cause: Cause) {
        let hash = self.store.config.hasher.hash(entry.key());
        self.retire_hashed(hash, entry, cause);
    }

    #[inline(always)]
    pub(super) fn retire_hashed(&mut self, hash: u32, entry: Entry<V>, cause: Cause) {
        self.commit_removal(
            HashedKey::from_parts(entry.key(), self.slot, hash),
            entry.weight(),
            cause,
        );
        if self.is_listened_to() {
            self.ledger.rare().departed.push((KeyBuf::of(entry.key()), entry.value, cause));
        } else {
            self.ledger.drop_later(entry.value);
        }
    }

    /// Hands a value that has left to the listener, and drops it, once the lock is released.
    #[inline(always)]
    pub(super) fn depart(&mut self, key: &[u8], value: V, cause: Cause) {
        if self.is_listened_to() {
            self.ledger.tell_later(key, value, cause);
        } else {
            self.ledger.drop_later(value);
        }
    }

    pub(super) fn overwrite_deadline(
        &mut self,
        key: HashedKey<'_>,
        deadline: Option<Timestamp>,
    ) -> bool {
        let Some(entry) = self.find_mut(key) else { return false };
        let meta = Meta { deadline, ..entry.meta() };
        entry.set_meta(meta);
        self.commit(key, None, None, meta.expires_at(), Change::Deadline);
        self.record(|| Effect::Deadline { key: key.bytes().into(), deadline });
        true
    }

    #[inline(always)]
    pub(super) fn find_mut(&mut self, key: HashedKey<'_>) -> Option<&mut Entry<V>> {
        debug_assert_eq!(key.slot(), self.slot);
        self.data.table.get_mut(key.hash(), key.bytes())
    }

    /// Runs a change that may add or remove entries, and so move the others.
    #[inline(always)]
    pub(super) fn reshape<R>(&mut self, change: impl FnOnce(&mut Table<V>, &KeyHasher) -> R) -> R {
        let hasher = &self.store.config.hasher;
        self.data.table.reshape(
            &self.cell.hint,
            #[inline(always)]
            |table| change(table, hasher),
        )
    }

    pub(super) fn void_tickets(&mut self, of_key: impl Fn(&[u8]) -> bool) {
        self.cell.flags().set_ticketed(
            self.cell.flags().is_ticketed() && self.store.tickets.void_in_slot(self.slot, of_key),
        );
    }

    #[inline]
    pub(crate) fn is_listened_to(&self) -> bool {
        !self.is_quiet && self.store.config.options.listener.is_some()
    }
}

impl<V> Drop for SlotWriter<'_, V> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.pending.is_some() {
            self.feed_journal();
        }
        if self.settles_credit {
            self.store.budget.settle(mem::take(&mut self.ledger.credit));
        }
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
            Ledger::tell_now(config, key, &self.value);
        }
        self.value
    }
}
