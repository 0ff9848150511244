//! A bounded, typed, concurrent cache with Redis Cluster's data model.
//!
//! ```
//! use slotwise::Cache;
//!
//! let cache = Cache::new(10_000);
//! cache.insert("answer", 42)?;
//! assert_eq!(cache.get("answer"), Some(42));
//! assert_eq!(cache.get_or_insert_with("question", || 6 * 9), 54);
//! # Ok::<_, slotwise::Error>(())
//! ```
//!
//! Start at [`Cache`]. Keys hash to 16384 [slots](Slot), the unit of locking. Keys
//! that share a [`Tag`] share a slot, so they can share a [transaction](Cache::transaction).
//! A [`Cluster`] spreads the slots over shards in this process, and moves them while in use.
//!
//! | Feature | Adds |
//! |---|---|
//! | `derive` | `#[derive(Key, FromKey)]`, for structs and enums as keys |
//! | `uuid`, `url`, `bytes` | those crates' `Uuid`, `Url` and `Bytes` as keys |
//! | `redis` | the module `redis`: Redis's value types, RDB files, and an endpoint for its clients |
//! | `remote` | the module `remote`: a near cache over a Valkey or Redis, slots on one, and an async client |
//! | `msgpack` | `MessagePack`, a self-describing [`Codec`] |
//! | `metrics` | `Cache::record_metrics`, for version 0.25 of the `metrics` crate |
//! | `metrics-0-24` | the same for version 0.24 |
//! | `stream` | the `Stream` trait for [`EventStream`] and [`Removals`] |
//! | `tracing` | events for loads, invalidations, new bounds and snapshots, with the target `slotwise` |
#![forbid(unsafe_code)]
// Badges for features need a nightly rustdoc, so the docs of each such item also name its feature.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod cache;
pub mod cluster;
#[cfg(doctest)]
mod manual;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "remote")]
pub mod remote;

pub use cache::{Cache, CacheBuilder, Iter, WeakCache};
#[cfg(feature = "msgpack")]
pub use slotwise_core::MessagePack;
#[cfg(feature = "derive")]
#[doc(hidden)]
pub use slotwise_core::raw::derive as __derive;
pub use slotwise_core::{
    Batch, BatchItem, Bincode, Bounds, Cause, Clock, Codec, CodecId, Cursor, Durability, Error,
    ErrorKind, Event, EventStream, Eviction, Filter, FolderOptions, FolderStatus, FromKey, Item,
    Key, KeyBuf, LoadGuard, LoadReport, LoadTask, ManualClock, OpenReport, RawBytes, Refresh,
    Removal, Removals, RestoreOptions, Result, SaveReport, ScanPage, Slot, SlotExport,
    SnapshotOptions, SnapshotProgress, Stats, Subscription, Tag, Text, Ttl, Update, Upkeep,
};
#[cfg(feature = "derive")]
pub use slotwise_derive::FromKey;
#[cfg(feature = "derive")]
#[doc = include_str!("derive_key.md")]
pub use slotwise_derive::Key;
pub use slotwise_router::{Client, Cluster, ClusterBuilder, WeakClient};
pub use slotwise_txn::{Transaction, Watch};
