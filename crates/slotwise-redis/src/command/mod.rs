//! Redis's commands. Each is a function of its arguments and of a locked slot or a connection.
//!
//! A write decides and replies from the current value, and then applies an edit that gives the same
//! result on every replica. `run` takes a request to its command, and `table` lists them all.

mod args;
mod cluster;
mod data;
mod repeat;
mod run;
#[cfg(feature = "lua")]
mod scripting;
mod server;
mod table;

pub use args::Keyword;
pub use repeat::repeat;
use run::Context;
pub use run::{Node, Sockets, Upkeep, dispatch};
#[cfg(feature = "lua")]
pub use scripting::open_libraries;
pub use table::is_command;

use crate::db::{Reader, Refusal, Result, Writer, quote, refusal};
