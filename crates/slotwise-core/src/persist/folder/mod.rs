//! Joining stores to a folder: filling them from its log, and copying their entries into it.

mod copy;
mod open;

pub use copy::rewrite_slot;
pub use open::{LoggedStores, open_folder};
