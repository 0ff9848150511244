//! Redis's value types, commands and protocol for the slotwise cache.

#![forbid(unsafe_code)]

mod glob;
pub mod rdb;
#[cfg(feature = "remote")]
pub mod remote;
mod value;

pub use rdb::Rdb;
pub use value::{Hash, List, Score, Set, SortedSet, Value};
