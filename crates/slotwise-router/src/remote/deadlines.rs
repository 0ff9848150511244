//! Converts deadlines between a cluster's clock and the system's steady clock.
//!
//! The two are the same unless the app gave the cluster a clock. Then an entry keeps the lifetime
//! that it has left, whatever date either clock shows.

use std::collections::HashMap;

use parking_lot::Mutex;
use slotwise_core::raw::{StoreConfig, Timestamp, WallOffset, crc64};

#[derive(Default)]
pub(super) struct Deadlines {
    /// What recently written deadlines were on the app's clock, by a hash of key and steady deadline.
    /// A test clock stands still or jumps, and must still see these keys expire on time.
    written: Mutex<HashMap<u64, Timestamp>>,
}

impl Deadlines {
    const MAX_REMEMBERED: usize = 1 << 16;

    pub fn to_steady<V>(&self, config: &StoreConfig<V>, key: &[u8], deadline: Timestamp) -> u64 {
        if config.options().clock.is_none() {
            return WallOffset::NONE.unix_millis(deadline);
        }
        let left = deadline.since(config.now());
        let steady = WallOffset::NONE.unix_millis(Timestamp::system_now().saturating_add(left));
        let mut written = self.written.lock();
        if written.len() == Self::MAX_REMEMBERED {
            written.clear();
        }
        written.insert(hash(key, steady), deadline);
        steady
    }

    pub fn to_cluster<V>(&self, config: &StoreConfig<V>, key: &[u8], steady: u64) -> Timestamp {
        let deadline = WallOffset::NONE.timestamp_of_millis(steady);
        if config.options().clock.is_none() {
            return deadline;
        }
        let written = self.written.lock().get(&hash(key, steady)).copied();
        written
            .unwrap_or_else(|| config.now().saturating_add(deadline.since(Timestamp::system_now())))
    }
}

fn hash(key: &[u8], steady: u64) -> u64 {
    crc64(crc64(0, key), &steady.to_le_bytes())
}
