//! The end of every change to an entry: counts, deadlines, tickets and subscribers.

use super::{Effect, SlotWriter, Usage, stats::Count};
use crate::{Cause, Event, key::HashedKey, time::Timestamp};

#[derive(Clone, Copy)]
pub(super) enum Change {
    Stored,
    Edited,
    Deadline,
    Left(Cause),
}

impl<V> SlotWriter<'_, V> {
    /// Accounts for a change that the table already shows. It runs none of the user's code.
    ///
    /// The entry weighed `before` and weighs `after`, with `None` on both sides for no difference.
    #[inline(always)]
    pub(super) fn commit(
        &mut self,
        key: HashedKey<'_>,
        before: Option<u64>,
        after: Option<u64>,
        expires_at: Option<Timestamp>,
        change: Change,
    ) {
        let [before, after] =
            [before, after].map(|weight| weight.map_or(Usage::NONE, Usage::entry));
        self.ledger.credit.exchange(before, after);
        self.ledger.changed = true;
        self.data.table.recount(key.hash(), after.bytes as i64 - before.bytes as i64, expires_at);
        if let Some(deadline) = expires_at.filter(|&deadline| deadline < self.data.due) {
            self.set_due(deadline);
        }
        if self.cell.flags().is_ticketed() {
            self.cell.flags().set_ticketed(self.store.tickets.void(key));
        }
        if !self.is_quiet {
            self.announce(key.bytes(), change);
        }
    }

    #[inline(always)]
    pub(super) fn commit_removal(&mut self, key: HashedKey<'_>, weight: u64, cause: Cause) {
        self.commit(key, Some(weight), None, None, Change::Left(cause));
        self.record(|| Effect::Remove { key: key.bytes().into() });
    }

    /// Counts a change and tells the subscribers. Under the lock, a key's events keep their order.
    #[inline(always)]
    pub(super) fn announce(&self, key: &[u8], change: Change) {
        match change {
            Change::Stored => self.store.locals.count(Count::Insert),
            Change::Left(Cause::Evicted) => self.store.locals.count(Count::Eviction),
            Change::Left(Cause::Expired) => self.store.locals.count(Count::Expiration),
            _ => {}
        }
        self.store.config.subscribers.publish(key, move |key| match change {
            Change::Stored | Change::Edited => Event::Written(key),
            Change::Deadline => Event::DeadlineChanged(key),
            Change::Left(cause) => Event::Removed(key, cause),
        });
    }
}
