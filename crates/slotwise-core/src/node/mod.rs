//! What only a cluster does to a store: handing slots over, following a master, and lending entries.

mod arrival;
mod follow;
mod loans;
mod transfer;

pub use arrival::put_in_free_room;
pub(crate) use arrival::{prepare_arrival, put_if_free};
pub use follow::apply;
pub use loans::{check_digest, end_loans, lend};
pub use transfer::{Contents, install, take_contents, take_entry, write_both};
