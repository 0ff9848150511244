//! The store: a table and a lock for each slot, and one budget for them all.
//!
//! Every operation is written once, on a locked slot: [`SlotReader`] or [`SlotWriter`]. Every change
//! ends in `commit`. Nothing waits for a slot's lock while it holds another.

mod arrival;
mod audit;
mod backlog;
mod budget;
mod call;
mod commit;
mod config;
mod evict;
mod expiry;
mod journal;
mod ledger;
mod lent;
mod options;
mod plain;
mod put;
mod reader;
mod room;
mod stats;
mod transfer;
mod writer;

use std::{
    fmt,
    ops::DerefMut,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{
            self,
            Ordering::{Relaxed, SeqCst},
        },
    },
};

use budget::Budget;
pub use budget::Usage;
use call::Call;
pub use config::StoreConfig;
use expiry::Calendar;
pub use journal::{Edit, Effect, Effects, Journal};
pub use options::{Bounds, Options};
pub use put::Prepared;
pub use reader::SlotReader;
pub use room::{NeedsSpace, Reservation};
use stats::Locals;
pub use stats::Stats;
pub use transfer::Contents;
pub use writer::{SlotWriter, Taken};

use crate::{
    Slot,
    eviction::Policy,
    key::{HashedKey, SHORT_KEY},
    migration::Migrations,
    ops::Target,
    sync::{AtomicBool, AtomicU64, Inside, Mutex, SlotLock, prefetch},
    table::{Entry, Hint, Table},
    ticket::TicketTable,
    time::Timestamp,
};

/// The entries of a cache, or of one node of a cluster.
pub struct Store<V> {
    cells: Box<[Cell<V>; Slot::COUNT]>,
    config: Arc<StoreConfig<V>>,
    this: Weak<Self>,
    budget: Budget,
    /// The entries of the budget that a [`Reservation`] holds.
    reserved: AtomicU64,
    /// Calls that must wait for room take turns, so that two cannot each hold half of it.
    room_turn: Mutex<()>,
    policy: Policy,
    /// Whether entries are queued for eviction: from the first bound on.
    is_queueing: AtomicBool,
    bounds_turn: Mutex<()>,
    calendar: Calendar,
    tickets: TicketTable,
    pub(crate) migrations: Migrations,
    locals: Locals,
    journal: OnceLock<Box<dyn Journal<V>>>,
    is_journaling: AtomicBool,
    is_follower: AtomicBool,
}

/// One slot, in one cache line.
#[repr(align(64))]
struct Cell<V> {
    data: SlotLock<SlotData<V>, Flags>,
    hint: Hint,
}

impl<V> Cell<V> {
    #[inline(always)]
    fn flags(&self) -> &Flags {
        &self.data.beside
    }
}

struct SlotData<V> {
    table: Table<V>,
    /// Nothing in the table expires before this. The calendar has a copy.
    due: Timestamp,
}

/// They change only under the slot's lock, which orders them.
#[derive(Default)]
struct Flags {
    /// Whether a ticket may be out for one of the slot's keys.
    is_ticketed: atomic::AtomicBool,
    /// The router's state of this slot on this node. It stays when the entries move.
    gate: atomic::AtomicU8,
}

impl Flags {
    #[inline(always)]
    fn is_ticketed(&self) -> bool {
        self.is_ticketed.load(Relaxed)
    }

    fn set_ticketed(&self, is_ticketed: bool) {
        self.is_ticketed.store(is_ticketed, Relaxed);
    }
}

impl<V> Default for SlotData<V> {
    fn default() -> Self {
        Self { table: Table::default(), due: Timestamp::MAX }
    }
}

impl<V> Store<V> {
    /// An empty store with the bounds of the family's options.
    pub fn new(config: Arc<StoreConfig<V>>) -> Arc<Self> {
        let cell = |_| Cell { data: SlotLock::default(), hint: Hint::default() };
        let cells: Box<[Cell<V>]> = (0..Slot::COUNT).map(cell).collect();
        let bounds = config.options.bounds;
        let store = Arc::new_cyclic(|this| Self {
            cells: cells.try_into().unwrap_or_else(|_| unreachable!("one cell for each slot")),
            config,
            this: this.clone(),
            budget: Budget::unbounded(),
            reserved: AtomicU64::new(0),
            room_turn: Mutex::default(),
            policy: Policy::default(),
            is_queueing: AtomicBool::new(bounds != Bounds::default()),
            bounds_turn: Mutex::default(),
            calendar: Calendar::new(),
            tickets: TicketTable::default(),
            migrations: Migrations::default(),
            locals: Locals::new(),
            journal: OnceLock::new(),
            is_journaling: AtomicBool::new(false),
            is_follower: AtomicBool::new(false),
        });
        store.apply_bounds(bounds);
        store
    }

