//! The calls of a cache, written once for anything that can find and lock a slot.
//!
//! Each returns the keyspace's own error outermost, which for a plain store cannot happen.

mod batch;
mod bulk_load;
mod dump;
mod keyspace;
mod load;
mod offload;
mod pager;
mod refresh;
mod scan;
mod single;

pub use batch::{get_many, insert_many};
pub use bulk_load::{load_many, load_many_async};
pub use dump::{RestoreOptions, dump, restore};
pub use keyspace::{Keyspace, Target};
pub use load::{load, load_async, loaded, with_ttl};
pub use offload::{Offload, load_offloaded};
pub use pager::Pager;
pub use refresh::{Refresh, get_or_refresh};
pub use scan::{
    Cursor, Listed, ScanPage, clear, count_keys_in_slot, invalidate_tag, keys_in_slot, keys_of_tag,
    page_of, retain, scan, scan_with,
};
pub use single::{
    Action, Update, contains_key, insert, insert_if, insert_if_absent, modify, read, remove,
    set_deadline, ttl, update,
};
