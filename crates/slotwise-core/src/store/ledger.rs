//! What a call owes once it has let go of its slot: room to make, listeners, values to drop.

use std::{
    any::Any,
    mem,
    panic::{self, AssertUnwindSafe},
};

use smallvec::SmallVec;

use super::{Store, StoreConfig, backlog::Listening, budget::Credit};
use crate::{
    Cause, KeyBuf, Slot,
    key::Fingerprint,
    table::{Entry, Table},
    time::Timestamp,
};

pub(super) struct Ledger<V> {
    pub(super) credit: Credit,
    /// Whether any entry was written or removed.
    pub(super) changed: bool,
    /// Whether the store may now be over a bound on this call's account.
    pub(super) grew: bool,
    /// The fingerprint and weight of each entry that making room afterwards should spare.
    pub(super) own: SmallVec<[(Fingerprint, u64); 2]>,
    dropped: SmallVec<[V; 1]>,
    rare: Option<Box<Rare<V>>>,
}

/// A ledger's [`departed`](Rare::departed) and [`cleared`](Rare::cleared).
pub(super) type Departures<V> = (Vec<(KeyBuf, V, Cause)>, Vec<(Table<V>, Option<Timestamp>)>);

/// The parts that most calls never need.
pub(super) struct Rare<V> {
    pub(super) departed: Vec<(KeyBuf, V, Cause)>,
    /// Whole tables, each with the time of its removal if the listener is to hear of it.
    pub(super) cleared: Vec<(Table<V>, Option<Timestamp>)>,
    /// Entries that no eviction may take, sorted.
    pub(super) spared: Vec<(Slot, Fingerprint)>,
    /// Whether the slot took entries that the eviction queues do not know yet.
    pub(super) must_adopt: bool,
    /// The first panic in a user's code. It goes on when all the rest is done.
    panic: Option<Box<dyn Any + Send>>,
}

impl<V> Ledger<V> {
    #[inline]
    pub(super) fn new() -> Self {
        let (own, dropped) = (SmallVec::new(), SmallVec::new());
        Self { credit: Credit::default(), changed: false, grew: false, own, dropped, rare: None }
    }

    pub(super) fn rare(&mut self) -> &mut Rare<V> {
        self.rare.get_or_insert_with(|| {
            let (departed, cleared, spared) = Default::default();
            Box::new(Rare { departed, cleared, spared, must_adopt: false, panic: None })
        })
    }

