//! Recomputes what a store keeps count of, for tests.

use std::{collections::HashSet, sync::atomic::Ordering::SeqCst};

use super::{Store, Usage};
use crate::{Slot, table::Entry};

impl<V> Store<V> {
    /// Panics unless the tables, the budget, the calendar and the eviction queues agree.
    /// No other thread may be using the store.
    pub fn audit(&self) {
        let handles = self.policy.handles();
        assert_eq!(handles.len() as u64, self.policy.queued(), "the stripes' lengths");
        let queued: HashSet<_> =
            handles.iter().map(|it| (it.slot(), it.hash(), it.stamp())).collect();
        let mut total = Usage::NONE;
        for slot in Slot::all() {
            let data = self.cell(slot).data.write();
            if data.table.len() == 0 {
                continue;
            }
            assert!(self.calendar.lists(slot, data.due), "slot {slot} is not in the calendar");
            for entry in data.table.iter() {
                let key = self.config.key(entry.key());
                assert_eq!(key.slot(), slot, "{entry:?} is in the wrong slot");
                let found = data.table.get(key.hash(), key.bytes());
                assert!(found.is_some_and(|found| std::ptr::eq(found, entry)), "{entry:?} is lost");
                assert!(
                    entry.expires_at().is_none_or(|at| at >= data.due),
                    "{entry:?} is due first"
                );
                let is_queued = queued.contains(&(slot, key.hash(), entry.stamp()));
                assert!(is_queued || !self.is_queueing.load(SeqCst), "{entry:?} has no handle");
            }
            let bytes = data.table.iter().map(Entry::weight).sum();
            let usage = Usage { entries: data.table.iter().count() as u64, bytes };
            assert_eq!(
                (data.table.len() as u64, data.table.weight()),
                (usage.entries, usage.bytes)
            );
            total = total + usage;
        }
        assert_eq!(self.budget.used(), total, "the budget against the tables");
        assert!(self.is_follower() || !self.budget.is_exceeded(), "{self:?} is over a bound");
    }

    /// How many handles the eviction queues hold, stale ones included.
    pub fn queued_handles(&self) -> usize {
        self.policy.queued() as usize
    }

    /// How many tickets are out and valid.
    pub fn open_tickets(&self) -> usize {
        self.tickets.len()
    }
}
