//! Redis's value types, commands and protocol for the slotwise cache.

#![forbid(unsafe_code)]

#[cfg(feature = "server")]
mod backend;
#[cfg(feature = "server")]
mod command;
#[cfg(feature = "server")]
mod db;
#[cfg(feature = "server")]
mod endpoint;
mod glob;
#[cfg(feature = "server")]
mod limits;
pub mod rdb;
#[cfg(feature = "remote")]
pub mod remote;
#[cfg(feature = "server")]
mod resp;
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports, reason = "for commands"))]
mod value;

pub use rdb::codec::Rdb;
pub use value::{Hash, List, Score, Set, SortedSet, Value};
#[cfg(feature = "server")]
pub use {
    backend::Servable,
    endpoint::{Endpoint, EndpointBuilder},
};

/// What the other slotwise crates and the fuzz targets need. None of it is promised to apps.
#[cfg(feature = "server")]
#[doc(hidden)]
pub mod raw {
    pub use crate::backend::Parts;
    pub use crate::resp::{Parser, ProtocolError};
}
