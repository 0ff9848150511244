//! A key on its way.
//!
//! Deadlines are on the steady clock, which showed the date when the program started. A file's
//! dates are taken as they are, so a step of the clock during a copy changes no lifetime.

use slotwise_core::{ErrorKind, Result, raw::payload};
use slotwise_redis::{
    Rdb, Value,
    remote::raw::{Stored, steady_millis},
};

use crate::data_file::Entry;

/// Two machines' clocks can be compared only to within a round trip.
const DEADLINE_SLACK_MS: u64 = 1000;

pub struct Record {
    pub key: Vec<u8>,
    pub stored: Stored,
    pub hotness: u8,
}

impl Record {
    pub fn from_file(entry: Entry) -> Result<Self> {
        let stored = Stored { payload: dump(&entry.value)?, deadline: entry.deadline };
        Ok(Self { key: entry.key, stored, hotness: entry.hotness })
    }

    /// Redis and Valkey refuse each other's payloads, so the five types are written again in the
    /// version that both accept. Any other payload goes on as it is, for the target to judge.
    pub fn from_server(key: Vec<u8>, mut stored: Stored) -> Result<Self> {
        match payload::read(&Rdb, &stored.payload) {
            Ok(value) => stored.payload = dump(&value)?,
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            Err(error) => return Err(error),
        }
        Ok(Self { key, stored, hotness: 0 })
    }

    pub fn value(&self) -> Result<Value> {
        payload::read(&Rdb, &self.stored.payload)
    }

    pub fn has_expired(&self) -> bool {
        self.stored.deadline.is_some_and(|deadline| deadline <= steady_millis())
    }

    /// Whether `other` holds the same value, in whatever encoding, until the same time.
    pub fn is_same_as(&self, other: &Stored) -> bool {
        let same_deadline = match (self.stored.deadline, other.deadline) {
            (Some(ours), Some(theirs)) => ours.abs_diff(theirs) <= DEADLINE_SLACK_MS,
            (ours, theirs) => ours == theirs,
        };
        same_deadline
            && match (self.value(), payload::read(&Rdb, &other.payload)) {
                (Ok(Value::Stream(ours)), Ok(Value::Stream(theirs))) => ours.agrees_with(&theirs),
                (Ok(ours), Ok(theirs)) => ours == theirs,
                _ => without_footer(&self.stored.payload) == without_footer(&other.payload),
            }
    }
}

fn dump(value: &Value) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(64);
    payload::write(&Rdb, value, &mut out).map(|()| out)
}

fn without_footer(dump: &[u8]) -> &[u8] {
    payload::open(dump).unwrap_or(dump)
}
