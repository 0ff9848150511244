//! How a store is configured, and the builder methods that say so.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Bounds, Cause, Clock, Eviction};

/// A user's function of an entry's key and value.
pub type EntryFn<V, R> = Box<dyn Fn(&[u8], &V) -> R + Send + Sync>;
/// A user's removal listener.
pub type Listener<V> = Box<dyn Fn(&[u8], &V, Cause) + Send + Sync>;

/// Everything that a builder collects. [`builder_options`](crate::builder_options) documents it.
#[allow(missing_docs)]
pub struct Options<V> {
    pub name: Option<String>,
    pub traces_keys: bool,
    pub bounds: Bounds,
    pub weigher: Option<EntryFn<V, usize>>,
    pub counts_memory: bool,
    pub eviction: Eviction,
    pub is_pinned: Option<EntryFn<V, bool>>,
    pub time_to_live: Option<Duration>,
    pub time_to_idle: Option<Duration>,
    pub expire_after: Option<EntryFn<V, Option<Duration>>>,
    pub refresh_after: Option<Duration>,
    pub stale_if_error: Option<Duration>,
    pub listener: Option<Listener<V>>,
    pub clock: Option<Arc<dyn Clock>>,
    /// Fixes the tables' hash, and with it everything that one thread sees.
    pub seed: Option<u64>,
    pub partition_limit: Option<usize>,
    pub has_folder: bool,
}

impl<V> Default for Options<V> {
    fn default() -> Self {
        Self {
            name: None,
            traces_keys: false,
            bounds: Bounds::default(),
            weigher: None,
            counts_memory: false,
            eviction: Eviction::default(),
            is_pinned: None,
            time_to_live: None,
            time_to_idle: None,
            expire_after: None,
            refresh_after: None,
            stale_if_error: None,
            listener: None,
            clock: None,
            seed: None,
            partition_limit: None,
            has_folder: false,
        }
    }
}

impl<V> fmt::Debug for Options<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("bounds", &self.bounds)
            .field("eviction", &self.eviction)
            .field("time_to_live", &self.time_to_live)
            .field("time_to_idle", &self.time_to_idle)
            .field("refresh_after", &self.refresh_after)
            .finish_non_exhaustive()
    }
}

