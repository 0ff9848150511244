//! A hook for the endpoint, which must hear of every change to one store.

use super::Cause;
use crate::Slot;

/// What happened to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observed {
    /// It has a new or changed value.
    Written,
    /// Its deadline was set or cleared.
    Deadline,
    /// It is gone.
    Removed(Cause),
}

/// It is called under the slot's lock, so it must be quick and must not use the store.
pub trait Observer: Send + Sync {
    /// One key has changed. It `is_news` unless it has only moved, or a replica has repeated it.
    fn key_changed(&self, key: &[u8], slot: Slot, change: Observed, is_news: bool);

    /// The keys of a whole slot have left for another store, or been dropped by a replica.
    fn slot_left(&self);
}
