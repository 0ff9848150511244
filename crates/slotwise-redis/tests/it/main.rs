//! The integration tests of `slotwise-redis`, in one binary.

mod rdb_files;
mod rdb_payloads;
mod vectors;
