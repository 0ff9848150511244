//! The integration tests of `slotwise-redis`, in one binary.

mod blocking;
mod channels;
mod cluster;
mod commands;
mod differential;
mod endpoint;
mod folder;
#[cfg(feature = "remote")]
mod follow;
mod rdb_files;
mod rdb_payloads;
#[cfg(feature = "remote")]
mod remote;
mod rig;
#[cfg(feature = "lua")]
mod scripts;
#[cfg(feature = "lua")]
mod simulation;
mod tools;
mod users;
mod vectors;
mod wire;
