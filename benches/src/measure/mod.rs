//! One module for each table.

pub mod churn;
pub mod features;
#[cfg(feature = "folder")]
pub mod folder;
pub mod follow;
pub mod get_many;
pub mod growth;
pub mod hit_ratio;
pub mod latency;
pub mod lru;
pub mod memory;
mod messages;
#[cfg(feature = "remote")]
pub mod near;
#[cfg(feature = "remote")]
pub mod remote;
pub mod replicas;
pub mod resp;
pub mod router;
pub mod small;
pub mod snapshot;
pub mod special;
pub mod throughput;
pub mod typed_keys;
