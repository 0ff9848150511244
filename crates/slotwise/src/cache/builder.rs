use std::{fmt, path::Path, sync::Arc};

use slotwise_core::raw::{
    Options, Store, StoreConfig,
    folder::{LockedFolder, open_folder},
};

use crate::{Bincode, Cache, Codec, Error, ErrorKind, FolderOptions, Result};

/// Configures a [`Cache`]. Every option may be left out.
pub struct CacheBuilder<V, C = Bincode> {
    options: Options<V>,
    codec: C,
}

impl<V: Send + Sync + 'static, C> CacheBuilder<V, C> {
    slotwise_core::builder_options!(V);

    /// Serializes values with `codec`, in dumps, snapshots and a folder.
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

impl<V: Send + Sync + 'static, C: Codec<V>> CacheBuilder<V, C> {
    /// Builds a cache that logs every change in `folder`, and starts with what that holds.
    ///
    /// A write that has returned survives `kill -9`, and a power cut loses at most a second. The folder
    /// is created if there is none. It is locked until the last handle to the cache is dropped, and
    /// two threads flush and compact it until then.
    ///
    /// ```
    /// # let parent = tempfile::tempdir()?;
    /// # let folder = parent.path().join("logins");
    /// use slotwise::Cache;
    ///
    /// let logins = Cache::<String>::builder().max_entries(100_000).open(&folder)?;
    /// logins.insert("token:1", "Ada".to_owned())?;
    /// drop(logins);
    ///
    /// let logins = Cache::<String>::builder().max_entries(100_000).open(&folder)?;
    /// assert_eq!(logins.get("token:1").as_deref(), Some("Ada"));
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Io`](ErrorKind::Io) if the folder is in use or cannot be written,
    /// [`Corrupt`](ErrorKind::Corrupt) if it is damaged,
    /// [`Unsupported`](ErrorKind::Unsupported) if it is of a newer format,
    /// [`Codec`](ErrorKind::Codec) if it is of another codec, app version or type, and
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) if it holds other files or a cluster.
    pub fn open(self, folder: impl AsRef<Path>) -> Result<Cache<V, C>> {
        self.open_with(folder, FolderOptions::new())
    }

    /// [`open`](Self::open) with another level of durability, or with a way past one of its errors.
    pub fn open_with(
        mut self,
        folder: impl AsRef<Path>,
        options: FolderOptions,
    ) -> Result<Cache<V, C>> {
        let folder = LockedFolder::lock(folder.as_ref(), options)?;
        if folder.read_file(LockedFolder::NODES)?.is_some() {
            let message = "it holds a cluster: open it with Cluster::builder()";
            return Err(folder.explain(Error::new(ErrorKind::InvalidArgument, message)));
        }
        self.options.has_folder = true;
        let cache = self.build();
        let (store, stores) = (&*cache.store, Box::new(Arc::downgrade(&cache.store)));
        store.set_logging(true);
        open_folder(&folder, (store.config(), &cache.codec), |_| Some(store), (stores, false))?;
        Ok(cache)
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