    #[inline]
    pub(super) fn must_adopt(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.must_adopt)
    }

    #[inline]
    pub(super) fn spares(&self, slot: Slot, key: Fingerprint) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.spared.binary_search(&(slot, key)).is_ok())
    }

    /// Drops `value` once no lock is held.
    #[inline]
    pub(super) fn drop_later(&mut self, value: V) {
        if mem::needs_drop::<V>() {
            self.dropped.push(value);
        }
    }

    /// The values that a quiet writer has left to be dropped.
    pub(super) fn take_unannounced(&mut self) -> impl Sized + use<V> {
        (mem::take(&mut self.dropped), self.rare.as_mut().map(|rare| mem::take(&mut rare.cleared)))
    }

    /// Calls the listener with `value`, and drops it, once no lock is held.
    #[inline(never)]
    pub(super) fn tell_later(&mut self, key: &[u8], value: V, cause: Cause) {
        self.rare().departed.push((KeyBuf::of(key), value, cause));
    }

    /// Whether there is nothing to deliver, and nothing to free.
    #[inline(always)]
    pub(super) fn is_clear(&self) -> bool {
        let has_dropped = !self.dropped.is_empty() || self.dropped.spilled();
        self.rare.is_none() && !self.own.spilled() && !(mem::needs_drop::<V>() && has_dropped)
    }

    /// Runs code that may call a user's. `None` if it panicked.
    #[inline(always)]
    pub(super) fn guard<R>(&mut self, f: impl FnOnce(&mut Self) -> R) -> Option<R> {
        panic::catch_unwind(AssertUnwindSafe(|| f(self))).map_err(|panic| self.keep(panic)).ok()
    }

    #[cold]
    fn keep(&mut self, panic: Box<dyn Any + Send>) {
        self.rare().panic.get_or_insert(panic);
    }

    /// Tells the listener of the values that left, and drops them. No lock may be held.
    #[inline]
    pub(super) fn deliver(&mut self, store: &Store<V>) {
        while let Some(value) = self.dropped.pop() {
            self.guard(|_| drop(value));
        }
        if self.rare.is_some() {
            self.deliver_rare(store);
        }
    }

    #[cold]
    fn deliver_rare(&mut self, store: &Store<V>) {
        let (config, rare) = (&*store.config, self.rare());
        let departures = (mem::take(&mut rare.departed), mem::take(&mut rare.cleared));
        if config.options.listener.is_none() {
            self.see_off(config, departures);
        } else if let Some(_listening) = Listening::begin(config.id) {
            self.see_off(config, departures);
            self.see_off_backlog(config);
        } else {
            config.backlog.push(departures);
        }
    }

    /// Calls the listener with a value that the caller removed and keeps. No lock may be held.
    #[inline(never)]
    pub(super) fn tell_now(config: &StoreConfig<V>, key: &[u8], value: &V) {
        let Some(listener) = &config.options.listener else { return };
        let (mut ledger, listening) = (Self::new(), Listening::begin(config.id));
        ledger.guard(|_| listener(key, value, Cause::Removed));
        if listening.is_some() {
            ledger.see_off_backlog(config);
        }
        ledger.resume_panic();
    }

    fn see_off_backlog(&mut self, config: &StoreConfig<V>) {
        while let Some(backlog) = config.backlog.take() {
            backlog.into_iter().for_each(|departures| self.see_off(config, departures));
        }
    }

    fn see_off(&mut self, config: &StoreConfig<V>, (departed, cleared): Departures<V>) {
        let listener = config.options.listener.as_ref();
        for (key, value, cause) in departed {
            self.guard(|_| listener.map(|listener| listener(&key, &value, cause)));
            self.guard(|_| drop(value));
        }
        for (table, removed_at) in cleared {
            for entry in table.into_entries() {
                if let (Some(listener), Some(now)) = (listener, removed_at) {
                    self.guard(|_| listener(entry.key(), entry.value(), cause_at(&entry, now)));
                }
                self.guard(|_| drop(entry));
            }
        }
    }

    #[inline]
    pub(super) fn has_panicked(&self) -> bool {
        self.rare.as_ref().is_some_and(|rare| rare.panic.is_some())
    }

    /// Delivers what is left, and then lets a user's panic go on.
    #[inline]
    pub(super) fn close(&mut self, store: &Store<V>) {
        self.deliver(store);
        self.resume_panic();
    }

    #[inline]
    fn resume_panic(&mut self) {
        if let Some(panic) = self.rare.as_mut().and_then(|rare| rare.panic.take())
            && !std::thread::panicking()
        {
            panic::resume_unwind(panic);
        }
    }
}

impl<V> StoreConfig<V> {
    /// Keeps this thread from calling the listener until the guard is dropped.
    pub fn defer_listener(&self) -> impl Drop {
        struct Deferral<'a, V>(&'a StoreConfig<V>, Option<Listening>);
        impl<V> Drop for Deferral<'_, V> {
            fn drop(&mut self) {
                if let Some(_listening) = self.1.take() {
                    let mut ledger = Ledger::new();
                    ledger.see_off_backlog(self.0);
                    ledger.resume_panic();
                }
            }
        }
        Deferral(self, Listening::begin(self.id))
    }
}

/// Why an entry that is removed at `now` leaves.
pub(super) fn cause_at<V>(entry: &Entry<V>, now: Timestamp) -> Cause {
    if entry.expires_at().is_some_and(|deadline| deadline <= now) {
        Cause::Expired
    } else {
        Cause::Removed
    }
}
