use std::{sync::Arc, time::Duration};

use slotwise_core::{
    Item, Key, LoadGuard, LoadTask, Refresh, Result,
    raw::ops::{self, Need, present},
};

use crate::Client;

/// What a loader that can fail gave, to its own caller and to all who waited for it.
type Loaded<T, E> = Result<Result<T, Arc<E>>>;

/// # Loading
///
/// Clients that miss the same key share one load. Where the loader can fail, the outer
/// `Result` is the cluster's and the inner one the loader's. A value whose slot moves or fails over
/// while it loads is returned but not cached.
///
/// With leases, all the processes that use a server share one load. The async forms wait for other
/// loaders and for servers without blocking. They block while a local slot moves or fails over,
/// which `AsyncClient` does not.
impl<V: Clone + Send + Sync + 'static, C> Client<V, C> {
    /// A key's value, from `loader` if it has none.
    #[inline]
    pub fn get_or_insert_with(&self, key: impl Key, loader: impl FnOnce() -> V) -> Result<V> {
        self.try_get_or_insert_with(key, || Ok(loader())).map(ops::loaded)
    }

    /// A key's value, from a `loader` that can fail.
    #[inline]
    pub fn try_get_or_insert_with<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<V, E>,
    ) -> Loaded<V, E> {
        ops::load(&self.blocking(), key, Need::Value, || ops::plain(loader())).map(present)
    }

    /// [`try_get_or_insert_with`](Self::try_get_or_insert_with), where the loader also says how
    /// long its value lives.
    pub fn try_get_or_insert_with_ttl<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<(V, Duration), E>,
    ) -> Loaded<V, E> {
        ops::load(&self.blocking(), key, Need::Value, || ops::with_ttl(loader())).map(present)
    }

    /// A key's value, from a `loader` that may find none. That answer is not cached.
    pub fn optionally_get_or_insert_with(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Option<V>,
    ) -> Result<Option<V>> {
        self.try_get_or_insert_item_with(key, || ops::optional(loader())).map(ops::loaded)
    }

    /// The most general load: `loader` may fail, may find nothing, and may give its value a lifetime
    /// and labels. On a remote slot, labels are refused.
    pub fn try_get_or_insert_item_with<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<Option<Item<V>>, E>,
    ) -> Loaded<Option<V>, E> {
        ops::load(&self.blocking(), key, Need::Answer, loader)
    }

    /// A key's value, or else the duty to load it.
    pub fn get_or_guard(&self, key: impl Key) -> Result<Result<V, LoadGuard<V>>>
    where
        C: Send + Sync + 'static,
    {
        ops::now(ops::get_or_guard(&self.blocking(), key, || self.finisher()))
    }

    /// [`get_or_insert_with`](Self::get_or_insert_with) for a task.
    pub async fn get_or_insert_with_async<F: Future<Output = V>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<V> {
        let runner = self.in_task();
        let load = ops::load_async(&runner, key, Need::Value, loader, |it| ops::plain(Ok(it)));
        load.await.map(present).map(ops::loaded)
    }

    /// [`try_get_or_insert_with`](Self::try_get_or_insert_with) for a task.
    pub async fn try_get_or_insert_with_async<E: Send + Sync + 'static, F>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Loaded<V, E>
    where
        F: Future<Output = Result<V, E>>,
    {
        ops::load_async(&self.in_task(), key, Need::Value, loader, ops::plain).await.map(present)
    }

    /// [`try_get_or_insert_with_ttl`](Self::try_get_or_insert_with_ttl) for a task.
    pub async fn try_get_or_insert_with_ttl_async<E: Send + Sync + 'static, F>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Loaded<V, E>
    where
        F: Future<Output = Result<(V, Duration), E>>,
    {
        ops::load_async(&self.in_task(), key, Need::Value, loader, ops::with_ttl).await.map(present)
    }

    /// [`optionally_get_or_insert_with`](Self::optionally_get_or_insert_with) for a task.
    pub async fn optionally_get_or_insert_with_async<F: Future<Output = Option<V>>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<V>> {
        let runner = self.in_task();
        ops::load_async(&runner, key, Need::Answer, loader, ops::optional).await.map(ops::loaded)
    }

    /// [`try_get_or_insert_item_with`](Self::try_get_or_insert_item_with) for a task.
    pub async fn try_get_or_insert_item_with_async<E: Send + Sync + 'static, F>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Loaded<Option<V>, E>
    where
        F: Future<Output = Result<Option<Item<V>>, E>>,
    {
        ops::load_async(&self.in_task(), key, Need::Answer, loader, |loaded| loaded).await
    }

    /// [`get_or_guard`](Self::get_or_guard) for a task.
    pub async fn get_or_guard_async(&self, key: impl Key) -> Result<Result<V, LoadGuard<V>>>
    where
        C: Send + Sync + 'static,
    {
        ops::get_or_guard(&self.in_task(), key, || self.finisher()).await
    }

    /// [`try_get_or_insert_with_async`](Self::try_get_or_insert_with_async), with the loader in a task
    /// that `spawn` starts, which goes on if every caller times out. See `Cache::try_get_or_spawn`.
    pub async fn try_get_or_spawn<E: Send + Sync + 'static, F, H>(
        &self,
        key: impl Key,
        spawn: impl FnOnce(LoadTask) -> H,
        loader: impl FnOnce() -> F,
    ) -> Loaded<V, E>
    where
        C: Send + Sync + 'static,
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        ops::load_spawned(&self.in_task(), key, || self.finisher(), spawn, loader).await
    }

    /// The values of keys, in their order, with the missing ones of all shards from one call of
    /// `loader`.
    pub fn try_get_many_or_insert_with<'k, K: Key, E: Send + Sync + 'static, Found, FoundKey: Key>(
        &self,
        keys: &'k [K],
        loader: impl FnMut(Vec<&'k K>) -> Result<Found, E>,
    ) -> Loaded<Vec<Option<V>>, E>
    where
        Found: IntoIterator<Item = (FoundKey, V)>,
    {
        ops::load_many(&self.blocking(), keys, loader)
    }

    /// [`try_get_many_or_insert_with`](Self::try_get_many_or_insert_with) for a task.
    pub async fn try_get_many_or_insert_with_async<'k, K: Key, E, F, Found, FoundKey: Key>(
        &self,
        keys: &'k [K],
        loader: impl FnMut(Vec<&'k K>) -> F,
    ) -> Loaded<Vec<Option<V>>, E>
    where
        E: Send + Sync + 'static,
        F: Future<Output = Result<Found, E>>,
        Found: IntoIterator<Item = (FoundKey, V)>,
    {
        ops::load_many_async(&self.in_task(), keys, loader).await
    }

    /// A key's value, at once, and for one reader of an old value the duty to reload it.
    #[allow(clippy::type_complexity, reason = "it is the type of Cache's method")]
    pub fn get_or_refresh(&self, key: impl Key) -> Result<Option<(V, Option<Refresh<V>>)>>
    where
        C: Send + Sync + 'static,
    {
        if let Some(found) = self.get_or_refresh_remote(&key)? {
            return Ok(found);
        }
        // Only the master that issues a ticket honours it.
        let at_masters =
            self.routes.back_to_masters().map(|routes| Self { routes, ..self.clone() });
        ops::get_or_refresh(at_masters.as_ref().unwrap_or(self), key)
    }
}
