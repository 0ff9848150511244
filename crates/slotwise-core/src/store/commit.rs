//! The one way out for every change, and the sinks that it feeds. None of it runs an app's code.

use std::collections::BTreeSet;

use super::partition_writer::PartitionWriter;
use crate::{
    Cause, Event, Slot,
    capacity::Usage,
    change::{Change, Effect, KeyChange, Origin, Payload, cause_at},
    events::Observed,
    format::log::Operation,
    key::HashedKey,
    slot::Slots,
    stats::Count,
    table::Table,
    ticket::Purpose,
    time::Timestamp,
};

impl<V> PartitionWriter<'_, V> {
    /// Keeps the counts, and tells whoever listens. Under the lock, a key's changes keep their order.
    #[inline(always)]
    pub(super) fn commit(&mut self, change: Change<'_, V>) {
        self.count(change);
        let is_ticketed = self.partition.is_ticketed();
        if is_ticketed | self.batch.is_some() | self.store.config.subscribers.are_any() {
            match change {
                Change::Key { key, kind, .. } => self.publish(key, kind),
                Change::Emptied { slots, table, now, .. } => {
                    self.publish_emptied(slots, table, now)
                }
                Change::Installed { .. } => {}
            }
        }
    }

    /// The listener's sink. A value that has left is announced and dropped after the lock.
    #[inline(always)]
    pub(crate) fn depart(&mut self, key: &[u8], value: V, cause: Cause) {
        if self.is_listened_to() {
            self.deferred.departures.announce_later(key, value, cause);
        } else {
            self.deferred.departures.drop_later(value);
        }
    }

    #[inline(always)]
    pub(crate) fn is_listened_to(&self) -> bool {
        self.store.config.options.listener.is_some() && self.origin == Origin::App
    }

    /// Voids tickets without a change to any entry.
    pub(crate) fn void_tickets(&self, slots: &Slots, covers: impl Fn(&[u8], Purpose) -> bool) {
        if self.partition.is_ticketed() {
            self.store.tickets.void_slots(slots, covers);
            self.recheck_tickets();
        }
    }

    /// The budget, the table's sums, the expiry index and the statistics.
    #[inline(always)]
    fn count(&mut self, change: Change<'_, V>) {
        self.deferred.changes = self.deferred.changes.wrapping_add(1);
        match change {
            Change::Key { hash, kind, before, after, expires_at, .. } => {
                self.deferred.credit.exchange(before, after);
                self.data.table.recount(hash, after.bytes as i64 - before.bytes as i64, expires_at);
                if let Some(deadline) = expires_at.filter(|&deadline| deadline < self.data.due) {
                    self.set_due(deadline);
                }
                self.add_to_stats(kind);
            }
            Change::Emptied { table, usage, now, .. } => {
                self.deferred.credit.exchange(usage, Usage::NONE);
                if self.data.due <= now {
                    let causes = table.iter().map(|entry| cause_at(entry, now));
                    causes.for_each(|cause| self.add_to_stats(KeyChange::Removed(cause)));
                }
                self.set_due(Timestamp::MAX);
            }
            Change::Installed { usage, due } => {
                self.deferred.credit.exchange(Usage::NONE, usage);
                self.set_due(due);
            }
        }
    }

    #[inline(always)]
    fn add_to_stats(&self, kind: KeyChange) {
        let count = match kind {
            KeyChange::Stored(_) => Count::Insert,
            KeyChange::Removed(Cause::Evicted) => Count::Eviction,
            KeyChange::Removed(Cause::Expired) => Count::Expiration,
            _ => return,
        };
        if self.origin == Origin::App {
            self.store.counters.count(count);
        }
    }

    #[inline(never)]
    fn publish(&mut self, key: &[u8], kind: KeyChange) {
        if self.origin != Origin::Loan {
            let key = self.store.config.key(key);
            self.void_tickets_of(key, kind);
            self.tell_subscribers(key.bytes(), kind);
            self.record(key, kind);
            self.write_to_log(key, kind);
        }
    }

    #[inline(never)]
    fn publish_emptied(&mut self, slots: &Slots, table: &Table<V>, now: Timestamp) {
        if self.origin == Origin::Loan {
            return;
        }
        // A key that was absent has not changed, unless its slot is leaving this store.
        let (config, is_leaving) = (&*self.store.config, self.origin != Origin::App);
        self.void_tickets(slots, |key, purpose| {
            is_leaving || purpose == Purpose::Load || table.get(config.key(key)).is_some()
        });
        if is_leaving && table.len() > 0 && config.subscribers.are_any() {
            config.subscribers.tell_observers(self.store.address(), |it| it.slot_left());
        }
        for entry in table.iter().take_while(|_| !is_leaving && config.subscribers.are_any()) {
            self.tell_subscribers(entry.key(), KeyChange::Removed(cause_at(entry, now)));
        }
        if self.batch.is_some() {
            let entries = if slots.start() == slots.end() { 1 } else { table.len() };
            let cleared = table.iter().take(entries).map(|entry| Slot::of_bytes(entry.key()));
            for slot in BTreeSet::from_iter(cleared) {
                let journal = self.batch.as_mut().and_then(|batch| batch.journal.as_mut());
                journal.into_iter().for_each(|journal| journal.push(slot, Effect::Clear));
                self.log_mut().into_iter().for_each(|log| log.push(slot, Operation::Clear(slot)));
            }
        }
    }

    fn void_tickets_of(&self, key: HashedKey<'_>, kind: KeyChange) {
        if self.partition.is_ticketed() {
            // A key that is being loaded has no live value, so losing an old one changes nothing.
            let spares_loads = matches!(kind, KeyChange::Removed(Cause::Expired | Cause::Evicted));
            self.store.tickets.void_key(key, |purpose| !spares_loads || purpose != Purpose::Load);
            self.recheck_tickets();
        }
    }

    fn recheck_tickets(&self) {
        self.partition.set_ticketed(self.store.tickets.has_any(&self.partition.slots()));
    }

    fn tell_subscribers(&mut self, key: &[u8], kind: KeyChange) {
        let subscribers = &self.store.config.subscribers;
        if !subscribers.are_any() {
            return;
        }
        subscribers.tell_observers(self.store.address(), |observer| {
            let change = match kind {
                KeyChange::Stored(_) | KeyChange::Edited(_) => Observed::Written,
                KeyChange::Deadline => Observed::Deadline,
                KeyChange::Removed(cause) => Observed::Removed(cause),
            };
            observer.key_changed(key, Slot::of_bytes(key), change, self.origin == Origin::App);
        });
        if self.origin == Origin::App {
            let event = |key| match kind {
                KeyChange::Stored(_) | KeyChange::Edited(_) => Event::Written(key),
                KeyChange::Deadline => Event::DeadlineChanged(key),
                KeyChange::Removed(cause) => Event::Removed(key, cause),
            };
            subscribers.publish(key, event, |waker| self.deferred.departures.wake_later(waker));
        }
    }

    /// The journal's sink.
    fn record(&mut self, key: HashedKey<'_>, kind: KeyChange) -> Option<()> {
        let (batch, entry) = (self.batch.as_mut()?.journal.as_mut()?, || self.data.table.get(key));
        let owned_key = || key.bytes().into();
        let effect = match kind {
            KeyChange::Stored(staged) | KeyChange::Edited(staged) => {
                match (entry()?, batch.take(staged.journal?)?) {
                    (entry, Payload::Copy(value)) => Effect::Put(entry.with_value(value)),
                    (entry, Payload::Edit(edit)) => {
                        Effect::Edit { key: owned_key(), edit, heap_bytes: entry.heap_bytes() }
                    }
                }
            }
            KeyChange::Deadline => {
                Effect::Deadline { key: owned_key(), deadline: entry()?.meta().deadline }
            }
            KeyChange::Removed(_) => Effect::Remove { key: owned_key() },
        };
        batch.push(key.slot(), effect);
        Some(())
    }

    /// The log's sink.
    #[inline]
    fn write_to_log(&mut self, key: HashedKey<'_>, kind: KeyChange) -> Option<()> {
        let log = self.batch.as_mut()?.log.as_mut().filter(|log| log.hears(self.origin))?;
        let head = || Some(self.store.config.head_of(self.data.table.get(key)?));
        match kind {
            KeyChange::Stored(staged) | KeyChange::Edited(staged) => {
                log.push_staged(key.slot(), head()?, staged.log);
            }
            KeyChange::Deadline => log.push(key.slot(), Operation::Describe(head()?)),
            KeyChange::Removed(_) => log.push(key.slot(), Operation::Remove(key.bytes())),
        }
        Some(())
    }
}
