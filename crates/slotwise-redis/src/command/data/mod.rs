//! The commands on keys: a file or a folder for each family.

pub mod bitfield;
pub mod bitmap;
pub mod blocking;
pub mod expiry;
pub mod geo;
pub mod hash;
pub mod hash_expiry;
pub mod hyperloglog;
pub mod keys;
pub mod keyspace;
pub mod lcs;
pub mod list;
pub mod object;
pub mod sample;
pub mod scan;
pub mod set;
pub mod sort;
pub mod sorted_set;
pub mod stream;
pub mod string;

use super::run::LockedSlot;
use super::{Context, Reader, Refusal, Result, Writer, quote, refusal};
