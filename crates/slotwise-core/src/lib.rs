//! The slots, store and formats under the `slotwise` cache.
//!
//! Apps depend on `slotwise`, which re-exports what is meant for them.

mod capacity;
mod change;
mod codec;
mod config;
mod error;
mod events;
mod format;
mod key;
mod label;
mod log;
mod migration;
mod node;
mod ops;
mod partition;
mod persist;
mod random;
#[doc(hidden)]
pub mod raw;
mod rdb;
#[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
mod recording;
mod slot;
mod stats;
mod store;
mod sync;
mod table;
mod ticket;
mod time;
mod trace;

pub use capacity::{Bounds, eviction::Eviction};
#[cfg(feature = "msgpack")]
pub use codec::MessagePack;
pub use codec::{Bincode, Codec, CodecId, RawBytes, Text};
pub use error::{Error, ErrorKind, Result};
pub use events::{Cause, Event, EventStream, Filter, Removal, Removals, Subscription};
pub use key::{FromKey, Key, KeyBuf, Tag};
pub use log::{Durability, FolderOptions, FolderStatus, OpenReport};
pub use migration::{Batch, BatchItem, SlotExport};
pub use ops::{
    Cursor, Item, LoadGuard, LoadTask, Refresh, RestoreOptions, ScanPage, Update, Upkeep,
};
pub use persist::{LoadReport, SaveReport, SnapshotOptions, SnapshotProgress};
pub use slot::Slot;
pub use stats::Stats;
pub use time::{Clock, ManualClock, Ttl};
