//! The slots, store and formats under the `slotwise` cache.
//!
//! Apps depend on `slotwise`, which re-exports what is meant for them.

mod error;
mod slot;

pub use error::{Error, ErrorKind, Result};
pub use slot::Slot;
