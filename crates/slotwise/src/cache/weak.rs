use std::{
    fmt,
    sync::{Arc, Weak},
};

use slotwise_core::raw::Store;

use crate::{Bincode, Cache};

/// A handle that does not keep its [`Cache`] alive, for a listener or a task that the cache owns.
///
/// ```
/// use std::sync::{Arc, OnceLock};
/// use slotwise::{Cache, WeakCache};
///
/// // When a user leaves the cache, so do that user's other keys.
/// let this = Arc::new(OnceLock::<WeakCache<u64>>::new());
/// let for_listener = Arc::clone(&this);
/// let cache = Cache::builder()
///     .on_removal(move |key, _, _| {
///         if let Some(cache) = for_listener.get().and_then(WeakCache::upgrade) {
///             cache.invalidate_tag(key);
///         }
///     })
///     .build();
/// this.get_or_init(|| cache.downgrade());
///
/// cache.insert_many([("ada", 1), ("{ada}:visits", 2)])?;
/// cache.remove("ada");
/// assert!(cache.is_empty());
/// # Ok::<_, slotwise::Error>(())
/// ```
pub struct WeakCache<V, C = Bincode> {
    store: Weak<Store<V>>,
    codec: Arc<C>,
}

impl<V, C> Cache<V, C> {
    /// A handle that does not keep this cache alive.
    pub fn downgrade(&self) -> WeakCache<V, C> {
        WeakCache { store: Arc::downgrade(&self.store), codec: self.codec.clone() }
    }
}

impl<V, C> WeakCache<V, C> {
    /// The cache, unless it has been dropped.
    pub fn upgrade(&self) -> Option<Cache<V, C>> {
        Some(Cache { store: self.store.upgrade()?, codec: self.codec.clone() })
    }
}

impl<V, C> Clone for WeakCache<V, C> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), codec: self.codec.clone() }
    }
}

impl<V, C> fmt::Debug for WeakCache<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakCache").finish_non_exhaustive()
    }
}
