//! The slots, store and formats under the `slotwise` cache.
//!
//! Apps depend on `slotwise`, which re-exports what is meant for them.

mod codec;
mod error;
mod format;
#[doc(hidden)]
pub mod raw;
mod slot;

#[cfg(feature = "msgpack")]
pub use codec::MessagePack;
pub use codec::{Bincode, Codec, CodecId, RawBytes, Text};
pub use error::{Error, ErrorKind, Result};
pub use slot::Slot;
