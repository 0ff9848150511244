//! The public API, as an app uses it.

mod api;
mod bounds;
mod conformance;
mod dump;
mod events;
mod expiry;
mod front_door;
#[cfg(shuttle)]
mod interleavings;
#[cfg(feature = "derive")]
mod keys;
mod loaders;
#[cfg(feature = "metrics")]
mod metrics;
mod migration;
mod model;
mod panics;
#[cfg(feature = "redis")]
mod redis;
mod resharding;
mod scans;
mod sequences;
mod snapshot;
mod snapshot_failures;
mod support;
mod transactions;
