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
#[cfg(all(feature = "server", feature = "remote"))]
mod follow;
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
#[allow(missing_docs, missing_debug_implementations, reason = "it is public only through `raw`")]
mod replay;
#[cfg(feature = "server")]
mod resp;
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports, reason = "for commands"))]
mod value;

#[cfg(all(feature = "server", feature = "remote"))]
pub use follow::{Follower, FollowerStatus};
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
    #[cfg(feature = "remote")]
    pub use crate::follow::{Plan, Stock};
    #[cfg(feature = "lua")]
    pub use crate::lua::run_script;
    pub use crate::replay::{Database, Effect, Replay, is_append_only, read_append_only};
    pub use crate::resp::{Parser, ProtocolError};

    /// What `ACL SAVE` would write after loading this file.
    pub fn resave_users(text: &[u8]) -> Result<Vec<u8>, String> {
        let default = crate::acl::User::unrestricted(None).into();
        crate::acl::parse(text, &default, crate::command::is_command)
            .map(|users| crate::acl::to_text(&users))
    }
}
