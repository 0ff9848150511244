//! What a write must do once it holds no lock: wait for the log, and run the listener, `Drop` and wakers.

use std::{
    any::Any,
    mem,
    panic::{self, AssertUnwindSafe},
    task::Waker,
};

use smallvec::SmallVec;

use crate::{
    Cause, KeyBuf,
    config::{
        StoreConfig,
        undelivered::{Delivering, Departed, Dropping},
    },
    log::PendingFlush,
    table::{Entry, Table},
    time::Timestamp,
};

/// The values that have left during one call.
pub(crate) struct Departures<V> {
    dropped: SmallVec<[V; 1]>,
    rare: Option<Box<Rare<V>>>,
}

/// The parts that most calls never need.
struct Rare<V> {
    departed: Departed<V>,
    wakers: Vec<Waker>,
    pending_flush: PendingFlush,
    /// The first panic in an app's code. It goes on when all the rest is done.
    panic: Option<Box<dyn Any + Send>>,
}

impl<V> Departures<V> {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Self { dropped: SmallVec::new(), rare: None }
    }

    #[inline(always)]
    pub(crate) fn drop_later(&mut self, value: V) {
        if mem::needs_drop::<V>() {
            self.dropped.push(value);
        }
    }

    /// Calls the listener with `value`, and then drops it.
    #[inline(never)]
    pub(crate) fn announce_later(&mut self, key: &[u8], value: V, cause: Cause) {
        self.rare().departed.announced.push((KeyBuf::of(key), value, cause));
    }

    /// With a time of removal, the listener hears of each entry before it is dropped.
    pub(crate) fn drop_table_later(&mut self, table: Table<V>, removed_at: Option<Timestamp>) {
        if table.len() > 0 {
            self.rare().departed.tables.push((table, removed_at));
        }
    }

    pub(crate) fn wake_later(&mut self, waker: Waker) {
        self.rare().wakers.push(waker);
    }

    /// Makes the call wait for the log, before anyone is told of its changes.
    #[inline]
    pub(crate) fn wait_later(&mut self, pending: PendingFlush) {
        if pending != PendingFlush::NOTHING {
            let rare = self.rare();
            rare.pending_flush = rare.pending_flush.and(pending);
        }
    }

    /// Lets a read return at once, though it has reclaimed an entry.
    pub(crate) fn skip_wait(&mut self) {
        self.rare.iter_mut().for_each(|rare| rare.pending_flush = PendingFlush::NOTHING);
    }

    /// Hands over the values that the listener will not hear of, for the caller to drop.
    pub(crate) fn take_unannounced(&mut self) -> impl Sized + use<V> {
        let tables = self.rare.as_mut().map(|rare| mem::take(&mut rare.departed.tables));
        (mem::take(&mut self.dropped), tables)
    }

    /// Whether there is nothing to deliver, and nothing to free.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        let has_dropped = !self.dropped.is_empty() || self.dropped.spilled();
        self.rare.is_none() && !(mem::needs_drop::<V>() && has_dropped)
    }

    /// Runs code that may call an app's. `None` if it panicked.
    #[inline(always)]
    pub(crate) fn guard<R>(&mut self, f: impl FnOnce() -> R) -> Option<R> {
        panic::catch_unwind(AssertUnwindSafe(f)).map_err(|panic| self.keep_panic(panic)).ok()
    }

    #[cold]
    pub(crate) fn keep_panic(&mut self, panic: Box<dyn Any + Send>) {
        self.rare().panic.get_or_insert(panic);
    }

    /// Tells the listener of the values that left, and drops them. No lock may be held.
    #[inline]
    pub(crate) fn deliver(&mut self, config: &StoreConfig<V>) {
        let dropping = Dropping::begin();
        while let Some(value) = self.dropped.pop() {
            if dropping.is_too_deep() {
                self.rare().departed.silent.push(value);
            } else {
                self.guard(|| drop(value));
            }
        }
        if self.rare.is_some() {
            self.deliver_rare(config, dropping.is_too_deep());
        }
    }

    /// Delivers what is left, and then lets an app's panic go on.
    #[inline]
    pub(crate) fn finish(&mut self, config: &StoreConfig<V>) {
        self.deliver(config);
        self.resume_panic();
    }

    /// Drops a value that the listener does not hear of. No lock may be held.
    #[inline(always)]
    pub(crate) fn drop_now(config: &StoreConfig<V>, value: Option<V>) {
        if let Some(value) = value.filter(|_| mem::needs_drop::<V>()) {
            let mut departures = Self::new();
            departures.drop_later(value);
            departures.finish(config);
        }
    }

    /// Calls the listener with a value that the caller removed and keeps. No lock may be held.
    #[inline(never)]
    pub(crate) fn announce_now(config: &StoreConfig<V>, key: &[u8], value: &V) {
        let Some(listener) = &config.options.listener else { return };
        let (mut departures, delivering) = (Self::new(), Delivering::begin(config.id));
        departures.guard(|| listener(key, value, Cause::Removed));
        if delivering.is_some() {
            departures.deliver_the_rest(config);
        }
        departures.resume_panic();
    }

    fn rare(&mut self) -> &mut Rare<V> {
        let empty = || Rare {
            departed: Departed::default(),
            wakers: Vec::new(),
            pending_flush: PendingFlush::NOTHING,
            panic: None,
        };
        self.rare.get_or_insert_with(|| Box::new(empty()))
    }

    #[cold]
    fn deliver_rare(&mut self, config: &StoreConfig<V>, is_too_deep: bool) {
        let pending = mem::replace(&mut self.rare().pending_flush, PendingFlush::NOTHING);
        config.folder().into_iter().for_each(|folder| folder.log.wait_for(pending));
        for waker in mem::take(&mut self.rare().wakers) {
            self.guard(|| waker.wake());
        }
        let departed = mem::take(&mut self.rare().departed);
        if config.options.listener.is_none() && !is_too_deep {
            self.notify_removed(config, departed);
        } else if let Some(_delivering) = Delivering::begin(config.id) {
            self.notify_removed(config, departed);
            self.deliver_the_rest(config);
        } else {
            config.undelivered.push(departed);
        }
    }

    fn deliver_the_rest(&mut self, config: &StoreConfig<V>) {
        while let Some(undelivered) = config.undelivered.take() {
            undelivered.into_iter().for_each(|departed| self.notify_removed(config, departed));
        }
    }

    fn notify_removed(&mut self, config: &StoreConfig<V>, departed: Departed<V>) {
        let listener = config.options.listener.as_ref();
        for (key, value, cause) in departed.announced {
            self.guard(|| listener.map(|listener| listener(&key, &value, cause)));
            self.guard(|| drop(value));
        }
        for value in departed.silent {
            self.guard(|| drop(value));
        }
        for (table, removed_at) in departed.tables {
            for entry in table.into_entries() {
                if let (Some(listener), Some(now)) = (listener, removed_at) {
                    self.guard(|| listener(entry.key(), entry.value(), cause_at(&entry, now)));
                }
                self.guard(|| drop(entry));
            }
        }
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
        struct Deferral<'a, V>(&'a StoreConfig<V>, Option<Delivering>);
        impl<V> Drop for Deferral<'_, V> {
            fn drop(&mut self) {
                if let Some(_delivering) = self.1.take() {
                    let mut departures = Departures::new();
                    departures.deliver_the_rest(self.0);
                    departures.resume_panic();
                }
            }
        }
        Deferral(self, Delivering::begin(self.id))
    }
}

/// Why an entry that is removed at `now` leaves.
pub(crate) fn cause_at<V>(entry: &Entry<V>, now: Timestamp) -> Cause {
    if entry.expires_at().is_some_and(|deadline| deadline <= now) {
        Cause::Expired
    } else {
        Cause::Removed
    }
}
