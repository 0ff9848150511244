//! A consumer group: how far it has read, and what its consumers have not acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::StreamId;

/// Times are Unix milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Group {
    pub last_id: StreamId,
    /// How many entries come up to `last_id`, if that is known.
    pub entries_read: Option<u64>,
    pending: BTreeMap<StreamId, Pending>,
    consumers: BTreeMap<Arc<[u8]>, Consumer>,
    name_bytes: usize,
}

/// An entry that has been delivered, and not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pending {
    pub consumer: Arc<[u8]>,
    pub delivered_at: i64,
    pub deliveries: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Consumer {
    pub seen_at: i64,
    /// When it was last given an entry, or -1.
    pub active_at: i64,
    pub pending: BTreeSet<StreamId>,
}

impl Group {
    pub fn pending(&self) -> &BTreeMap<StreamId, Pending> {
        &self.pending
    }

    pub fn consumers(&self) -> &BTreeMap<Arc<[u8]>, Consumer> {
        &self.consumers
    }

    pub fn set_consumer(&mut self, name: &[u8], seen_at: i64, active_at: i64) {
        if !self.consumers.contains_key(name) {
            self.name_bytes += name.len();
        }
        let consumer = self.consumers.entry(name.into()).or_default();
        (consumer.seen_at, consumer.active_at) = (seen_at, active_at);
    }

    pub fn remove_consumer(&mut self, name: &[u8]) {
        if let Some(consumer) = self.consumers.remove(name) {
            self.name_bytes -= name.len();
            consumer.pending.iter().for_each(|id| _ = self.pending.remove(id));
        }
    }

    /// Makes an entry pending for a consumer, if there is one of that name.
    pub fn deliver(&mut self, id: StreamId, name: &[u8], delivered_at: i64, deliveries: u64) {
        let Some(consumer) = self.consumers.get_key_value(name).map(|it| it.0.clone()) else {
            return;
        };
        self.acknowledge(id);
        self.consumers.get_mut(name).into_iter().for_each(|it| _ = it.pending.insert(id));
        self.pending.insert(id, Pending { consumer, delivered_at, deliveries });
    }

    pub fn acknowledge(&mut self, id: StreamId) {
        let owner = self.pending.remove(&id).and_then(|it| self.consumers.get_mut(&it.consumer));
        owner.into_iter().for_each(|it| _ = it.pending.remove(&id));
    }

    pub(super) fn weight(&self) -> usize {
        const EACH: usize = 128;
        (1 + self.pending.len() + self.consumers.len()) * EACH + self.name_bytes
    }
}
