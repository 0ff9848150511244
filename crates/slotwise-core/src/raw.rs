//! What the other slotwise crates need of this one. None of it is promised to apps.

pub use crate::capacity::Usage;
pub use crate::change::{Edit, Effect, Effects, Journal, Origin};
pub use crate::config::{Options, StoreConfig};
pub use crate::error::quoted;
pub use crate::events::{Observed, Observer};
pub use crate::format::{crc64::crc64, payload, snapshot};
pub use crate::key::{HashedKey, HashedTag, ShortKey, bytes_of};
pub use crate::label::Labels;
pub use crate::migration::{export_slot, import, reclaim_expired};
pub use crate::ops::Keyspace;
pub use crate::persist::{AtomicFile, load_file, load_snapshot, save_file, save_snapshot};
#[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
pub use crate::recording::{record_figures, record_metrics};
pub use crate::slot::{hash_tag, portable::slot_of as portable_slot_of};
pub use crate::store::{
    NeedsSpace, Prepared, Reservation, SlotReader, SlotWriter, Store, Taken, Target,
};
pub use crate::table::{Entry, Meta, Page};
pub use crate::ticket::{Claim, Outcome, Purpose, Ticket, Waiter};
pub use crate::time::{Lifetime, Timestamp, WallOffset};

/// Redis's encoding of lengths and strings.
pub mod rdb {
    pub use crate::rdb::*;
}

/// What only a cluster does to a store.
pub mod node {
    pub use crate::node::*;
}

/// What the code of `#[derive(Key, FromKey)]` calls.
pub mod derive {
    pub use crate::key::{FieldReader, push_field, push_tag};
}

/// Locks and atomics that shuttle can stand in for.
pub mod sync {
    pub use crate::sync::{AtomicU64, Mutex, MutexGuard, thread_local, yield_now};
}

/// The calls of a cache, for any [`Keyspace`].
pub mod ops {
    pub use crate::ops::*;
}

/// Keeping stores in a folder.
pub mod folder {
    pub use crate::log::disk::{Disk, DiskFile, Window};
    pub use crate::log::{LockedFolder, Replayed, is_folder};
    pub use crate::persist::{LoggedStores, open_folder, rewrite_slot, try_rewrite_slot};
}
