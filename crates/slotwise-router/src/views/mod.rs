//! Typed, printable views of a cluster.

mod topology;
mod usage;

pub use topology::{ClusterInfo, Health, NodeInfo, Role, ShardInfo, SlotMark, SlotRange, Topology};
pub use usage::{KeyUsage, SlotUsage};
