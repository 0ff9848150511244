//! Feeds a store's changes into its node's log.

use std::{
    sync::{Arc, OnceLock},
    thread::Thread,
};

use slotwise_core::{
    Slot,
    raw::{Effect, Effects, Journal},
};

use super::Log;

/// One change in a log.
pub(crate) struct Record<V> {
    pub slot: Slot,
    /// Whether it ends what one writer did, all of which a replica applies under one lock.
    pub is_last: bool,
    pub effect: Effect<V>,
}

/// `Clone`, captured by the calls that add replicas so that no other call has to ask for it.
pub(crate) struct Copier<V> {
    pub value: fn(&V) -> V,
    pub effect: fn(&Effect<V>) -> Effect<V>,
}

impl<V: Clone> Copier<V> {
    pub fn new() -> Self {
        Self { value: V::clone, effect: Effect::clone }
    }
}

pub(crate) struct Recorder<V> {
    pub log: Arc<Log<Record<V>>>,
    pub copy: fn(&V) -> V,
    /// The thread to wake, once there is one.
    pub driver: Arc<OnceLock<Thread>>,
}

impl<V> Clone for Recorder<V> {
    fn clone(&self) -> Self {
        Self { log: Arc::clone(&self.log), copy: self.copy, driver: Arc::clone(&self.driver) }
    }
}

impl<V: Send + Sync> Journal<V> for Recorder<V> {
    fn copy(&self, value: &V) -> V {
        (self.copy)(value)
    }

    fn append(&self, slot: Slot, effects: &mut Effects<V>) {
        let bytes = effects.iter().map(weight).sum();
        let add = |records: &mut Vec<_>| {
            if effects.len() > 1 {
                let earlier = effects.drain(..effects.len() - 1);
                records.extend(earlier.map(|effect| Record { slot, is_last: false, effect }));
            }
            if let Some(effect) = effects.pop() {
                records.push(Record { slot, is_last: true, effect });
            }
        };
        if self.log.append(add, bytes)
            && let Some(driver) = self.driver.get()
        {
            driver.unpark();
        }
    }
}

/// What a change counts against the backlog's bound.
#[inline]
fn weight<V>(effect: &Effect<V>) -> u64 {
    match effect {
        Effect::Put(entry) => entry.weight(),
        Effect::Remove { key } | Effect::Deadline { key, .. } | Effect::Edit { key, .. } => {
            (size_of::<Record<V>>() + key.len()) as u64
        }
        Effect::Clear => size_of::<Record<V>>() as u64,
    }
}
