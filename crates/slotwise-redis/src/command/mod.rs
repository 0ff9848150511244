//! Redis's commands. Each is a function of its arguments and of a locked slot or a connection.
//!
//! A write decides and replies from the current value, and then applies an edit that gives the same
//! result on every replica.

mod args;
mod cluster;
mod connection;
mod describe;
mod dispatch;
mod expiry;
mod hash;
mod info;
mod keys;
mod keyspace;
mod lcs;
mod list;
mod migrate;
mod persistence;
mod replication;
mod sample;
mod scan;
mod session;
mod set;
mod sorted_set;
mod string;
mod table;
mod topology;
mod transaction;

pub use dispatch::dispatch;
pub use session::{Context, Flow, Host, PortMap, Session};

use crate::db::{Collection, Reader, Refusal, Result, Writer, quote, refusal};
