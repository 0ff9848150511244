//! The times of a key on a server, on a cluster's clock.
//!
//! That is the system's steady clock, unless the app gave the cluster a clock. Then an entry keeps
//! the lifetime that it has left, whatever date either clock shows.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use slotwise_core::raw::{Meta, StoreConfig, Timestamp, WallOffset, crc64};

use super::{
    protocol::{Change, KeyChange, Side},
    record::Record,
};

const MAX_REMEMBERED: usize = 1 << 16;

/// A touch invalidates every near copy, so a key gets at most this many in an idle period.
const TOUCHES: u32 = 4;

pub(crate) struct Deadlines<V> {
    config: Arc<StoreConfig<V>>,
    /// What recently written deadlines were on the app's clock, by a hash of key and steady deadline.
    /// A test clock stands still or jumps, and must still see these keys expire on time.
    written: Mutex<HashMap<u64, Timestamp>>,
}

impl<V> Deadlines<V> {
    pub fn new(config: &Arc<StoreConfig<V>>) -> Self {
        Self { config: config.clone(), written: Mutex::default() }
    }

    pub fn has_own_clock(&self) -> bool {
        self.config.options().clock.is_some()
    }

    pub fn to_steady(&self, key: &[u8], deadline: Timestamp) -> u64 {
        if !self.has_own_clock() {
            return WallOffset::NONE.unix_millis(deadline);
        }
        let left = deadline.since(self.config.now());
        let mut steady = WallOffset::NONE.unix_millis(Timestamp::system_now().saturating_add(left));
        let mut written = self.written.lock();
        if written.len() == MAX_REMEMBERED {
            written.clear();
        }
        // Two times of one key must not become one.
        while *written.entry(hash(key, steady)).or_insert(deadline) != deadline {
            steady += 1;
        }
        steady
    }

    pub fn to_cluster(&self, key: &[u8], steady: u64) -> Timestamp {
        let deadline = WallOffset::NONE.timestamp_of_millis(steady);
        if !self.has_own_clock() {
            return deadline;
        }
        let left = || deadline.since(Timestamp::system_now());
        let written = self.written.lock().get(&hash(key, steady)).copied();
        written.unwrap_or_else(|| self.config.now().saturating_add(left()))
    }

    /// When it expires, unless it is touched.
    pub fn expires_at(&self, key: &[u8], record: &Record) -> Option<Timestamp> {
        record.stored.deadline.map(|at| self.to_cluster(key, at))
    }

    pub fn is_live(&self, key: &[u8], record: &Record) -> bool {
        self.expires_at(key, record).is_none_or(|at| at > self.config.now())
    }

    pub fn refresh_at(&self, key: &[u8], record: &Record) -> Timestamp {
        match record.refresh_at {
            Some(at) => self.to_cluster(key, at),
            None if self.config.options().refresh_after.is_some() => Timestamp::MIN,
            None => Timestamp::MAX,
        }
    }

    /// The times of its entry.
    pub fn times(&self, key: &[u8], record: &Record) -> Meta {
        let deadline = record.limit.unwrap_or(record.stored.deadline);
        Meta {
            deadline: deadline.map(|at| self.to_cluster(key, at)),
            idle_deadline: record.limit.and(self.expires_at(key, record)),
            refresh_at: Some(self.refresh_at(key, record)),
            heap_bytes: 0,
        }
    }

    /// From when a read should touch it, if reads can extend it.
    pub fn touch_at(&self, key: &[u8], record: &Record) -> Option<Timestamp> {
        let (idle, limit) = (self.config.options().time_to_idle?, record.limit?);
        let expires_at = self.expires_at(key, record)?;
        let has_room = limit.is_none_or(|limit| expires_at < self.to_cluster(key, limit));
        has_room.then(|| expires_at.saturating_sub(idle - idle / TOUCHES))
    }

    /// The writes that a read of it makes now, if any.
    pub fn touch(&self, key: &[u8], record: &Record) -> Vec<KeyChange> {
        let is_due = self.touch_at(key, record).is_some_and(|at| at <= self.config.now());
        let Some(idle) = self.config.options().time_to_idle.filter(|_| is_due) else {
            return Vec::new();
        };
        let idle_at = self.config.now().saturating_add(idle);
        match record.limit.flatten() {
            Some(limit) if self.to_cluster(key, limit) <= idle_at => {
                vec![(key.into(), Change::Extend(limit))]
            }
            limit => {
                let extend = Change::Extend(self.to_steady(key, idle_at));
                let marker = limit.is_none().then(|| (Side::Idle.of(key), extend.clone()));
                [(key.into(), extend)].into_iter().chain(marker).collect()
            }
        }
    }
}

fn hash(key: &[u8], steady: u64) -> u64 {
    crc64(crc64(0, key), &steady.to_le_bytes())
}
