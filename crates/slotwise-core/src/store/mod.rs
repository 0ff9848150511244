//! The store: the partitions of a cache or of one node, and one budget for them all.
//!
//! Every operation is written once, on a locked slot: [`SlotReader`] or [`SlotWriter`]. Every change
//! ends in `commit`. Nothing waits for a partition's lock while it holds another.

mod audit;
mod commit;
mod edit;
mod evictor;
mod lock;
mod migrations;
mod overwrite;
mod partition_writer;
mod put;
mod reader;
mod reaper;
mod room;
mod scope;
mod target;
mod writer;

use std::{
    fmt,
    sync::{Arc, OnceLock, Weak, atomic::Ordering::SeqCst},
};

pub(crate) use migrations::{BatchId, ExportState, Migrations};
pub use put::Prepared;
pub use reader::SlotReader;
pub use room::{NeedsSpace, Reservation};
pub(crate) use scope::WriteScope;
pub use target::Target;
pub use writer::{SlotWriter, Taken};

use crate::{
    Bounds, Eviction, Slot, Stats,
    capacity::{Budget, ExpiryIndex, eviction::Policy},
    change::Journal,
    config::StoreConfig,
    key::Position,
    partition::Partitions,
    stats::{Count, ThreadCounters},
    sync::{AtomicBool, AtomicU64, Mutex, OnceBox, PerThread},
    table::Entry,
    ticket::TicketTable,
    time::Timestamp,
};

/// The bits of a store's role.
const JOURNALS: u64 = 1;
const FOLLOWS: u64 = 1 << 1;
const LOGS: u64 = 1 << 2;

/// The entries of a cache, or of one node of a cluster.
pub struct Store<V> {
    partitions: Partitions<V>,
    config: Arc<StoreConfig<V>>,
    this: Weak<Self>,
    budget: Budget,
    /// The entries of the budget that a [`Reservation`] holds.
    reserved: AtomicU64,
    /// One call at a time waits for room, so that two cannot each hold half of it.
    reserve_lock: Mutex<()>,
    bounds_lock: Mutex<()>,
    policy: Policy,
    /// Whether entries are queued for eviction: under LRU, or from the first bound on.
    is_queueing: AtomicBool,
    expiry: ExpiryIndex,
    pub(crate) tickets: TicketTable,
    migrations: OnceBox<Migrations>,
    counters: PerThread<ThreadCounters>,
    journal: OnceLock<Box<dyn Journal<V>>>,
    /// Zero for a plain cache.
    role: AtomicU64,
}

impl<V> Store<V> {
    /// An empty store with the bounds of the options.
    pub fn new(config: Arc<StoreConfig<V>>) -> Arc<Self> {
        let options = &config.options;
        let entry_size = options.counts_memory.then_some(size_of::<Entry<V>>());
        let budget = Budget::new(options.bounds, entry_size);
        // The order of use cannot be made up when a bound comes later.
        let is_queueing = budget.bounds() != Bounds::default() || options.eviction == Eviction::Lru;
        Arc::new_cyclic(|this| Self {
            partitions: Partitions::new(options.partition_limit),
            config: config.clone(),
            this: this.clone(),
            budget,
            reserved: AtomicU64::new(0),
            reserve_lock: Mutex::default(),
            bounds_lock: Mutex::default(),
            policy: Policy::new(options.eviction, options.bounds),
            is_queueing: AtomicBool::new(is_queueing),
            expiry: ExpiryIndex::new(),
            tickets: TicketTable::default(),
            migrations: OnceBox::new(),
            counters: PerThread::new(),
            journal: OnceLock::new(),
            role: AtomicU64::new(0),
        })
    }

    /// What this store shares with its siblings.
    #[inline(always)]
    pub fn config(&self) -> &Arc<StoreConfig<V>> {
        &self.config
    }

