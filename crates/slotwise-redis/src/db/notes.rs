//! What a command needs to know of its node's settings, and what it leaves for the node to announce.

use crate::value::{Bytes, Edit, End, Value};

/// Kinds of keyspace notification, each a bit at the place of its letter in [`Class::LETTERS`].
pub struct Class;

impl Class {
    pub const LETTERS: &str = "g$lshzxetdnKEm";
    pub const GENERIC: u16 = 1;
    pub const STRING: u16 = 1 << 1;
    pub const LIST: u16 = 1 << 2;
    pub const SET: u16 = 1 << 3;
    pub const HASH: u16 = 1 << 4;
    pub const SORTED_SET: u16 = 1 << 5;
    pub const EXPIRED: u16 = 1 << 6;
    pub const EVICTED: u16 = 1 << 7;
    pub const STREAM: u16 = 1 << 8;
    /// What the letter `A` stands for.
    pub const ALL: u16 = (1 << 10) - 1;
    pub const NEW: u16 = 1 << 10;
    pub const KEYSPACE: u16 = 1 << 11;
    pub const KEYEVENT: u16 = 1 << 12;
    pub const MISS: u16 = 1 << 13;

    pub fn of(value: &Value) -> u16 {
        match value {
            Value::String(_) => Self::STRING,
            Value::Hash(_) => Self::HASH,
            Value::List(_) => Self::LIST,
            Value::Set(_) => Self::SET,
            Value::SortedSet(_) => Self::SORTED_SET,
            Value::Stream(_) => Self::STREAM,
        }
    }
}

/// A keyspace notification.
pub struct Notice {
    pub event: &'static str,
    pub key: Bytes,
}

/// The settings that decide how values are built.
#[derive(Clone, Copy, Default)]
pub struct Tuning {
    /// The classes that are announced.
    pub classes: u16,
    pub string_bytes: usize,
    pub sparse_hll_bytes: usize,
    /// The entries and bytes of a stream's node.
    pub stream_node: (usize, usize),
}

#[derive(Default)]
pub struct Notes {
    pub tuning: Tuning,
    /// The command's own name for its changes, in place of the usual one.
    pub event: Option<&'static str>,
    pub notices: Vec<Notice>,
    pub changes: u64,
}

impl Notes {
    #[inline]
    pub fn announce(&mut self, class: u16, event: &'static str, key: &[u8]) {
        if self.tuning.classes & class != 0 && !event.is_empty() {
            self.notices.push(Notice { event, key: key.into() });
        }
    }
}

/// The class and the usual name of an edit's notification. It is empty if the command announces it.
pub fn event_of(edit: &Edit) -> (u16, &'static str) {
    match edit {
        Edit::StringWrite { .. } => (Class::STRING, ""),
        Edit::HashSet(_) | Edit::HashReplace(_) => (Class::HASH, "hset"),
        Edit::HashRemove(_) => (Class::HASH, "hdel"),
        Edit::HashExpire { deadline: Some(_), .. } => (Class::HASH, "hexpire"),
        Edit::HashExpire { deadline: None, .. } => (Class::HASH, "hpersist"),
        Edit::ListPush { end: End::Left, .. } => (Class::LIST, "lpush"),
        Edit::ListPush { end: End::Right, .. } => (Class::LIST, "rpush"),
        Edit::ListPop { end: End::Left, .. } => (Class::LIST, "lpop"),
        Edit::ListPop { end: End::Right, .. } => (Class::LIST, "rpop"),
        Edit::ListSet { .. } => (Class::LIST, "lset"),
        Edit::ListInsert { .. } => (Class::LIST, "linsert"),
        Edit::ListRemove(_) => (Class::LIST, "lrem"),
        Edit::ListTrim(_) => (Class::LIST, "ltrim"),
        Edit::SetAdd(_) => (Class::SET, "sadd"),
        Edit::SetRemove(_) => (Class::SET, "srem"),
        Edit::SortedSetAdd(_) => (Class::SORTED_SET, "zadd"),
        Edit::SortedSetRemove(_) | Edit::SortedSetRemoveRanks(_) => (Class::SORTED_SET, "zrem"),
        Edit::Stream(_) => (Class::STREAM, ""),
    }
}
