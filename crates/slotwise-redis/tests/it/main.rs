//! The integration tests of `slotwise-redis`, in one binary.

mod cluster;
mod commands;
mod differential;
mod endpoint;
mod folder;
mod rdb_files;
mod rdb_payloads;
#[cfg(feature = "remote")]
mod remote;
mod rig;
mod tools;
mod vectors;
mod wire;
