//! Real Valkey and Redis servers, as a home for slots.
//!
//! `shard` speaks in the router's terms. It stands on `servers`, which routes commands, and that on
//! `net`, which has the connections.

mod failure;
mod names;
mod net;
mod options;
mod selection;
mod servers;
mod shard;

pub use options::Options;
pub use shard::{RemoteShard, connect};
#[cfg(feature = "server")]
pub(crate) use {
    net::{Address, BlockingSocket},
    servers::{Position, Update},
};

/// What the `slotwise` program needs of this module. None of it is promised to apps.
#[doc(hidden)]
pub mod raw {
    pub use slotwise_router::raw::remote::{Change, ListCursor, Side, Stored, steady_millis};

    pub use super::{
        names::Names,
        net::{LARGE_REQUEST_BYTES, runtime::block_on},
        selection::Selection,
        servers::{Servers, Unlisted},
    };
}
