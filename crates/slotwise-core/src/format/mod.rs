//! The bytes that leave a store. `docs/formats.md` specifies them.

pub mod crc64;
pub(crate) mod entry_head;
mod lzf;
pub mod mapped;
pub mod payload;
pub mod rdb;
pub mod snapshot;
