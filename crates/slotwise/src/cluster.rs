//! The types that a [`Cluster`](crate::Cluster) and its [`Client`](crate::Client) take and give.

pub use slotwise_router::{
    Balance, CheckReport, ClientIter, ClusterEvent, ClusterEventKind, ClusterInfo, ExistingKeys,
    Failover, Health, KeyUsage, Life, Move, Node, NodeId, NodeInfo, OpenSlot, Plan, Problem,
    Progress, Refusal, RemoteStats, Request, Role, RouteStats, SetSlot, ShardId, ShardInfo,
    SlotMark, SlotMove, SlotRange, SlotSet, SlotUsage, Topology,
};
