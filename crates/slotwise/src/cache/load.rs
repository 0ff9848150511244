use std::{sync::Arc, time::Duration};

use slotwise_core::raw::ops::{self, LoadFinisher, Need, blocking, in_task, present};

use super::infallible;
use crate::{Cache, Item, Key, LoadGuard, LoadTask, Refresh};

/// # Loading
///
/// Callers that miss the same key share one load, threads and tasks alike: one runs its loader, and
/// the others wait for the result. If it panics or its future is dropped, one of them loads instead.
///
/// A slow load never overwrites newer data. If its key is written, removed, cleared or invalidated
/// meanwhile, the loaded value is returned but not cached, and the next caller starts a new load
/// beside the old one. A value that gets no room is not cached either.
///
/// A loader holds no lock and may use the cache. If it asks for its own key, directly or through
/// other loaders, it **panics** rather than wait for ever. The blocking forms do block: in a task,
/// use the async ones, which work on any executor.
///
/// A blocking loader that drives an executor may poll a task that wants the same key. That task
/// could be the loader's own or a stranger, so it neither waits nor panics: it loads for itself.
impl<V: Clone + Send + Sync + 'static, C> Cache<V, C> {
    /// A key's value, from `loader` if it has none.
    #[doc(alias("get_with", "or_insert_with"))]
    #[inline]
    pub fn get_or_insert_with(&self, key: impl Key, loader: impl FnOnce() -> V) -> V {
        ops::loaded(self.try_get_or_insert_with(key, || Ok(loader())))
    }

    /// A key's value, from a `loader` that can fail.
    ///
    /// # Errors
    /// The loader's, shared with all who waited for it and not cached. A waiter whose own error
    /// type is another loads for itself.
    #[doc(alias = "try_get_with")]
    #[inline]
    pub fn try_get_or_insert_with<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, Arc<E>> {
        present(infallible(ops::load(&blocking(&self.store), key, Need::Value, || {
            ops::plain(loader())
        })))
    }

    /// [`try_get_or_insert_with`](Self::try_get_or_insert_with), where the loader also says how
    /// long its value lives.
    pub fn try_get_or_insert_with_ttl<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<(V, Duration), E>,
    ) -> Result<V, Arc<E>> {
        present(infallible(ops::load(&blocking(&self.store), key, Need::Value, || {
            ops::with_ttl(loader())
        })))
    }

    /// A key's value, from a `loader` that may find none. Those who waited share that answer, but it
    /// is not cached: to remember absences, use a `Cache<Option<V>>`.
    #[doc(alias = "optionally_get_with")]
    pub fn optionally_get_or_insert_with(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Option<V>,
    ) -> Option<V> {
        ops::loaded(self.try_get_or_insert_item_with(key, || ops::optional(loader())))
    }

    /// The most general load: `loader` may fail, may find nothing, and may give its value a lifetime
    /// and labels.
    pub fn try_get_or_insert_item_with<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<Option<Item<V>>, E>,
    ) -> Result<Option<V>, Arc<E>> {
        infallible(ops::load(&blocking(&self.store), key, Need::Answer, loader))
    }

    /// A key's value, or else the duty to load it.
    ///
    /// ```
    /// let names = slotwise::Cache::new(100);
    /// let name = match names.get_or_guard(7) {
    ///     Ok(name) => name,
    ///     Err(guard) => {
    ///         let name = "Ada";
    ///         guard.insert(name)?;
    ///         name
    ///     }
    /// };
    /// assert_eq!(names.get(7), Some(name));
    /// # Ok::<_, slotwise::Error>(())
    /// ```
    #[doc(alias = "get_value_or_guard")]
    pub fn get_or_guard(&self, key: impl Key) -> Result<V, LoadGuard<V>> {
        let finisher = || LoadFinisher::in_place(self.store.clone());
        infallible(ops::now(ops::get_or_guard(&blocking(&self.store), key, finisher)))
    }

    /// [`get_or_insert_with`](Self::get_or_insert_with) for a task.
    ///
    /// ```
    /// # async fn fetch_name(_: u64) -> String { String::new() }
    /// async fn name(cache: &slotwise::Cache<String>, id: u64) -> String {
    ///     cache.get_or_insert_with_async(("name", id), || fetch_name(id)).await
    /// }
    /// ```
    #[doc(alias = "get_or_insert_async")]
    pub async fn get_or_insert_with_async<F: Future<Output = V>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> V {
        let runner = in_task(&self.store);
        let load = ops::load_async(&runner, key, Need::Value, loader, |it| ops::plain(Ok(it)));
        ops::loaded(present(infallible(load.await)))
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
        let runner = in_task(&self.store);
        present(infallible(ops::load_async(&runner, key, Need::Value, loader, ops::plain).await))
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
        let runner = in_task(&self.store);
        present(infallible(ops::load_async(&runner, key, Need::Value, loader, ops::with_ttl).await))
    }

    /// [`optionally_get_or_insert_with`](Self::optionally_get_or_insert_with) for a task.
    pub async fn optionally_get_or_insert_with_async<F: Future<Output = Option<V>>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Option<V> {
        let runner = in_task(&self.store);
        ops::loaded(infallible(
            ops::load_async(&runner, key, Need::Answer, loader, ops::optional).await,
        ))
    }

    /// [`try_get_or_insert_item_with`](Self::try_get_or_insert_item_with) for a task.
    pub async fn try_get_or_insert_item_with_async<E: Send + Sync + 'static, F>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<V>, Arc<E>>
    where
        F: Future<Output = Result<Option<Item<V>>, E>>,
    {
        infallible(ops::load_async(&in_task(&self.store), key, Need::Answer, loader, |it| it).await)
    }

    /// [`get_or_guard`](Self::get_or_guard) for a task.
    #[doc(alias = "get_value_or_guard_async")]
    pub async fn get_or_guard_async(&self, key: impl Key) -> Result<V, LoadGuard<V>> {
        let finisher = || LoadFinisher::in_place(self.store.clone());
        infallible(ops::get_or_guard(&in_task(&self.store), key, finisher).await)
    }

    /// [`try_get_or_insert_with_async`](Self::try_get_or_insert_with_async), with the loader in a task
    /// of its own. If every caller times out, the load still ends and is cached.
    ///
    /// `spawn` starts a task, as `tokio::spawn` does. What it returns is dropped at once, so on an
    /// executor where that cancels the task, detach it.
    ///
    /// # Panics
    /// If the task ends with no result, because the loader panicked or the executor dropped it.
    pub async fn try_get_or_spawn<E: Send + Sync + 'static, F, H>(
        &self,
        key: impl Key,
        spawn: impl FnOnce(LoadTask) -> H,
        loader: impl FnOnce() -> F,
    ) -> Result<V, Arc<E>>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        let finisher = || LoadFinisher::in_place(self.store.clone());
        infallible(ops::load_spawned(&in_task(&self.store), key, finisher, spawn, loader).await)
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
        infallible(ops::load_many(&blocking(&self.store), keys, loader))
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
        infallible(ops::load_many_async(&in_task(&self.store), keys, loader).await)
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
        infallible(ops::get_or_refresh(&self.store, key))
    }
}
