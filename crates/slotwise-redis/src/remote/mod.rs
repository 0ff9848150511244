//! Real Valkey and Redis servers, as a home for slots.

mod clock;
mod commands;
mod connection;
mod deadlines;
mod failure;
mod info;
mod listing;
mod node;
mod options;
mod pipeline;
mod records;
mod scanner;
mod servers;
mod shard;
mod survey;
mod tls;
mod value_hash;
mod view;
mod watch;

pub use options::Options;
pub use shard::RemoteShard;

/// What the `slotwise` program needs of this module. None of it is promised to apps.
#[doc(hidden)]
pub mod raw {
    pub use slotwise_router::raw::remote::{Change, ListCursor, Stored, steady_millis};

    pub use super::{commands::LARGE_REQUEST_BYTES, servers::Servers, survey::Unlisted};
}
