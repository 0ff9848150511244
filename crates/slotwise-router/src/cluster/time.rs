use std::time::Duration;

use crate::{Cluster, ClusterEvent};

/// # Time and history
impl<V: Send + Sync + 'static, C> Cluster<V, C> {
    /// Makes time pass at once: nodes gossip, replicate and elect as they would in that long. A
    /// [`ManualClock`](slotwise_core::ManualClock) moves along, so entries expire too.
    pub fn advance(&self, by: Duration) {
        self.handle.control().advance(by);
    }

    /// Runs whatever is due by the clock, and brings replicas as far as the bus allows.
    pub fn step(&self) {
        self.advance(Duration::ZERO);
    }

    /// The cluster's own time, which starts at zero.
    pub fn elapsed(&self) -> Duration {
        Duration::from_millis(self.handle.control().members.now)
    }

    /// Takes what has happened since the last call, oldest first. The last 10,000 events are kept.
    pub fn take_events(&self) -> Vec<ClusterEvent> {
        std::mem::take(&mut self.handle.control().members.events).into()
    }

    /// How many messages the nodes have sent each other, lost ones included.
    pub fn messages_sent(&self) -> u64 {
        self.handle.control().members.bus.sent()
    }
}
