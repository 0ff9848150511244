use std::{sync::Arc, time::Duration};

use slotwise_core::raw::{Lifetime, ops};

use super::reached;
use crate::{Cache, Key, Refresh};

/// # Loading
///
/// One loader runs for a key however many callers want it, threads and tasks alike; the others wait
/// and share its result. If it panics or its future is dropped, one of them loads instead.
///
/// A slow load never overwrites newer data. If its key is written, removed, cleared or invalidated
/// meanwhile, the loaded value is returned but not cached. So is one that can never fit.
///
/// A loader holds no lock and may use the cache. If it asks for its own key, directly or through
/// other loaders, it **panics** rather than wait for ever. The blocking forms do block: in a task,
/// use the async ones, which work on any executor.
///
/// A blocking loader that drives an executor may poll a task that wants the same key. That task
/// could be the loader's own or a stranger, so it neither waits nor panics: it loads for itself.
impl<V: Clone + Send + Sync + 'static, C> Cache<V, C> {
    /// A key's value, from `loader` if it has none.
    #[inline]
    pub fn get_or_insert_with(&self, key: impl Key, loader: impl FnOnce() -> V) -> V {
        ops::loaded(self.try_get_or_insert_with(key, || Ok(loader())))
    }

    /// A key's value, from a `loader` that can fail.
    ///
    /// # Errors
    /// The loader's, shared with all who waited for it and not cached. A waiter whose own error
    /// type is another loads for itself.
    #[inline]
    pub fn try_get_or_insert_with<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, Arc<E>> {
        reached(ops::load(&self.store, key, || Ok((loader()?, Lifetime::Default))))
    }

    /// [`try_get_or_insert_with`](Self::try_get_or_insert_with), where the loader also says how
    /// long its value lives.
    pub fn try_get_or_insert_with_ttl<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<(V, Duration), E>,
    ) -> Result<V, Arc<E>> {
        reached(ops::load(&self.store, key, || ops::with_ttl(loader())))
    }

    /// [`get_or_insert_with`](Self::get_or_insert_with) for a task.
    ///
    /// ```
    /// # async fn fetch_name(_: u64) -> String { String::new() }
    /// async fn name(cache: &slotwise::Cache<String>, id: u64) -> String {
    ///     cache.get_or_insert_with_async(("name", id), || fetch_name(id)).await
    /// }
    /// ```
    pub async fn get_or_insert_with_async<F: Future<Output = V>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> V {
        ops::loaded(reached(
            ops::load_async(&self.store, key, loader, |value| Ok((value, Lifetime::Default))).await,
        ))
    }

    /// [`try_get_or_insert_with`](Self::try_get_or_insert_with) for a task.
    pub async fn try_get_or_insert_with_async<
        E: Send + Sync + 'static,
        F: Future<Output = Result<V, E>>,
    >(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<V, Arc<E>> {
        reached(
            ops::load_async(&self.store, key, loader, |value| Ok((value?, Lifetime::Default)))
                .await,
        )
    }

    /// [`try_get_or_insert_with_ttl`](Self::try_get_or_insert_with_ttl) for a task.
    pub async fn try_get_or_insert_with_ttl_async<
        E: Send + Sync + 'static,
        F: Future<Output = Result<(V, Duration), E>>,
    >(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<V, Arc<E>> {
        reached(ops::load_async(&self.store, key, loader, ops::with_ttl).await)
    }

    /// The values of keys, in their order, with all the missing ones from one call of `loader`.
    ///
    /// It gets the keys that nobody else is loading, each once, and returns those that it finds
    /// with their values. It runs again only for keys whose other loader gave up.
    ///
    /// ```
    /// let cache = slotwise::Cache::new(100);
    /// cache.insert(1, 10)?;
    /// let values = cache.try_get_many_or_insert_with(&[1, 2, 3], |missing| {
    ///     assert_eq!(missing, [&2, &3]);
    ///     Ok::<_, std::io::Error>([(2, 20)])
    /// });
    /// assert_eq!(values.unwrap(), [Some(10), Some(20), None]);
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    pub fn try_get_many_or_insert_with<'k, K: Key, E: Send + Sync + 'static, Found, FoundKey: Key>(
        &self,
        keys: &'k [K],
        loader: impl FnMut(Vec<&'k K>) -> Result<Found, E>,
    ) -> Result<Vec<Option<V>>, Arc<E>>
    where
        Found: IntoIterator<Item = (FoundKey, V)>,
    {
        reached(ops::load_many(&self.store, keys, loader))
    }

    /// [`try_get_many_or_insert_with`](Self::try_get_many_or_insert_with) for a task.
    pub async fn try_get_many_or_insert_with_async<
        'k,
        K: Key,
        E: Send + Sync + 'static,
        F,
        Found,
        FoundKey: Key,
    >(
        &self,
        keys: &'k [K],
        loader: impl FnMut(Vec<&'k K>) -> F,
    ) -> Result<Vec<Option<V>>, Arc<E>>
    where
        F: Future<Output = Result<Found, E>>,
        Found: IntoIterator<Item = (FoundKey, V)>,
    {
        reached(ops::load_many_async(&self.store, keys, loader).await)
    }

    /// A key's value, at once. Past [`refresh_after`](crate::CacheBuilder::refresh_after), one
    /// reader at a time also gets a [`Refresh`], to reload the value wherever it likes.
    ///
    /// ```
    /// # use std::{thread, time::Duration};
    /// # fn fetch_rate() -> u64 { 109 }
    /// let rates = slotwise::Cache::builder().refresh_after(Duration::from_secs(50)).build();
    /// rates.insert("eur", 108)?;
    ///
    /// if let Some((rate, refresh)) = rates.get_or_refresh("eur") {
    ///     if let Some(refresh) = refresh {
    ///         thread::spawn(|| refresh.complete(fetch_rate()));
    ///     }
    ///     assert_eq!(rate, 108);
    /// }
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    pub fn get_or_refresh(&self, key: impl Key) -> Option<(V, Option<Refresh<V>>)> {
        reached(ops::get_or_refresh(&self.store, key))
    }
}
