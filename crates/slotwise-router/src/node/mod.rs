//! A node: a store, the state of each slot, and a view of the cluster.

mod admission;
mod data;
mod handle;
mod refusal;
mod request;
mod serve;
mod server;

pub use admission::Mode;
pub(crate) use admission::SlotState;
pub(crate) use data::Litter;
pub use handle::{Node, SetSlot};
pub use refusal::Refusal;
pub use request::Request;
pub use server::Life;
pub(crate) use server::{Server, View};
