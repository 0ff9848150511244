//! Handing a whole slot to a sibling store, by pointer.

use std::{fmt, mem};

use super::{SlotWriter, Store, Usage, call::Call};
use crate::{
    Slot,
    sync::Inside,
    table::{Entry, Table},
    time::Timestamp,
};

/// All the entries of a slot, out of any store.
pub struct Contents<V> {
    pub(super) table: Table<V>,
    due: Timestamp,
    usage: Usage,
}

impl<V> Contents<V> {
    /// The room that they take.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// The entries, expired ones included.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<V>> {
        self.table.iter()
    }
}

impl<V> Store<V> {
    /// [`write_slot`](Self::write_slot) on one slot of this store and a sibling at once.
    pub fn write_both<R>(
        &self,
        sibling: &Self,
        slot: Slot,
        f: impl FnOnce(&mut SlotWriter<'_, V>, &mut SlotWriter<'_, V>) -> R,
    ) -> R {
        assert!(!std::ptr::eq(self, sibling), "a store is not its own sibling");
        let (mut our_call, mut their_call) = (Call::new(self, slot), Call::new(sibling, slot));
        let result = {
            let _inside = Inside::enter(self.config.id);
            let (ours, theirs) = (&self.cell(slot).data, &sibling.cell(slot).data);
            // Wait for either lock only while holding neither.
            let (mut ours, mut theirs) = loop {
                if let (ours, Some(theirs)) = (ours.write(), theirs.try_write()) {
                    break (ours, theirs);
                }
                if let (theirs, Some(ours)) = (theirs.write(), ours.try_write()) {
                    break (ours, theirs);
                }
            };
            our_call.run(&mut ours, |ours| their_call.run(&mut theirs, |theirs| f(ours, theirs)))
        };
        drop((their_call, our_call));
        result
    }
}

impl<V> SlotWriter<'_, V> {
    /// Takes every entry out and voids every ticket, in a time that does not grow with the slot.
    /// Neither the journal nor anyone else hears of it.
    pub fn take_contents(&mut self) -> Contents<V> {
        let (usage, due) = (self.reader().usage(), self.data.due);
        self.void_tickets(|_| true);
        self.set_due(Timestamp::MAX);
        self.ledger.credit.exchange(usage, Usage::NONE);
        Contents { table: mem::take(&mut self.data.table), due, usage }
    }

    /// Replaces this slot's entries with the same slot's from a sibling, as silently and as fast.
    ///
    /// [`spend`](Self::spend) room for them first, or it is made afterwards. The eviction queues
    /// adopt them after the lock is released.
    pub fn install(&mut self, contents: Contents<V>) {
        let replaced = self.take_contents().table;
        self.ledger.rare().cleared.push((replaced, None));
        self.ledger.rare().must_adopt = true;
        self.ledger.credit.exchange(Usage::NONE, contents.usage);
        self.ledger.grew = true;
        self.reshape(|table, _| *table = contents.table);
        self.set_due(contents.due);
    }

    /// Prepares the table for this many more entries.
    pub fn reserve_table(&mut self, additional: usize) {
        let entries = self.data.table.len().saturating_add(additional);
        self.reshape(|table, hasher| table.reserve(entries, hasher));
    }
}

impl<V> fmt::Debug for Contents<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Contents").field(&self.usage).finish()
    }
}
