//! Recomputes what a store keeps count of, for tests.

use std::{
    collections::{BTreeSet, HashSet},
    sync::atomic::Ordering::SeqCst,
};

use super::Store;
use crate::{capacity::Usage, table::Entry, time::Timestamp};

impl<V> Store<V> {
    /// Panics unless the tables, the budget, the expiry index and the eviction policy agree.
    /// No other thread may be using the store.
    pub fn audit(&self) {
        let handles = self.policy.handles();
        assert_eq!(handles.len() as u64, self.policy.queued(), "the policy's length");
        let queued: HashSet<_> =
            handles.iter().map(|it| (it.position().to_bits(), it.stamp())).collect();
        let (mut total, mut scheduled) = (Usage::NONE, BTreeSet::new());
        for partition in self.partitions.iter() {
            let data = partition.write();
            if data.due != Timestamp::MAX {
                scheduled.insert((data.due, partition.first_slot()));
            }
            let has_tickets = self.tickets.has_any(&partition.slots());
            assert!(partition.is_ticketed() || !has_tickets, "a ticket would not be voided");
            for entry in data.table.iter() {
                let key = self.config.key(entry.key());
                assert!(partition.slots().contains(&key.slot()), "{entry:?} is misplaced");
                let found = data.table.get(key);
                assert!(found.is_some_and(|found| std::ptr::eq(found, entry)), "{entry:?} is lost");
                assert!(
                    entry.expires_at().is_none_or(|at| at >= data.due),
                    "{entry:?} is due first"
                );
                let is_queued = queued.contains(&(key.position().to_bits(), entry.marks().stamp()));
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
        assert_eq!(self.expiry.all(), scheduled, "the expiry index against the partitions");
        assert_eq!(self.budget.used(), total, "the budget against the tables");
        // Pins may outlast a bound that has shrunk, and a split takes memory that nobody made room for.
        let options = &self.config.options;
        let may_exceed = self.is_follower() || options.is_pinned.is_some() || options.counts_memory;
        assert!(may_exceed || !self.budget.is_exceeded(), "{self:?} is over a bound");
    }

    /// How many handles the eviction policy holds, stale ones included.
    pub fn queued_handles(&self) -> usize {
        self.policy.queued() as usize
    }

    /// How many tickets are out and valid.
    pub fn open_tickets(&self) -> usize {
        self.tickets.len()
    }

    /// How many partitions are in use.
    pub fn partition_count(&self) -> usize {
        self.partitions.iter().count()
    }
}
