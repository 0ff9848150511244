//! Redis's value types, commands and protocol for the slotwise cache.

#![forbid(unsafe_code)]

mod command;
mod endpoint;
mod glob;
mod limits;
pub mod rdb;
#[cfg(feature = "remote")]
pub mod remote;
mod resp;
mod value;

pub use endpoint::{Endpoint, EndpointBuilder, Servable};
pub use rdb::codec::Rdb;
pub use value::{Hash, List, Score, Set, SortedSet, Value};

/// What the other slotwise crates and the fuzz targets need. None of it is promised to apps.
#[doc(hidden)]
pub mod raw {
    pub use crate::endpoint::Parts;
    pub use crate::resp::{Parser, ProtocolError};
}
