//! The integration tests of `slotwise-redis`, in one binary.

mod cluster;
mod commands;
mod differential;
mod endpoint;
mod rdb_files;
mod rdb_payloads;
mod rig;
mod tools;
#[cfg(feature = "remote")]
mod remote;
mod vectors;
mod wire;
