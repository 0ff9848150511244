//! Redis's value types, commands and protocol for the slotwise cache.

#![forbid(unsafe_code)]

#[cfg(feature = "server")]
mod acl;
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
mod host;
#[cfg(feature = "server")]
mod limits;
#[cfg(feature = "lua")]
mod lua;
#[cfg(feature = "server")]
mod mailbox;
pub mod rdb;
#[cfg(feature = "remote")]
pub mod remote;
#[cfg(feature = "server")]
mod resp;
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports, reason = "for commands"))]
mod value;

pub use rdb::codec::Rdb;
pub use value::{Hash, List, Score, Set, SortedSet, Stream, StreamId, Value};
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
