//! Real Valkey and Redis servers, as a home for slots.

mod commands;
mod failure;
mod fingerprint;
mod listing;
mod node;
mod options;
mod pipeline;
mod records;
mod servers;
mod shard;
mod view;
mod watch;

pub use options::Options;
pub use shard::RemoteShard;

/// What the `slotwise` program needs of this module. None of it is promised to apps.
#[doc(hidden)]
pub mod raw {
    pub use slotwise_router::raw::remote::{Change, Stored};

    pub use super::{records::unix_now, servers::Servers};
}
