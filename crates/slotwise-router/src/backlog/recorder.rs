//! Feeds a store's changes into its node's backlog.

use std::{
    mem,
    sync::{Arc, OnceLock, Weak},
    thread::Thread,
};

use slotwise_core::{
    Slot,
    raw::{Effect, Effects, Journal, Store},
};

use super::Backlog;

/// With no weigher to tell their bytes, a backlog keeps this many changes for each of the store's
/// entries, and [`SPARE_RECORDS`] more.
const RECORDS_PER_ENTRY: u64 = 4;
const SPARE_RECORDS: u64 = 256;

/// One change in a backlog.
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
    pub backlog: Arc<Backlog<Record<V>>>,
    pub store: Weak<Store<V>>,
    pub copy: fn(&V) -> V,
    /// The thread to wake, once there is one.
    pub driver: Arc<OnceLock<Thread>>,
}

impl<V> Clone for Recorder<V> {
    fn clone(&self) -> Self {
        let (backlog, store, driver) =
            (self.backlog.clone(), self.store.clone(), self.driver.clone());
        Self { backlog, store, copy: self.copy, driver }
    }
}

impl<V> Recorder<V> {
    fn max_records(&self) -> u64 {
        let hides_bytes = |store: &Arc<Store<V>>| {
            mem::needs_drop::<V>() && store.config().options().weigher.is_none()
        };
        let entries = self.store.upgrade().filter(hides_bytes).map(|store| store.len() as u64);
        entries.map_or(u64::MAX, |entries| RECORDS_PER_ENTRY * entries + SPARE_RECORDS)
    }
}

impl<V: Send + Sync> Journal<V> for Recorder<V> {
    fn copy(&self, value: &V) -> V {
        (self.copy)(value)
    }

    fn append(&self, slot: Slot, effects: &mut Effects<V>) {
        let bytes = effects.iter().map(|it| size_of::<Record<V>>() as u64 + it.heap_bytes()).sum();
        let add = |records: &mut Vec<_>| {
            if effects.len() > 1 {
                let earlier = effects.drain(..effects.len() - 1);
                records.extend(earlier.map(|effect| Record { slot, is_last: false, effect }));
            }
            if let Some(effect) = effects.pop() {
                records.push(Record { slot, is_last: true, effect });
            }
        };
        if self.backlog.append(add, bytes, || self.max_records())
            && let Some(driver) = self.driver.get()
        {
            driver.unpark();
        }
    }
}