    /// The entries held, with those that have expired and are not yet reclaimed.
    pub fn len(&self) -> usize {
        self.budget.used().entries.saturating_sub(self.reserved.load(SeqCst)) as usize
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The weight of the entries held, and of those for which room is reserved.
    pub fn bytes(&self) -> usize {
        self.budget.used().bytes as usize
    }

    /// The bounds.
    pub fn bounds(&self) -> Bounds {
        self.budget.bounds()
    }

    /// The counters, apart from [those of loads](StoreConfig::load_stats).
    pub fn stats(&self) -> Stats {
        self.counters.total()
    }

    /// Counts a read that was answered without [`SlotReader::get`].
    #[inline(always)]
    pub fn count_read(&self, is_hit: bool) {
        self.counters.count(if is_hit { Count::Hit } else { Count::Miss });
    }

    /// No entry can be reclaimed before this. `None` if none has a deadline.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.expiry.first().map(|deadline| self.config.reclaimable_at(deadline))
    }

    /// Panics if the caller is a closure under a lock of this store or a sibling.
    #[inline(always)]
    pub fn assert_not_reentered(&self) {
        self.config.as_if_locked(|| ());
    }

    /// Starts feeding the journal, which `journal` makes the first time. Writers that already hold
    /// a lock are not in it, so a copy of each slot made afterwards misses nothing.
    pub fn start_journal(&self, journal: impl FnOnce() -> Box<dyn Journal<V>>) {
        self.journal.get_or_init(journal);
        self.set_role(JOURNALS, true);
    }

    /// Starts or stops telling `observer` of changes. Every write is slower meanwhile.
    pub fn set_observing(&self, observer: Arc<dyn crate::events::Observer>, is_on: bool) {
        self.config.subscribers.set_observing(self.address(), observer, is_on);
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Stops feeding the journal.
    pub fn stop_journal(&self) {
        self.set_role(JOURNALS, false);
    }

    /// Whether the journal is being fed.
    pub fn is_journaling(&self) -> bool {
        self.role.load(SeqCst) & JOURNALS != 0
    }

    /// Starts or stops writing to the folder's log. Writers that already hold a lock go on as they were.
    pub fn set_logging(&self, is_logging: bool) {
        self.set_role(LOGS, is_logging);
    }

    /// Whether it writes to the folder's log.
    pub fn is_logging(&self) -> bool {
        self.role.load(SeqCst) & LOGS != 0
    }

    /// A follower's writes have the origin `Master`, and it reclaims nothing. When it stops
    /// following, [`enforce_bounds`](Self::enforce_bounds) once no lock is held.
    pub fn set_follower(&self, is_follower: bool) {
        self.set_role(FOLLOWS, is_follower);
    }

    /// Whether this store only follows another.
    pub fn is_follower(&self) -> bool {
        self.role.load(SeqCst) & FOLLOWS != 0
    }

    /// Tells the loads under way that a label has been invalidated.
    pub(crate) fn note_invalidated_label(&self, label: &[u8]) {
        if self.tickets.has_any(&(Slot::FIRST..=Slot::LAST)) {
            self.tickets.note_invalidated_label(self.config.label_index().hash(label));
        }
    }

    pub(crate) fn migrations(&self) -> &Migrations {
        self.migrations.get_or_init(Box::default)
    }

    /// Tells the eviction policy that an entry has been read or overwritten.
    #[inline(always)]
    fn note_use(&self, entry: &Entry<V>, position: Position) {
        if !entry.marks().is_hit() {
            self.note_first_use(entry, position);
        }
    }

    #[inline(never)]
    fn note_first_use(&self, entry: &Entry<V>, position: Position) {
        let (old, new) = (entry.marks(), self.policy.note_hit(position, entry.marks()));
        if new != old {
            entry.set_marks(new);
        }
    }

    fn set_role(&self, bit: u64, is_set: bool) {
        if is_set {
            self.role.fetch_or(bit, SeqCst)
        } else {
            self.role.fetch_and(!bit, SeqCst)
        };
    }

    fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a store is only ever reached through its Arc")
    }
}

impl<V> fmt::Debug for Store<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("len", &self.len()).field("bounds", &self.bounds()).finish()
    }
}
