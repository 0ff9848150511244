//! Redis's own formats: the payloads of `DUMP`, and RDB files.
//!
//! Strings, lists, sets, hashes, sorted sets and streams are read in every encoding from Redis 2.6 to 8.8
//! and Valkey 9.1. They are written in the oldest version that can hold them: for most that is 9, which
//! Redis 5 and later and Valkey accept.
//!
//! ```
//! # use slotwise_redis::{Value, rdb};
//! let mut writer = rdb::Writer::new(Vec::new());
//! writer.push(b"greeting", &Value::from("hello"), None)?;
//! let file = writer.finish()?;
//!
//! let entries = rdb::Reader::new(&file[..])?.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(entries[0].value, Value::from("hello"));
//! # Ok::<(), slotwise_core::Error>(())
//! ```

pub(crate) mod codec;
mod decode;
mod extent;
#[doc(hidden)]
pub mod libraries;
mod listpack;
mod load;
mod open_file;
mod packed;
mod reader;
mod stream;
mod timed_hash;
mod window;
mod writer;

pub use load::load;
pub use reader::{Entry, Reader, Skip, Skipped};
pub use writer::Writer;

/// What the `slotwise` program needs of this module. None of it is promised to apps.
#[doc(hidden)]
pub mod raw {
    pub use super::{
        codec::older_payload,
        open_file::{OpenFile, RdbFile},
    };
    pub use crate::glob::matches;
}

/// The byte that says how a value is laid out.
mod types {
    pub use slotwise_core::raw::rdb::STRING;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const ZSET_TEXT: u8 = 3;
    pub const HASH: u8 = 4;
    pub const ZSET: u8 = 5;
    pub const MODULE: u8 = 7;
    pub const HASH_ZIPMAP: u8 = 9;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const ZSET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_QUICKLIST: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const ZSET_LISTPACK: u8 = 17;
    pub const LIST_QUICKLIST_2: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;
    // Hashes with field deadlines.
    pub const VALKEY_TIMED_HASH: u8 = 22;
    pub const TIMED_HASH: u8 = 24;
    pub const TIMED_LISTPACK: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;

    pub fn is_stream(rdb_type: u8) -> bool {
        matches!(rdb_type, STREAM_1 | STREAM_2 | STREAM_3 | STREAM_4 | STREAM_5)
    }
}

/// The bytes that start a file's records other than keys.
mod opcodes {
    pub const VALKEY_SLOT_IMPORT: u8 = 0xF3;
    pub const SLOT_SIZES: u8 = 0xF4;
    pub const FUNCTION_LIBRARY: u8 = 0xF5;
    pub const MODULE_DATA: u8 = 0xF7;
    pub const IDLE_TIME: u8 = 0xF8;
    pub const FREQUENCY: u8 = 0xF9;
    pub const METADATA: u8 = 0xFA;
    pub const SIZE_HINT: u8 = 0xFB;
    pub const DEADLINE_MS: u8 = 0xFC;
    pub const DEADLINE_SECONDS: u8 = 0xFD;
    pub const DATABASE: u8 = 0xFE;
    pub const END: u8 = 0xFF;
}
