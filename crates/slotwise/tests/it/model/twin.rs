//! The cache's boring twin: an ordered map that expires entries at once, and evicts only when told.

use std::{collections::BTreeMap, time::Duration};

use slotwise::{Cause, Ttl};

use super::script::{Config, Name, Size};

/// No two values have the same id, so each can be followed until it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    pub id: u32,
    pub size: Size,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: Value,
    pub deadline: Option<Duration>,
    idle_deadline: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct Twin {
    pub config: Config,
    pub now: Duration,
    pub live: BTreeMap<Name, Entry>,
    /// Values that have left, and of which the listener has yet to hear.
    pub leaving: Vec<(Name, Value, Cause)>,
    /// Every key whose entry changed, in order. A change voids watches and loads.
    pub changed: Vec<Name>,
    /// Every key that a call set out to remove, present or not. That voids loads.
    pub disowned: Vec<Name>,
    pub inserts: u64,
}

impl Twin {
    pub fn new(config: Config) -> Self {
        let (live, leaving, changed, disowned) = Default::default();
        Self { config, now: Duration::ZERO, live, leaving, changed, disowned, inserts: 0 }
    }

    pub fn weight(key: Name, value: Value) -> usize {
        32 + size_of::<Value>() + key.text().len() + usize::from(value.size)
    }

    pub fn fits(&self, entries: usize, bytes: usize) -> bool {
        let bounds = self.config.bounds;
        bounds.entries.is_none_or(|most| entries <= most)
            && bounds.bytes.is_none_or(|most| bytes <= most)
    }

    pub fn peek(&self, key: Name) -> Option<Value> {
        self.live.get(&key).map(|entry| entry.value)
    }

    pub fn get(&mut self, key: Name) -> Option<Value> {
        let idle_deadline = self.idle_deadline();
        let entry = self.live.get_mut(&key)?;
        entry.idle_deadline = idle_deadline;
        Some(entry.value)
    }

    pub fn ttl(&self, key: Name) -> Option<Ttl> {
        let end = self.live.get(&key)?.end();
        Some(end.map_or(Ttl::Forever, |end| Ttl::Left(end - self.now)))
    }

    /// Whether a value with the usual lifetime expires as it is written.
    pub fn is_born_expired(&self) -> bool {
        [self.config.time_to_live, self.config.time_to_idle]
            .iter()
            .flatten()
            .any(|span| span.0.is_zero())
    }

    pub fn usual_deadline(&self) -> Option<Duration> {
        self.config.time_to_live.map(|span| self.now + span.0)
    }

    /// False if the value can never fit, which removes the older one.
    pub fn insert(&mut self, key: Name, value: Value, deadline: Option<Duration>) -> bool {
        let fits = self.fits(1, Self::weight(key, value));
        if fits {
            self.put(key, value, deadline);
        } else {
            self.remove(key);
        }
        fits
    }

    pub fn put(&mut self, key: Name, value: Value, deadline: Option<Duration>) {
        self.take(key, Cause::Replaced);
        self.inserts += 1;
        self.live.insert(key, Entry { value, deadline, idle_deadline: self.idle_deadline() });
        self.changed.push(key);
        self.expire();
    }

    pub fn remove(&mut self, key: Name) -> Option<Value> {
        self.disowned.push(key);
        self.take(key, Cause::Removed)
    }

    pub fn take(&mut self, key: Name, cause: Cause) -> Option<Value> {
        let value = self.live.remove(&key)?.value;
        self.leaving.push((key, value, cause));
        self.changed.push(key);
        Some(value)
    }

    /// Changes a live entry. False if there is none.
    pub fn edit(&mut self, key: Name, change: impl FnOnce(&mut Entry)) -> bool {
        let found = self.live.get_mut(&key).map(change).is_some();
        self.changed.extend(found.then_some(key));
        self.expire();
        found
    }

    pub fn expire(&mut self) {
        for key in Name::all() {
            if self.live.get(&key).and_then(Entry::end).is_some_and(|end| end <= self.now) {
                self.take(key, Cause::Expired);
            }
        }
    }

    fn idle_deadline(&self) -> Option<Duration> {
        self.config.time_to_idle.map(|span| self.now + span.0)
    }
}

impl Entry {
    fn end(&self) -> Option<Duration> {
        self.deadline.into_iter().chain(self.idle_deadline).min()
    }
}
