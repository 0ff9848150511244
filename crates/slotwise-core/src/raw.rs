//! What the other slotwise crates need of this one. None of it is promised to apps.

pub use crate::codec::{read_redis_string, write_redis_string};
pub use crate::format::{crc64::crc64, mapped::MappedFile, payload, rdb, snapshot};
