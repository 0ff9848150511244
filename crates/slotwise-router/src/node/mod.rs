//! A node: a store, the state of each slot, and a view of the cluster.

mod admission;
mod data;
mod handle;
mod local;
mod refusal;
mod request;
mod serve;
mod states;
mod table;

pub use admission::Mode;
pub(crate) use admission::SlotState;
pub(crate) use data::DeferredDrops;
pub use handle::{Node, SetSlot};
pub use local::Life;
pub(crate) use local::{LocalNode, View};
pub use refusal::Refusal;
pub use request::Request;
pub(crate) use table::NodeTable;
