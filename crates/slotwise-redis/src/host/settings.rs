//! The settings that `CONFIG SET` can change, on one node.

use std::ops::{Index, RangeInclusive};

use crate::db::{Class, Tuning};
use crate::limits;
use crate::value::Stream;

/// The settings that are numbers, in the order of [`NUMBERS`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    AclLogLen,
    #[cfg_attr(not(feature = "lua"), allow(dead_code))]
    BusyMillis,
    HashEntries,
    HashValue,
    SparseHllBytes,
    ListSize,
    MaxClients,
    MaxMemory,
    StringBytes,
    IntsetEntries,
    SetEntries,
    SetValue,
    SlowMicros,
    SlowLogLen,
    StreamNodeBytes,
    StreamNodeEntries,
    IdleSeconds,
    TrackedKeys,
    SortedSetEntries,
    SortedSetValue,
}

pub struct Row {
    pub names: &'static [&'static str],
    default: i64,
    pub range: RangeInclusive<i64>,
    /// Whether it can be given as `10mb`.
    pub is_bytes: bool,
}

const fn count(names: &'static [&'static str], default: i64, range: RangeInclusive<i64>) -> Row {
    Row { names, default, range, is_bytes: false }
}

const fn bytes(names: &'static [&'static str], default: i64, range: RangeInclusive<i64>) -> Row {
    Row { names, default, range, is_bytes: true }
}

const ANY: RangeInclusive<i64> = 0..=i64::MAX;
const CLIENTS: i64 = limits::CONNECTIONS as i64;
const STRING: i64 = limits::STRING_BYTES as i64;

#[rustfmt::skip]
pub const NUMBERS: [Row; 20] = [
    count(&["acllog-max-len"], 128, ANY),
    count(&["busy-reply-threshold", "lua-time-limit"], 5000, ANY),
    count(&["hash-max-listpack-entries", "hash-max-ziplist-entries"], 512, ANY),
    bytes(&["hash-max-listpack-value", "hash-max-ziplist-value"], 64, ANY),
    bytes(&["hll-sparse-max-bytes"], 3000, ANY),
    count(&["list-max-listpack-size", "list-max-ziplist-size"], -2, i32::MIN as i64..=i32::MAX as i64),
    count(&["maxclients"], CLIENTS, 1..=CLIENTS),
    bytes(&["maxmemory"], 0, ANY),
    bytes(&["proto-max-bulk-len"], STRING, 1 << 20..=STRING),
    count(&["set-max-intset-entries"], 512, ANY),
    count(&["set-max-listpack-entries"], 128, ANY),
    count(&["set-max-listpack-value"], 64, ANY),
    count(&["slowlog-log-slower-than", "commandlog-execution-slower-than"], 10_000, -1..=i64::MAX),
    count(&["slowlog-max-len", "commandlog-slow-execution-max-len"], 128, ANY),
    bytes(&["stream-node-max-bytes"], Stream::NODE_LIMITS.1 as i64, ANY),
    count(&["stream-node-max-entries"], Stream::NODE_LIMITS.0 as i64, ANY),
    count(&["timeout"], 0, 0..=i32::MAX as i64),
    count(&["tracking-table-max-keys"], 1_000_000, ANY),
    count(&["zset-max-listpack-entries", "zset-max-ziplist-entries"], 128, ANY),
    bytes(&["zset-max-listpack-value", "zset-max-ziplist-value"], 64, ANY),
];

#[derive(Clone)]
pub struct Settings {
    pub numbers: [i64; NUMBERS.len()],
    /// The classes of `notify-keyspace-events`.
    pub classes: u16,
    /// `noeviction`, or one of Redis's names for evicting any key.
    pub policy: &'static str,
    /// What [`derive`](Self::derive) has made of the others.
    pub tuning: Tuning,
}

impl Settings {
    pub const POLICIES: [&str; 4] = ["noeviction", "allkeys-lfu", "allkeys-lru", "allkeys-random"];

    /// `max_bytes` is the bound of the node's store.
    pub fn new(max_bytes: Option<usize>) -> Self {
        let (numbers, policy) =
            (NUMBERS.map(|row| row.default), Self::POLICIES[usize::from(max_bytes.is_some())]);
        let mut settings = Self { numbers, classes: 0, policy, tuning: Tuning::default() };
        settings.numbers[Number::MaxMemory as usize] =
            max_bytes.map_or(0, |it| it.try_into().unwrap_or(i64::MAX));
        settings.derive();
        settings
    }

    pub fn derive(&mut self) {
        let is_announced = self.classes & (Class::KEYSPACE | Class::KEYEVENT) != 0;
        self.tuning = Tuning {
            classes: if is_announced { self.classes } else { 0 },
            string_bytes: self.size(Number::StringBytes),
            sparse_hll_bytes: self.size(Number::SparseHllBytes),
            stream_node: (self.size(Number::StreamNodeEntries), self.size(Number::StreamNodeBytes)),
        };
    }

    #[inline]
    pub fn size(&self, number: Number) -> usize {
        self[number].try_into().unwrap_or(usize::MAX)
    }

    #[inline]
    pub fn evicts(&self) -> bool {
        self.policy != Self::POLICIES[0]
    }
}

impl Index<Number> for Settings {
    type Output = i64;

    fn index(&self, number: Number) -> &i64 {
        &self.numbers[number as usize]
    }
}
