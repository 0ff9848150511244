//! The commands on a node and its clients.

pub mod acl;
pub mod clients;
pub mod config;
pub mod connection;
pub mod describe;
pub mod info;
pub mod monitor;
pub mod persistence;
pub mod pubsub;
pub mod sync;
pub mod tracking;

use super::cluster::replication;
use super::data::scan;
use super::{Context, Refusal, Result, quote, refusal};
