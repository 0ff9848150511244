//! Copies a master's changes to its replicas.
//!
//! The bus carries only offsets: a master offers one, the replica reads the master's log up to it,
//! and acknowledges. So a partition, a delay or a lost message holds replication back as it would
//! on a network, while no value is copied more often than it must be.

mod feed;
mod journal;
mod log;
mod sync;
mod wait;

pub(crate) use feed::Feed;
pub(crate) use journal::{Copier, Record, Recorder};
pub(crate) use log::Log;
pub use log::Position;
pub(crate) use wait::Fate;
pub use wait::Write;
