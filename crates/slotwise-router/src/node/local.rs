//! A node's parts, and how its view decides what it serves.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock, atomic::Ordering::SeqCst},
};

use parking_lot::RwLock;
use slotwise_core::{
    Slot,
    raw::{
        Store,
        sync::{AtomicU64, Mutex},
    },
};

use super::{
    Changes, DeferredDrops,
    admission::{SlotState, Status},
    states::SlotStates,
};
use crate::{
    NodeId, ShardId, SlotMark, SlotSet,
    backlog::{Backlog, BacklogPosition, Record, Recorder},
    gossip::Gossip,
};

/// Whether a node's process runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Life {
    /// It runs.
    Running,
    /// It keeps its data, but does nothing and answers nobody.
    Paused,
    /// It has been killed or removed, and its data is gone.
    Killed,
}

/// Runs one node. When that node is removed, this waits, empty, for the next one added.
pub(crate) struct LocalNode<V> {
    pub store: Arc<Store<V>>,
    pub states: SlotStates,
    /// A [`Status`].
    status: AtomicU64,
    id: AtomicU64,
    shard: AtomicU64,
    /// The history of this node's backlog when a sibling was last elected over it.
    pub replaced_in: AtomicU64,
    /// The node that last took slots from this one by hand-over.
    pub(super) handed_to: AtomicU64,
    /// How many imports have begun here, which tells an ASK from one for an earlier move.
    pub(super) imports: AtomicU64,
    pub backlog: Arc<Backlog<Record<V>>>,
    /// What feeds the backlog, once the node has had a sibling.
    pub recorder: OnceLock<Recorder<V>>,
    /// The stores of the shard's other nodes, for which its master keeps a backlog.
    pub(super) siblings: RwLock<Vec<Arc<Store<V>>>>,
    /// What is large is boxed, since the cluster's table has room for every node there can be.
    pub view: Box<Mutex<View>>,
    /// The writes to slots that are leaving for a server.
    pub departures: Box<Changes>,
    /// Woken by the next acknowledgement of a replica.
    pub ack_wakers: Box<parking_lot::Mutex<Vec<std::task::Waker>>>,
}

#[derive(Debug)]
pub(crate) struct View {
    pub gossip: Gossip,
    pub life: Life,
    pub marks: BTreeMap<Slot, SlotMark>,
    /// The slots whose states say that this node's shard owns them.
    owned: SlotSet,
    /// Every slot that may hold keys here, which spares most walks over all 16384.
    pub used: SlotSet,
    pub is_removed: bool,
    /// A slot that is about to change owner and stay half moved, with its new mark.
    pub reversing: Option<(Slot, SlotMark)>,
    /// Slots whose keys it has dropped, and the folder's log still has.
    pub dropped: Vec<Slot>,
}

impl View {
    pub fn new(gossip: Gossip) -> Self {
        Self {
            gossip,
            life: Life::Killed,
            marks: BTreeMap::new(),
            owned: SlotSet::default(),
            used: SlotSet::default(),
            is_removed: false,
            reversing: None,
            dropped: Vec::new(),
        }
    }

    pub fn state_of(&self, slot: Slot) -> SlotState {
        match (self.owned.contains(slot), self.marks.get(&slot)) {
            (true, Some(SlotMark::Migrating(_))) => SlotState::MIGRATING,
            (true, _) => SlotState::OWNED,
            (false, Some(SlotMark::Importing(_))) => SlotState::IMPORTING,
            (false, _) => SlotState::FOREIGN,
        }
    }

    pub fn note_used(&mut self, slots: &SlotSet) {
        self.used = self.used.union(slots);
    }

    /// The slots whose keys its shard has some or all of, as gossip now says.
    pub fn held(&self) -> SlotSet {
        self.gossip.slots().union(&self.marks.keys().copied().collect())
    }

    /// The slots in which this node may be taking writes.
    pub fn writable(&self) -> SlotSet {
        self.owned.union(&self.marks.keys().copied().collect())
    }
}

