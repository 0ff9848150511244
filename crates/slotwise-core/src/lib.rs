//! The slots, store and formats under the `slotwise` cache.
//!
//! Apps depend on `slotwise`, which re-exports what is meant for them.

mod codec;
mod error;
mod events;
mod eviction;
mod format;
mod key;
mod ops;
#[doc(hidden)]
pub mod raw;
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
pub use key::{Key, KeyBuf, Tag};
pub use ops::{Cursor, Refresh, ScanPage, Update};
pub use slot::Slot;
pub use store::{Bounds, Stats};
pub use time::{Clock, ManualClock, Ttl};