/// Writes the option methods of a builder that has a field `options: Options<$value>`.
#[doc(hidden)]
#[macro_export]
macro_rules! builder_options {
    ($value:ty) => {
        /// Holds at most this many entries. In a cluster, bounds are per shard.
        #[doc(alias = "max_capacity")]
        #[must_use]
        pub fn max_entries(mut self, entries: usize) -> Self {
            self.options.bounds.entries = Some(entries);
            self
        }

        /// Holds at most this many bytes.
        ///
        /// `heap_bytes` gives what a value owns beyond its `size_of`, such as `value.len()` for a
        /// `Vec<u8>`. Each entry is charged that, its key, the value's `size_of` and 32 bytes.
        /// The closure runs once for each write, under a lock that other slots may share.
        #[doc(alias("max_capacity", "weigher", "with_weighter"))]
        #[must_use]
        pub fn max_bytes(
            mut self,
            bytes: usize,
            heap_bytes: impl Fn(&[u8], &$value) -> usize + Send + Sync + 'static,
        ) -> Self {
            self.options.bounds.bytes = Some(bytes);
            self.options.weigher = Some(Box::new(heap_bytes));
            self.options.counts_memory = false;
            self
        }

        /// [`max_bytes`](Self::max_bytes) as a bound on the cache's memory.
        ///
        /// It also charges the tables' empty room, the eviction queues, and 16 bytes for the
        /// allocator's header on each allocation. From 4 MiB up, the heap then stays within 1.15
        /// times the bound. One entry may take half of the bound at most.
        ///
        /// In a cache, that holds from 1 MiB up until slots need locks of their own, which can take
        /// 1 MiB. Transactions and the closures of `read`, `update` and `modify` need them.
        #[must_use]
        pub fn max_memory(
            self,
            bytes: usize,
            heap_bytes: impl Fn(&[u8], &$value) -> usize + Send + Sync + 'static,
        ) -> Self {
            let mut builder = self.max_bytes(bytes, heap_bytes);
            builder.options.counts_memory = true;
            builder
        }

        /// Chooses how a full cache finds the entry to evict.
        #[doc(alias = "eviction_policy")]
        #[must_use]
        pub fn eviction(mut self, eviction: $crate::Eviction) -> Self {
            self.options.eviction = eviction;
            self
        }

        /// Never evicts an entry for which `is_pinned` is true, such as an `Arc` that is in use.
        ///
        /// A pinned entry still expires, and can be removed. A write that could only make room by
        /// evicting pinned entries fails with `ErrorKind::Full`. It finds that out by evicting all
        /// the others, and its own key loses its old value.
        /// The closure runs under a lock, when its entry is about to be evicted.
        #[doc(alias = "is_pinned")]
        #[must_use]
        pub fn pinned_if(
            mut self,
            is_pinned: impl Fn(&[u8], &$value) -> bool + Send + Sync + 'static,
        ) -> Self {
            self.options.is_pinned = Some(Box::new(is_pinned));
            self
        }

        /// Entries expire this long after they are written, unless the write says otherwise.
        #[must_use]
        pub fn time_to_live(mut self, lifetime: ::std::time::Duration) -> Self {
            self.options.time_to_live = Some(lifetime);
            self
        }

        /// Entries also expire when nobody has read or written them for this long.
        #[must_use]
        pub fn time_to_idle(mut self, idle: ::std::time::Duration) -> Self {
            self.options.time_to_idle = Some(idle);
            self
        }

        /// Computes an entry's lifetime from its key and value, when the write gives none.
        /// It replaces [`time_to_live`](Self::time_to_live), even if that is shorter. `None` leaves
        /// the lifetime to that option.
        #[doc(alias = "Expiry")]
        #[must_use]
        pub fn expire_after(
            mut self,
            lifetime: impl Fn(&[u8], &$value) -> Option<::std::time::Duration> + Send + Sync + 'static,
        ) -> Self {
            self.options.expire_after = Some(Box::new(lifetime));
            self
        }

        /// From this long after a write, `get_or_refresh` asks one reader to reload the value.
        #[must_use]
        pub fn refresh_after(mut self, age: ::std::time::Duration) -> Self {
            self.options.refresh_after = Some(age);
            self
        }

        /// If a loader fails, gives its callers the key's old value, for this long after it expired.
        ///
        /// No other call sees such a value. It keeps its room, and the listener hears of it, only
        /// when this time is over or it is evicted. A value that was removed is never served.
        #[doc(alias("fail_safe", "grace"))]
        #[must_use]
        pub fn stale_if_error(mut self, time: ::std::time::Duration) -> Self {
            self.options.stale_if_error = Some(time);
            self
        }

        /// Calls `listener` exactly once for each value that leaves, with the cause.
        ///
        /// It runs on the thread whose call removed the value, before that call returns and with no
        /// lock held, so it may use the cache. What its own calls replace, evict or reclaim is
        /// reported once it has returned. It is not called when the cache is dropped.
        #[doc(alias("eviction_listener", "on_evict", "Lifecycle"))]
        #[must_use]
        pub fn on_removal(
            mut self,
            listener: impl Fn(&[u8], &$value, $crate::Cause) + Send + Sync + 'static,
        ) -> Self {
            self.options.listener = Some(Box::new(listener));
            self
        }

        /// Names the cache in the events of the feature `tracing`.
        #[must_use]
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.options.name = Some(name.into());
            self
        }

        /// Lets the events of loads hold the key, escaped and cut to 100 bytes. By default no event
        /// of the feature `tracing` holds a key.
        #[must_use]
        pub fn trace_keys(mut self) -> Self {
            self.options.traces_keys = true;
            self
        }

        /// Splits partitions at this many entries, for slotwise's own tests. It is not promised to apps.
        #[doc(hidden)]
        #[must_use]
        pub fn split_partitions_at(mut self, entries: usize) -> Self {
            self.options.partition_limit = Some(entries);
            self
        }

        /// Reads the time from `clock`, such as a `ManualClock` in a test.
        #[must_use]
        pub fn clock(mut self, clock: impl $crate::Clock) -> Self {
            self.options.clock = Some(::std::sync::Arc::new(clock));
            self
        }
    };
}
