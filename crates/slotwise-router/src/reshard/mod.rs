//! Moving slots between shards.

mod check;
mod fix;
mod hand_over;
mod key_by_key;
mod plan;
mod planner;
mod run;

pub use check::{CheckReport, OpenSlot, Problem};
pub use key_by_key::SlotMove;
pub(crate) use key_by_key::{OnConflict, Selection};
pub use plan::{Balance, Move, Plan, Progress};
