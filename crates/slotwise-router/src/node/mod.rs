//! A node: a store, the state of each slot, and a view of the cluster.

mod admission;
mod changes;
mod data;
mod last_write;
mod local;
mod refusal;
mod serve;
mod states;
mod sync;
mod table;

pub use admission::Mode;
pub(crate) use admission::SlotState;
pub(crate) use changes::{Changed, Changes};
pub(crate) use data::DeferredDrops;
pub use last_write::Write;
pub use local::Life;
pub(crate) use local::{LocalNode, View};
pub use refusal::Refusal;
pub(crate) use table::NodeTable;
