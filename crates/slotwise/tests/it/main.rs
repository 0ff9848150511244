//! The public API, as an app uses it.

mod api;
mod bounds;
mod conformance;
mod dump;
mod events;
mod eviction_patterns;
mod expiry;
mod fixtures;
mod folder;
mod front_door;
#[cfg(shuttle)]
mod interleavings;
#[cfg(feature = "derive")]
mod keys;
mod layers;
mod loaders;
mod lru;
#[cfg(feature = "metrics")]
mod metrics;
mod migration;
mod model;
mod panics;
mod partitions;
mod pinning;
#[cfg(feature = "redis")]
mod redis;
mod released_names;
mod resharding;
mod scans;
mod sequences;
mod snapshot;
mod snapshot_failures;
mod support;
#[cfg(feature = "remote")]
mod tasks;
#[cfg(feature = "tracing")]
mod tracing;
mod transactions;
mod upkeep;
