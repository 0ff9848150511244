//! Redis's value types, commands and protocol for the slotwise cache.

#![forbid(unsafe_code)]

mod value;

pub use value::{Hash, List, Score, Set, SortedSet, Value};
