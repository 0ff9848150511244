//! The commands on a node's place in its cluster.

pub mod migrate;
pub mod orders;
pub mod replication;
pub mod slot_stats;
pub mod topology;

use super::data::keyspace;
use super::server::persistence;
use super::{Context, Reader, Refusal, Result, quote, refusal};
