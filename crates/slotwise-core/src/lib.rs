//! The slots, store and formats under the `slotwise` cache.
//!
//! Apps depend on `slotwise`, which re-exports what is meant for them.

mod codec;
mod error;
mod events;
mod eviction;
mod format;
mod key;
mod migration;
mod ops;
mod persist;
mod random;
#[doc(hidden)]
pub mod raw;
#[cfg(feature = "metrics")]
mod recording;
mod slot;
mod store;
mod sync;
mod table;
mod ticket;
mod time;

#[cfg(feature = "msgpack")]
pub use codec::MessagePack;
pub use codec::{Bincode, Codec, CodecId, RawBytes, Text};
pub use error::{Error, ErrorKind, Result};
pub use events::{Cause, Event, Filter, Subscription};
pub use key::{FromKey, Key, KeyBuf, Tag};
pub use migration::{Batch, BatchItem, SlotExport};
pub use ops::{Cursor, Refresh, RestoreOptions, ScanPage, Update};
pub use persist::{LoadReport, SaveReport, SnapshotOptions, SnapshotProgress};
pub use slot::Slot;
pub use store::{Bounds, Stats};
pub use time::{Clock, ManualClock, Ttl};
