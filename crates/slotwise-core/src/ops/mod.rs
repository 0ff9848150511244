//! The calls of a cache, written once for anything that can find and lock a slot.
//!
//! Each returns the keyspace's own error outermost, which for a plain store cannot happen.

mod batch;
mod counter;
mod dump;
mod guard;
mod invalidate;
mod item;
mod keyspace;
mod load;
mod load_key;
mod load_state;
mod pager;
mod refresh;
mod runner;
mod scan;
mod single;
mod upkeep;

pub use batch::{get_many, insert_many};
pub use counter::{increment, not_a_counter, out_of_range};
pub use dump::{RestoreOptions, dump, restore};
pub use guard::{Landing, LoadFinisher, LoadGuard, LoadTask, get_or_guard, load_spawned};
pub use invalidate::{clear, invalidate_label, invalidate_prefix, invalidate_tag, retain};
pub use item::Item;
pub use keyspace::Keyspace;
pub(crate) use keyspace::read_step;
pub use load::{
    load, load_async, load_many, load_many_async, loaded, optional, plain, present, with_ttl,
};
pub use load_key::{KeyLoad, KeyState};
pub use load_state::{Load, Need};
pub use pager::Pager;
pub use refresh::{Refresh, RefreshEnd, get_or_refresh, new_refresh};
pub use runner::{Runner, blocking, in_task, now};
pub use scan::{Cursor, Listed, ScanPage, count_keys_in_slot, keys_in_slot, keys_of_tag, scan};
pub use single::{
    Action, Update, contains_key, get, insert, insert_if, insert_if_absent, insert_item, modify,
    peek, read, remove, set_deadline, ttl, update,
};
pub use upkeep::{LONGEST_PAUSE, Upkeep, upkeep, upkeep_step};
