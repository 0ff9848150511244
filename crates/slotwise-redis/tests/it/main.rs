//! The integration tests of `slotwise-redis`, in one binary.

mod blocking;
mod channels;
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
#[cfg(feature = "lua")]
mod scripts;
mod tools;
mod users;
mod vectors;
mod wire;
