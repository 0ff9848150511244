//! Moving slots between shards, and to and from servers.

mod check;
mod fix;
mod from_server;
mod hand_over;
mod key_by_key;
mod remote_moves;
mod run;
mod to_server;

pub(crate) use check::check;
pub use check::{CheckReport, Problem};
pub(crate) use fix::fix;
pub use key_by_key::SlotMove;
pub(crate) use key_by_key::{OnConflict, Selection, move_keys, reclaim_expired};
pub(crate) use remote_moves::remote_remainder;
pub(crate) use run::{plan, plan_drain, plan_move, run};
pub(crate) use to_server::source_master;
