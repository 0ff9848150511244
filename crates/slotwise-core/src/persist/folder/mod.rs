//! Joining stores to a folder: filling them from its log, and copying their entries into it.

mod copy;
mod open;

pub use copy::{LoggedStores, rewrite_slot, try_rewrite_slot};
pub use open::open_folder;
