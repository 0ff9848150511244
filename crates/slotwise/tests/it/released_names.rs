//! Every name that the first release exported. cargo-semver-checks does not follow re-exports from
//! other crates, so this is what notices a lost one. Lines are only ever added here.
#![allow(unused_imports)]

#[cfg(feature = "msgpack")]
use slotwise::MessagePack;
use slotwise::cluster::{
    Balance, CheckReport, ClientIter, ClusterEvent, ClusterEventKind, ClusterInfo, ExistingKeys,
    Failover, Health, KeyUsage, Life, Move, Node, NodeId, NodeInfo, OpenSlot, Plan, Problem,
    Progress, Refusal, Request, Role, RouteStats, SetSlot, ShardId, ShardInfo, SlotMark, SlotMove,
    SlotRange, SlotSet, SlotUsage, Topology,
};
#[cfg(feature = "redis")]
use slotwise::redis::{
    Endpoint, EndpointBuilder, Hash, List, Rdb, Score, Servable, Set, SortedSet, Value, rdb,
};
#[cfg(feature = "remote")]
use slotwise::remote::{AsyncClient, Options, RemoteShard};
use slotwise::{
    Batch, BatchItem, Bincode, Bounds, Cache, CacheBuilder, Cause, Client, Clock, Cluster,
    ClusterBuilder, Codec, CodecId, Cursor, Error, ErrorKind, Event, Filter, Iter, Key, KeyBuf,
    LoadReport, ManualClock, RawBytes, Refresh, RestoreOptions, Result, SaveReport, ScanPage, Slot,
    SlotExport, SnapshotOptions, SnapshotProgress, Stats, Subscription, Tag, Text, Transaction,
    Ttl, Update, Watch,
};
