use std::{fmt, sync::Arc};

use slotwise_core::raw::{Options, Store, StoreConfig};

use crate::{Bincode, Cache};

/// Configures a [`Cache`]. Every option may be left out.
pub struct CacheBuilder<V, C = Bincode> {
    options: Options<V>,
    codec: C,
}

impl<V: Send + Sync + 'static, C> CacheBuilder<V, C> {
    slotwise_core::builder_options!(V);

    /// Serializes values with `codec`, in dumps and snapshots.
    #[must_use]
    pub fn codec<D>(self, codec: D) -> CacheBuilder<V, D> {
        CacheBuilder { options: self.options, codec }
    }

    /// Fixes the seed of the tables' hash, so that one thread's evictions and scans repeat exactly.
    ///
    /// This is for tests. Whoever knows the seed can choose keys that collide.
    #[must_use]
    pub fn seed(mut self, seed: u64) -> Self {
        self.options.seed = Some(seed);
        self
    }

    /// Builds the cache.
    #[must_use]
    pub fn build(self) -> Cache<V, C> {
        Cache { store: Store::new(StoreConfig::new(self.options)), codec: Arc::new(self.codec) }
    }
}

impl<V> Default for CacheBuilder<V> {
    fn default() -> Self {
        Self { options: Options::default(), codec: Bincode::default() }
    }
}

impl<V, C> fmt::Debug for CacheBuilder<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CacheBuilder").field(&self.options).finish()
    }
}
