//! Passes a server's changes on to a cluster's subscribers.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use slotwise_core::{Cause, Event, Slot, raw::StoreConfig};

use super::protocol::Subscriber;
use crate::SlotSet;

pub(super) struct Publisher<V> {
    config: Weak<StoreConfig<V>>,
    slots: Arc<Mutex<SlotSet>>,
}

impl<V> Publisher<V> {
    pub fn new(config: &Arc<StoreConfig<V>>, slots: &Arc<Mutex<SlotSet>>) -> Self {
        Self { config: Arc::downgrade(config), slots: slots.clone() }
    }
}

impl<V: Send + Sync + 'static> Subscriber for Publisher<V> {
    fn is_listening(&self) -> bool {
        self.config.upgrade().is_some_and(|config| config.has_subscribers())
    }

    fn changed(&self, key: &[u8], exists: bool) {
        let is_served = self.slots.lock().contains(Slot::of(key));
        // A server does not say why a key has gone.
        let event =
            |key| if exists { Event::Written(key) } else { Event::Removed(key, Cause::Removed) };
        self.config.upgrade().filter(|_| is_served).iter().for_each(|it| it.publish(key, event));
    }

    fn missed(&self) {
        self.config.upgrade().iter().for_each(|config| config.announce_gap());
    }
}
