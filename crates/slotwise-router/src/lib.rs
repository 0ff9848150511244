//! Redis Cluster's routing, resharding and failover, inside one process.
//!
//! Apps depend on `slotwise`, which re-exports what is meant for them.
#![forbid(unsafe_code)]

mod backlog;
mod bus;
mod client;
mod cluster;
mod control;
mod errors;
mod event;
mod gossip;
mod ids;
mod membership;
mod node;
mod nodes_file;
mod ownership;
mod plan;
#[doc(hidden)]
pub mod raw;
mod remote;
mod replication;
mod reshard;
mod settings;
mod slots;
mod topology;
mod traffic;
mod usage;

#[cfg(feature = "async")]
pub use client::{AsyncClient, WeakAsyncClient};
pub use client::{Client, ClientIter, RouteStats, WeakClient};
pub use cluster::{Cluster, ClusterBuilder, Node, Request};
pub use event::{ClusterEvent, ClusterEventKind};
pub use gossip::Failover;
pub use ids::{NodeId, ShardId};
pub use node::{Life, Refusal};
pub use ownership::{OpenSlot, SetSlot};
pub use plan::{Balance, ExistingKeys, Move, Plan, Progress};
pub use remote::RemoteStats;
pub use reshard::{CheckReport, Problem, SlotMove};
pub use slots::SlotSet;
pub use topology::{ClusterInfo, Health, NodeInfo, Role, ShardInfo, SlotMark, SlotRange, Topology};
pub use usage::{KeyUsage, SlotUsage};
