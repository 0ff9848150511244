//! How a store is configured, and the builder methods that say so.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Cause, Clock};

/// The most that a store may hold. The default is no bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bounds {
    /// The most entries.
    pub entries: Option<usize>,
    /// The most bytes.
    pub bytes: Option<usize>,
}

/// A user's function of an entry's key and value.
pub type EntryFn<V, R> = Box<dyn Fn(&[u8], &V) -> R + Send + Sync>;
/// A user's removal listener.
pub type Listener<V> = Box<dyn Fn(&[u8], &V, Cause) + Send + Sync>;

/// Everything that a builder collects. [`builder_options`](crate::builder_options) documents it.
#[allow(missing_docs)]
pub struct Options<V> {
    pub bounds: Bounds,
    pub weigher: Option<EntryFn<V, usize>>,
    pub time_to_live: Option<Duration>,
    pub time_to_idle: Option<Duration>,
    pub expire_after: Option<EntryFn<V, Option<Duration>>>,
    pub refresh_after: Option<Duration>,
    pub listener: Option<Listener<V>>,
    pub clock: Option<Arc<dyn Clock>>,
    /// Fixes the tables' hash, and with it everything that one thread sees.
    pub seed: Option<u64>,
}

impl<V> Default for Options<V> {
    fn default() -> Self {
        Self {
            bounds: Bounds::default(),
            weigher: None,
            time_to_live: None,
            time_to_idle: None,
            expire_after: None,
            refresh_after: None,
            listener: None,
            clock: None,
            seed: None,
        }
    }
}

impl<V> fmt::Debug for Options<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("bounds", &self.bounds)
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
        /// The closure runs once for each write, under the slot's lock.
        #[doc(alias("max_capacity", "weigher", "with_weighter"))]
        #[must_use]
        pub fn max_bytes(
            mut self,
            bytes: usize,
            heap_bytes: impl Fn(&[u8], &$value) -> usize + Send + Sync + 'static,
        ) -> Self {
            self.options.bounds.bytes = Some(bytes);
            self.options.weigher = Some(Box::new(heap_bytes));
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
        /// `None` leaves it to [`time_to_live`](Self::time_to_live).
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

        /// Calls `listener` exactly once for each value that leaves, with the cause.
        ///
        /// It runs on the thread whose call removed the value, before that call returns and with no
        /// lock held, so it may use the cache. What its own calls replace, evict or reclaim is
        /// reported once it has returned. Dropping the cache itself calls it for nothing.
        #[doc(alias("eviction_listener", "on_evict", "Lifecycle"))]
        #[must_use]
        pub fn on_removal(
            mut self,
            listener: impl Fn(&[u8], &$value, $crate::Cause) + Send + Sync + 'static,
        ) -> Self {
            self.options.listener = Some(Box::new(listener));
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
