//! The cluster under test, and the plain map that says what it should hold.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use arbitrary::Arbitrary;
use slotwise::{
    Cause, Client, Clock, Cluster, ManualClock, Slot,
    cluster::{NodeId, SlotMove},
};

use crate::calls::Scan;

/// Their slots are 15495, 3300, 7365 and 11298: some on each shard, and far enough apart for plans
/// to move some and not others.
pub const TAGS: [&str; 4] = ["a", "b", "c", "d"];
pub const KEYS_A_TAG: u8 = 4;
pub const NODE_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Arbitrary, Clone, Copy, Debug, Default)]
pub struct Shape {
    shards: u8,
    has_replicas: bool,
    needs_full_coverage: bool,
}

/// One of the few keys that there are.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Name(u8);

impl Name {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..TAGS.len() as u8 * KEYS_A_TAG).map(Self)
    }

    pub fn tag(self) -> &'static str {
        TAGS[usize::from(self.0 / KEYS_A_TAG) % TAGS.len()]
    }

    pub fn slot(self) -> Slot {
        Slot::of(self.tag())
    }

    pub fn key(self) -> String {
        self.sibling(0)
    }

    /// The key that comes `steps` later in the same tag.
    pub fn sibling(self, steps: u8) -> String {
        format!("{{{}}}{}", self.tag(), self.0.wrapping_add(steps) % KEYS_A_TAG)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stored {
    pub value: u64,
    pub deadline: Option<SystemTime>,
}

pub struct World {
    pub cluster: Cluster<u64>,
    /// Each has a map of its own, which is only as fresh as its last redirect.
    pub clients: [Client<u64>; 3],
    pub clock: ManualClock,
    pub model: BTreeMap<String, Stored>,
    /// Every value that has been stored is another number, from 1 to this.
    pub last_value: u64,
    /// What the listener has been told since the last step.
    pub removals: Arc<Mutex<Vec<(u64, Cause)>>>,
    pub moves: Vec<SlotMove<u64>>,
    pub scan: Option<Scan>,
    /// The node that is dead, paused or cut off.
    pub outage: Option<NodeId>,
}

impl World {
    pub fn new(shape: Shape) -> Self {
        let (clock, removals) = (ManualClock::new(), Arc::new(Mutex::new(Vec::new())));
        let listener = Arc::clone(&removals);
        let cluster = Cluster::builder()
            .shards([3, 1, 2, 3][usize::from(shape.shards % 4)])
            .replicas(shape.has_replicas.into())
            .require_full_coverage(shape.needs_full_coverage)
            .node_timeout(NODE_TIMEOUT)
            .max_wait(Duration::from_millis(2))
            .sample_traffic(1)
            .on_removal(move |_, &value, cause| listener.lock().unwrap().push((value, cause)))
            .clock(clock.clone())
            .split_partitions_at(2)
            .manual()
            .seed(shape.shards.into())
            .build()
            .unwrap();
        Self {
            clients: std::array::from_fn(|_| cluster.client()),
            cluster,
            clock,
            model: BTreeMap::new(),
            last_value: 0,
            removals,
            moves: Vec::new(),
            scan: None,
            outage: None,
        }
    }

    /// Drops from the model what has expired by now.
    pub fn expire(&mut self) {
        let now = self.clock.now();
        self.model.retain(|_, stored| stored.deadline.is_none_or(|deadline| deadline > now));
    }

    pub fn expected(&self, key: &str) -> Option<u64> {
        self.model.get(key).map(|stored| stored.value)
    }
}

/// The item that `choice` stands for.
pub fn pick<T>(mut items: Vec<T>, choice: u8) -> Option<T> {
    let at = usize::from(choice).checked_rem(items.len())?;
    Some(items.swap_remove(at))
}
