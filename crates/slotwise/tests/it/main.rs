//! The public API, as an app uses it.

mod dump;
mod front_door;
mod migration;
mod snapshot;
mod snapshot_failures;
