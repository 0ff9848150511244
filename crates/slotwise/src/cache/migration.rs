//! Moving one slot to another cache, or to a Redis server.

use slotwise_core::raw::{self, ops};

use super::{Cache, infallible};
use crate::{Batch, Codec, Result, Slot, SlotExport};

/// # Moving a slot
impl<V, C> Cache<V, C> {
    /// How many live keys a slot has.
    pub fn count_keys_in_slot(&self, slot: Slot) -> usize {
        infallible(ops::count_keys_in_slot(&self.store, slot))
    }

    /// Up to `limit` of a slot's keys, in no order.
    pub fn keys_in_slot(&self, slot: Slot, limit: usize) -> Vec<Vec<u8>> {
        infallible(ops::keys_in_slot(&self.store, slot, limit))
    }
}

impl<V, C: Codec<V>> Cache<V, C> {
    /// Begins to move a slot out, or resumes where a dropped walk left off.
    ///
    /// ```
    /// use slotwise::{Cache, Slot};
    ///
    /// let (source, target) = (Cache::<u64>::default(), Cache::<u64>::default());
    /// source.insert("{user:7}:visits", 3)?;
    ///
    /// let mut export = source.export_slot(Slot::of("user:7"))?;
    /// while let Some(batch) = export.next_batch()? {
    ///     target.import(&batch)?;
    ///     export.acknowledge(&batch);
    /// }
    /// assert_eq!((source.len(), target.get("{user:7}:visits")), (0, Some(3)));
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Conflict`](crate::ErrorKind::Conflict) while another walk of that slot is open.
    pub fn export_slot(&self, slot: Slot) -> Result<SlotExport<V, C>> {
        raw::export_slot(&self.store, self.codec.clone(), slot)
    }

    /// Applies a batch from another cache's [`export_slot`](Self::export_slot), whole or not at all.
    ///
    /// Its keys replace this cache's, and keep their deadlines, or their lack of one. Returns false,
    /// and changes nothing, if this batch or a later one from that cache was the slot's last import.
    ///
    /// # Errors
    /// Those of [`restore`](Self::restore) for a payload, with the key named, and
    /// [`TooLarge`](crate::ErrorKind::TooLarge) if the batch is larger than the cache's bounds.
    pub fn import(&self, batch: &Batch) -> Result<bool> {
        raw::import(&self.store, &*self.codec, batch)
    }
}
