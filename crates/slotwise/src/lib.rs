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
//! Start at [`Cache`]. Keys hash to 16384 [slots](Slot), each a table under its own lock, and keys
//! that share a [`Tag`] share a slot, so they can share a [transaction](Cache::transaction).
//! A [`Cluster`] spreads the slots over shards in this process, and moves them while in use.
//!
//! | Feature | Adds |
//! |---|---|
//! | `derive` | `#[derive(Key, FromKey)]`, for structs and enums as keys |
//! | `uuid`, `url`, `bytes` | those crates' `Uuid`, `Url` and `Bytes` as keys |
//! | `redis` | the module `redis`: Redis's value types, RDB files, and an endpoint for its clients |
//! | `remote` | the module `remote`: slots on a real Valkey or Redis, and an async client |
//! | `msgpack` | `MessagePack`, a self-describing [`Codec`] |
//! | `metrics` | `Cache::record_metrics`, for version 0.25 of the `metrics` crate |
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

pub use cache::{Cache, CacheBuilder, Iter};
#[cfg(feature = "msgpack")]
pub use slotwise_core::MessagePack;
#[cfg(feature = "derive")]
#[doc(hidden)]
pub use slotwise_core::raw::derive as __derive;
pub use slotwise_core::{
    Batch, BatchItem, Bincode, Bounds, Cause, Clock, Codec, CodecId, Cursor, Error, ErrorKind,
    Event, Filter, FromKey, Key, KeyBuf, LoadReport, ManualClock, RawBytes, Refresh,
    RestoreOptions, Result, SaveReport, ScanPage, Slot, SlotExport, SnapshotOptions,
    SnapshotProgress, Stats, Subscription, Tag, Text, Ttl, Update,
};
#[cfg(feature = "derive")]
pub use slotwise_derive::FromKey;
#[cfg(feature = "derive")]
#[doc = include_str!("derive_key.md")]
pub use slotwise_derive::Key;
pub use slotwise_router::{Client, Cluster, ClusterBuilder};
pub use slotwise_txn::{Transaction, Watch};
