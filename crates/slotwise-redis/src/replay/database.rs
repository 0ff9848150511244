//! One database of a server, as its commands have left it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use slotwise_core::raw::{Options, Store, StoreConfig};
use slotwise_core::{Clock, Slot};

use crate::Value;
use crate::db::{Reader, Result, Writer, deadline_of};

/// It stands in front of every key, so that any command finds all its keys in one slot.
pub const PREFIX: &[u8] = b"{0}";

/// A key expires only when its server says so, since a later command may extend a deadline that has
/// passed by now.
struct Epoch;

impl Clock for Epoch {
    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(1)
    }
}

/// Deadlines are Unix milliseconds.
pub struct Database(Arc<Store<Value>>);

impl Default for Database {
    fn default() -> Self {
        Self(Store::new(StoreConfig::new(Options {
            clock: Some(Arc::new(Epoch)),
            ..Options::default()
        })))
    }
}

impl Database {
    /// The keys there have the prefix.
    pub(super) fn write<R>(&self, run: impl FnOnce(&mut Writer) -> R) -> R {
        self.0.write_slot(Slot::of(PREFIX), |slot| run(&mut Writer::new(slot)))
    }

    pub(super) fn insert(&self, key: &[u8], value: Value, deadline: Option<u64>) -> Result {
        let deadline = deadline.map(|millis| millis.clamp(2, i64::MAX as u64) as i64);
        self.write(|db| db.insert_copy(&[PREFIX, key].concat(), value, deadline))
    }

    pub fn key_count(&self) -> usize {
        self.0.len()
    }

    pub fn read<R>(&self, key: &[u8], read: impl FnOnce(&Value, Option<u64>) -> R) -> Option<R> {
        let key = [PREFIX, key].concat();
        self.0.read_slot(Slot::of(PREFIX), |slot| {
            Some(read(slot.value(&key)?, slot.deadline(&key).map(i64::unsigned_abs)))
        })
    }

    pub fn try_for_each<E>(
        &self,
        mut visit: impl FnMut(&[u8], &Value, Option<u64>) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        self.0.read_slot(Slot::of(PREFIX), |slot| {
            slot.entries().try_for_each(|entry| {
                let deadline = entry.meta().deadline.and_then(|_| deadline_of(slot, entry.key()));
                visit(&entry.key()[PREFIX.len()..], entry.value(), deadline.map(i64::unsigned_abs))
            })
        })
    }

    pub fn keys(&self) -> Vec<Vec<u8>> {
        self.0.read_slot(Slot::of(PREFIX), |slot| {
            slot.entries().map(|entry| entry.key()[PREFIX.len()..].to_vec()).collect()
        })
    }
}
