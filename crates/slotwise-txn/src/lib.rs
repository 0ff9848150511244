//! Transactions over the keys of one slot.
//!
//! A [`Transaction`] holds its slot's lock and writes only to a draft. When the closure returns
//! `Ok`, the draft is checked whole and then applied; otherwise it is thrown away.
//!
//! Apps depend on `slotwise`, which has these as methods of its cache.
#![forbid(unsafe_code)]

mod commit;
mod draft;
mod run;
mod transaction;
mod watch;

pub use transaction::Transaction;
pub use watch::Watch;

/// The calls behind the methods of a cache and a client. None of it is promised to apps.
#[doc(hidden)]
pub mod raw {
    pub use crate::run::{read_tag_transaction, read_transaction, tag_transaction, transaction};
    pub use crate::watch::{commit, watch};
}
