//! For a store that holds entries only during a call, because they live in another process.
//!
//! Its tickets outlast the entries. Each is stamped with what its key held when it was issued, and
//! is void once the key is seen to hold something else.

use super::{Prepared, SlotWriter};
use crate::key::HashedKey;

impl<V> SlotWriter<'_, V> {
    /// Puts an entry in without that being a change to its key.
    pub fn lend(&mut self, key: HashedKey<'_>, value: V, prepared: Prepared<V>) {
        self.unnoticed(|slot| slot.put(key, value, prepared));
    }

    /// Takes every entry out, in the same way. The result owns all the values that this writer
    /// would have dropped, so that the caller can drop them after its own locks too.
    pub fn end_loans(&mut self) -> impl Sized + use<V> {
        self.unnoticed(Self::clear);
        self.ledger.take_unannounced()
    }

    /// Stamps the key's new tickets, and voids those that have another stamp.
    pub fn stamp_tickets(&mut self, key: HashedKey<'_>, stamp: u64) {
        if self.cell.flags().is_ticketed() {
            self.store.tickets.stamp(key, stamp);
        }
    }

    fn unnoticed(&mut self, change: impl FnOnce(&mut Self)) {
        let is_ticketed = self.cell.flags().is_ticketed();
        self.cell.flags().set_ticketed(false);
        self.quietly(change);
        self.cell.flags().set_ticketed(is_ticketed);
    }
}
