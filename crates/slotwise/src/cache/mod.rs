//! [`Cache`]: each method finds its slot in one store, and calls the operation in core.

mod builder;
mod counter;
mod dump;
mod entries;
mod expiry;
mod folder;
mod iter;
mod load;
#[cfg(any(feature = "metrics", feature = "metrics-0-24"))]
mod metrics;
mod migration;
#[cfg(feature = "redis")]
mod redis;
mod snapshot;
mod transaction;
mod weak;

use std::{convert::Infallible, fmt, sync::Arc};

pub use builder::CacheBuilder;
pub use iter::Iter;
use slotwise_core::raw::Store;
pub use weak::WeakCache;

use crate::{Bincode, Bounds, Filter, Stats, Subscription};

/// A concurrent cache from [keys](crate::Key) to values of type `V`.
///
/// It is a cheap handle: clones share the same entries. It starts no thread unless asked. `C` is the
/// [codec](crate::Codec), which only the calls that serialize use.
///
/// ```
/// use std::time::Duration;
///
/// let cache = slotwise::Cache::<String>::builder()
///     .max_bytes(64 << 20, |_key, text| text.len())
///     .time_to_live(Duration::from_secs(600))
///     .build();
///
/// cache.insert(("user", 7), "Ada".to_owned())?;
/// assert_eq!(cache.read("user:7", |name| name.len()), Some(3));
/// # Ok::<_, slotwise::Error>(())
/// ```
///
/// # Closures and locks
///
/// No lock guard leaves the cache. The closure of a transaction, `read`, `update`, `compute` or `modify`
/// runs under a lock of its slot alone, and holds up no call on another slot. A weigher, the value's
/// `Clone` and the closure of `retain` may run under a lock that slots share, so keep them short.
///
/// If any of these calls this cache, it **panics**, whichever
/// key it names; only the getters of counts and bounds are safe there. Loaders, the removal
/// listener and the `Drop` of values run with no lock held, and may call the cache.
///
/// A panic in any of them reaches the caller, and leaves the cache whole and usable.
pub struct Cache<V, C = Bincode> {
    store: Arc<Store<V>>,
    codec: Arc<C>,
}

impl<V: Send + Sync + 'static> Cache<V> {
    /// A cache of at most this many entries.
    #[must_use]
    pub fn new(max_entries: usize) -> Self {
        Self::builder().max_entries(max_entries).build()
    }

    /// Starts configuring a cache. With no bound set, it is unbounded.
    #[must_use]
    pub fn builder() -> CacheBuilder<V> {
        CacheBuilder::default()
    }
}

impl<V, C> Cache<V, C> {
    /// How many entries it holds. Expired ones count until they are reclaimed.
    #[doc(alias = "entry_count")]
    pub fn len(&self) -> usize {
        self.store.len()
    }

    /// Whether [`len`](Self::len) is zero.
    pub fn is_empty(&self) -> bool {
        self.store.is_empty()
    }

    /// The bytes that its entries are charged, as [`CacheBuilder::max_bytes`] counts them.
    #[doc(alias("weighted_size", "weight"))]
    pub fn bytes(&self) -> usize {
        self.store.bytes()
    }

    /// The most that it may hold.
    #[doc(alias("capacity", "policy"))]
    pub fn bounds(&self) -> Bounds {
        self.store.bounds()
    }

    /// Sets or lifts the bound on entries, and evicts until it holds.
    #[doc(alias = "set_capacity")]
    pub fn set_max_entries(&self, entries: impl Into<Option<usize>>) {
        let entries = entries.into();
        self.store.set_bounds(|bounds| bounds.entries = entries);
    }

    /// Sets or lifts the bound on bytes, and evicts until it holds.
    ///
    /// What values own on the heap counts only if [`CacheBuilder::max_bytes`] gave a weigher.
    #[doc(alias = "set_capacity")]
    pub fn set_max_bytes(&self, bytes: impl Into<Option<usize>>) {
        let bytes = bytes.into();
        self.store.set_bounds(|bounds| bounds.bytes = bytes);
    }

    /// Its hits, misses, inserts, evictions, expirations and loads so far.
    #[doc(alias("hits", "misses"))]
    pub fn stats(&self) -> Stats {
        [self.store.stats(), self.store.config().load_stats()].into_iter().sum()
    }

    /// Subscribes to the changes of the keys that `filter` names.
    ///
    /// The subscription holds `capacity` events, at least 1 and at most 1,048,576. When it is full
    /// it drops further ones and says how many; a writer never waits for it.
    ///
    /// ```
    /// use slotwise::{Cache, Event, Filter};
    ///
    /// let cache = Cache::new(100);
    /// let mut events = cache.subscribe(Filter::prefix("user:"), 1024);
    /// cache.insert("user:7", 1)?;
    /// assert_eq!(events.try_recv(), Some(Event::Written(b"user:7".to_vec())));
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    pub fn subscribe(&self, filter: Filter, capacity: usize) -> Subscription {
        self.store.config().subscribe(filter, capacity)
    }

    /// The store, for the other slotwise crates and their tests. It is not promised to apps.
    #[doc(hidden)]
    pub fn raw_store(&self) -> &Arc<Store<V>> {
        &self.store
    }
}

/// A plain store always reaches its slots.
#[inline(always)]
fn infallible<T>(result: Result<T, Infallible>) -> T {
    let Ok(value) = result;
    value
}

impl<V, C> Clone for Cache<V, C> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), codec: self.codec.clone() }
    }
}

/// An unbounded cache.
impl<V: Send + Sync + 'static> Default for Cache<V> {
    fn default() -> Self {
        Self::builder().build()
    }
}

// A panic in a user's code leaves the cache whole.
impl<V, C> std::panic::UnwindSafe for Cache<V, C> {}
impl<V, C> std::panic::RefUnwindSafe for Cache<V, C> {}

impl<V, C> fmt::Debug for Cache<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("len", &self.len())
            .field("bytes", &self.bytes())
            .field("bounds", &self.bounds())
            .finish()
    }
}