    /// What this store shares with its siblings.
    #[inline]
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

    /// The counters.
    pub fn stats(&self) -> Stats {
        self.locals.total()
    }

    /// Panics if the caller is a closure under one of this family's locks.
    pub fn assert_not_reentered(&self) {
        Inside::enter(self.config.id);
    }

    /// Runs `f` with the slot's lock shared.
    #[inline(always)]
    pub fn read_slot<R>(&self, slot: Slot, f: impl FnOnce(SlotReader<'_, V>) -> R) -> R {
        let _inside = Inside::enter(self.config.id);
        let cell = self.cell(slot);
        cell.data.read(
            #[inline(always)]
            |data| f(SlotReader { store: self, slot, cell, data, now: None }),
        )
    }

    /// Runs `f` with the slot's lock held alone. Then, with no lock held and even if `f` panics,
    /// it makes room for what `f` added, calls the listener and drops the values that left.
    #[inline]
    pub fn write_slot<R>(&self, slot: Slot, f: impl FnOnce(&mut SlotWriter<'_, V>) -> R) -> R {
        self.write_locked(slot, || self.cell(slot).data.write(), f)
    }

    /// [`write_slot`](Self::write_slot), after waiting for any [hold](SlotReader::hold) on the keys.
    #[inline(always)]
    pub fn write_keys<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        let cell = self.cell(target.slot);
        let wait_for_holds = |data| {
            let Some(hold) = self.tickets.hold_on(target.slot, target.keys) else { return data };
            drop(data);
            hold.wait_for_release();
            cell.data.write()
        };
        let lock = || {
            let data = cell.data.write();
            if cell.flags().is_ticketed() { wait_for_holds(data) } else { data }
        };
        self.write_locked(target.slot, lock, f)
    }

    /// Starts loading the entries of a batch, each from the store that `store_of` expects it in.
    /// Each step reads what the one before has fetched.
    #[inline(always)]
    pub fn prefetch_batch<'a>(keys: &[HashedKey<'_>], store_of: impl Fn(Slot) -> &'a Self)
    where
        V: 'a,
    {
        keys.iter().for_each(|key| store_of(key.slot()).prefetch_slot(key.slot()));
        for key in keys {
            let entry = store_of(key.slot()).cell(key.slot()).hint.prefetch::<V>(key.hash());
            // With the waits overlapping, one more bucket is worth loading.
            prefetch(entry.wrapping_sub(size_of::<Entry<V>>()));
        }
        for key in keys.iter().filter(|key| key.bytes().len() > SHORT_KEY) {
            store_of(key.slot())
                .read_slot(key.slot(), |slot| slot.data.table.prefetch_key(key.hash()));
        }
    }

    /// Starts loading a slot's lock and header.
    #[inline(always)]
    pub fn prefetch_slot(&self, slot: Slot) {
        Self::prefetch_slot_at(self.address(), slot);
    }

    /// Where the slots lie in memory, for [`prefetch_slot_at`](Self::prefetch_slot_at).
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.cells.as_ptr().addr()
    }

    /// [`prefetch_slot`](Self::prefetch_slot), for a caller that has yet to find the store.
    #[inline(always)]
    pub fn prefetch_slot_at(address: usize, slot: Slot) {
        prefetch(address.wrapping_add(usize::from(slot.index()) * size_of::<Cell<V>>()));
    }

    /// Starts loading a key's entry.
    #[inline(always)]
    pub fn prefetch_entry(&self, key: HashedKey<'_>) {
        self.cell(key.slot()).hint.prefetch::<V>(key.hash());
    }

    #[inline(always)]
    fn cell(&self, slot: Slot) -> &Cell<V> {
        &self.cells[usize::from(slot.index()) % Slot::COUNT]
    }

    fn share(&self) -> Arc<Self> {
        self.this.upgrade().expect("a store is only ever reached through its Arc")
    }

    #[inline(always)]
    fn write_locked<G: DerefMut<Target = SlotData<V>>, R>(
        &self,
        slot: Slot,
        lock: impl FnOnce() -> G,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> R {
        // Declared first, so that it is dropped if finishing the call panics.
        let result;
        {
            let mut call = Call::new(self, slot);
            let _inside = Inside::enter(self.config.id);
            result = call.run(&mut lock(), f);
        }
        result
    }
}

impl<V> fmt::Debug for Store<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("len", &self.len()).field("bounds", &self.bounds()).finish()
    }
}

#[cfg(not(shuttle))]
const _: () = assert!(size_of::<Cell<u64>>() == 64);
