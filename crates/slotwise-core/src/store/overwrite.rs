//! The shortest write: a new value for an entry, where nothing else changes and nobody listens.

use std::{mem, sync::atomic::Ordering::SeqCst};

use super::{Store, Target, reaper};
use crate::{change::Departures, key::HashedKey, partition::Partition, stats::Count};

impl<V> Store<V> {
    /// [`try_insert_plain`](super::SlotWriter::try_insert_plain) under the key's lock.
    #[inline(always)]
    pub(crate) fn try_insert_plain(&self, key: HashedKey<'_>, value: &mut Option<V>) {
        self.assert_not_reentered();
        // An app's clock must not run under a lock that the thread is not marked as holding.
        let is_reclaiming_due = reaper::now_if_due(self).is_some();
        let partition = self.find_prefetching(Target::key(&key));
        let mut attempt = partition.try_write();
        if let (Some(data), Some(new)) = (&mut attempt, &mut *value)
            && let Some(entry) = data.table.find_mut(key.hash(), |_| true)
            && entry.has_key(key)
            && entry.is_plain()
            && !is_reclaiming_due
            && self.overwrite_needs_no_commit(partition)
        {
            mem::swap(&mut entry.value, new);
            self.note_use(entry, key.position());
            self.counters.count(Count::Insert);
            drop(attempt);
            return Departures::drop_now(&self.config, value.take());
        }
        self.write_locked(
            key.slot(),
            #[inline(always)]
            move || self.lock_after_holds(Target::key(&key), partition, attempt),
            #[inline(always)]
            move |slot| slot.try_insert_plain(key, value),
        );
    }

    /// True if no ticket, journal, log, subscriber or listener would hear of it.
    #[inline(always)]
    fn overwrite_needs_no_commit(&self, partition: &Partition<V>) -> bool {
        partition.has_no_flags()
            && self.role.load(SeqCst) == 0
            && !self.config.subscribers.are_any()
            && self.config.options.listener.is_none()
    }
}
