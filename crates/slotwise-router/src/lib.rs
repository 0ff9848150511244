//! Redis Cluster's routing, resharding and failover, inside one process.
//!
//! Apps depend on `slotwise`, which re-exports what is meant for them.
#![forbid(unsafe_code)]

mod bus;
mod client;
mod cluster;
mod control;
mod event;
mod gossip;
mod ids;
mod node;
#[doc(hidden)]
pub mod raw;
mod remote;
mod replication;
mod reshard;
mod shared;
mod slots;
mod traffic;
mod views;

pub use client::{Client, ClientIter, RouteStats, WeakClient};
pub use cluster::{Cluster, ClusterBuilder};
pub use event::{ClusterEvent, ClusterEventKind};
pub use gossip::Failover;
pub use ids::{NodeId, ShardId};
pub use node::{Life, Node, Refusal, Request, SetSlot};
pub use remote::ExistingKeys;
#[cfg(feature = "async")]
pub use remote::{AsyncClient, WeakAsyncClient};
pub use reshard::{Balance, CheckReport, Move, OpenSlot, Plan, Problem, Progress, SlotMove};
pub use slots::SlotSet;
pub use views::{
    ClusterInfo, Health, KeyUsage, NodeInfo, Role, ShardInfo, SlotMark, SlotRange, SlotUsage,
    Topology,
};
