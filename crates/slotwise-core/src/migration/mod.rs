//! Moving a slot key by key, as payloads, to another cache or a server.

mod batch;
mod export;
mod import;
mod walk;

pub use batch::{Batch, BatchItem};
pub use export::{SlotExport, export_slot};
pub use import::import;
pub use walk::reclaim_expired;