impl<V: Send + Sync + 'static> LocalNode<V> {
    pub fn new(store: Arc<Store<V>>, view: View, backlog: u64, reads_when_down: bool) -> Self {
        let flags = if reads_when_down { Status::READS_WHEN_DOWN } else { 0 };
        let node = Self {
            store,
            states: SlotStates::new(),
            status: AtomicU64::new((flags | Status::KILLED).into()),
            id: AtomicU64::new(view.gossip.id().to_bits()),
            shard: AtomicU64::new(0),
            replaced_in: AtomicU64::new(0),
            handed_to: AtomicU64::new(0),
            departures: Box::default(),
            ack_wakers: Box::default(),
            imports: AtomicU64::new(0),
            backlog: Arc::new(Backlog::new(backlog)),
            recorder: OnceLock::new(),
            siblings: RwLock::default(),
            view: Box::new(Mutex::new(view)),
        };
        node.store.set_follower(true);
        node
    }

    /// Puts a new node in the place of one that was removed.
    pub fn reassign(&self, next: View) {
        let mut view = self.view.lock();
        self.set_states(&view.writable(), SlotState::FOREIGN);
        self.id.store(next.gossip.id().to_bits(), SeqCst);
        *view = next;
        self.siblings.write().clear();
        self.store.stop_journal();
        self.store.set_logging(false);
        self.store.set_bounds(|bounds| *bounds = self.store.config().options().bounds);
    }

    #[inline]
    pub fn id(&self) -> NodeId {
        NodeId::from_bits(self.id.load(SeqCst))
    }

    #[inline]
    pub fn shard(&self) -> ShardId {
        ShardId(self.shard.load(SeqCst) as u32)
    }

    pub fn life(&self) -> Life {
        match self.status() {
            status if status.has(Status::RUNNING) => Life::Running,
            status if status.has(Status::KILLED) => Life::Killed,
            _ => Life::Paused,
        }
    }

    pub fn is_master(&self) -> bool {
        self.status().has(Status::MASTER)
    }

    /// Whether it is a master that serves its slots and is not handing over.
    pub fn is_serving(&self) -> bool {
        self.status().has(Status::SERVING) && !self.status().has(Status::WRITES_PAUSED)
    }

    pub fn can_feed(&self) -> bool {
        self.status().has(Status::RUNNING | Status::MASTER | Status::HAS_DATA)
    }

    pub fn imports(&self) -> u64 {
        self.imports.load(SeqCst)
    }

    pub fn set_lacks_replicas(&self, lacks: bool) {
        self.set_status(Status::LACKS_REPLICAS, if lacks { Status::LACKS_REPLICAS } else { 0 });
    }

    /// Makes the node serve what its view says it should.
    pub fn apply_view(
        &self,
        view: &mut View,
        rng: &mut fastrand::Rng,
        deferred: &mut DeferredDrops,
    ) {
        let (serving, was) = (view.gossip.serving_status(), self.status());
        let is_master = view.gossip.is_master();
        if self.shard() != view.gossip.shard() {
            self.shard.store(view.gossip.shard().0.into(), SeqCst);
        }
        if is_master && !was.has(Status::MASTER) {
            self.backlog.fork(rng.u64(1..));
            self.lead(deferred);
            // A writer that locked its slot before this has no journal, and must not be admitted.
            self.wait_for_writers(&view.used);
        }
        if *view.gossip.slots() != view.owned {
            self.take_ownership(view, deferred);
        }
        let flags = [
            (view.life == Life::Running, Status::RUNNING),
            (view.life == Life::Killed, Status::KILLED),
            (is_master, Status::MASTER),
            (serving.is_up, Status::UP),
            (view.gossip.has_data(), Status::HAS_DATA),
            (serving.writes_paused, Status::WRITES_PAUSED),
        ];
        let bits =
            flags.iter().fold(0, |bits, &(is_set, bit)| if is_set { bits | bit } else { bits });
        self.set_status(!(Status::LACKS_REPLICAS | Status::READS_WHEN_DOWN), bits);

        if was.has(Status::MASTER) && !is_master {
            self.store.set_follower(true);
            self.store.stop_journal();
            self.void_tickets(&view.used);
        }
        if serving.writes_paused && !was.has(Status::WRITES_PAUSED) {
            self.wait_for_writers(&view.writable());
            view.gossip.writes_stopped(self.backlog.end().offset);
        }
    }

    fn take_ownership(&self, view: &mut View, deferred: &mut DeferredDrops) {
        let before = std::mem::replace(&mut view.owned, view.gossip.slots().clone());
        let (gained, lost) = (view.owned.difference(&before), before.difference(&view.owned));
        view.note_used(&gained);
        if let Some((slot, mark)) = view.reversing.take() {
            return self.set_mark(view, slot, Some(mark));
        }
        view.marks.retain(|&slot, _| !gained.contains(slot) && !lost.contains(slot));
        self.set_states(&gained, SlotState::OWNED);
        self.set_states(&lost, SlotState::FOREIGN);
        // As in Redis, a slot that is merely unassigned keeps its keys.
        let is_taken = |&slot: &Slot| view.gossip.layout().owner(slot).is_some();
        let dropped = Vec::from_iter(self.occupied(lost.iter().filter(is_taken)));
        self.discard(dropped.iter().copied(), deferred);
        if self.store.is_logging() {
            view.dropped = dropped;
        }
    }

    pub fn set_mark(&self, view: &mut View, slot: Slot, mark: Option<SlotMark>) {
        if let Some(SlotMark::Importing(_)) = mark {
            self.imports.fetch_add(1, SeqCst);
            view.note_used(&slot.into());
        }
        match mark {
            Some(mark) => view.marks.insert(slot, mark),
            None => view.marks.remove(&slot),
        };
        self.set_state(slot, view.state_of(slot));
    }

    pub fn replace_marks(&self, marks: &BTreeMap<Slot, SlotMark>) {
        let mut view = self.view.lock();
        for slot in view.marks.keys().chain(marks.keys()).copied().collect::<Vec<_>>() {
            self.set_mark(&mut view, slot, marks.get(&slot).copied());
        }
    }

    /// Voids the tickets and drops the backlog of a node that takes no more writes.
    pub fn end_history(&self, rng: &mut fastrand::Rng, deferred: &mut DeferredDrops) {
        if self.is_master() {
            self.void_tickets(&self.view.lock().used.clone());
        }
        deferred
            .add(self.backlog.restart(BacklogPosition { history: rng.u64(1..), offset: 0 }, None));
    }

    /// Drops all the data of such a node.
    pub fn wipe(&self, deferred: &mut DeferredDrops) {
        let used = self.view.lock().used.clone();
        self.discard(used.iter(), deferred);
    }

    #[inline(always)]
    pub(super) fn status(&self) -> Status {
        Status(self.status.load(SeqCst) as u8)
    }

    /// It differs from an earlier one if the node may have stopped serving a slot since.
    pub fn serving_version(&self) -> u64 {
        self.states.changes().into()
    }

    /// Only the control plane writes the status, so this need not be one atomic step.
    fn set_status(&self, mask: u8, bits: u8) {
        let old = self.status().0;
        if old & mask != bits {
            self.status.store((old & !mask | bits).into(), SeqCst);
            self.states.count_change();
        }
    }
}
