use std::{sync::Arc, time::Duration};

use slotwise_core::{
    Key, KeyBuf, Refresh, Result, Slot,
    raw::{Lifetime, ops},
};

use crate::Client;

/// What a loader that can fail gave, to its own caller and to all who waited for it.
type Loaded<T, E> = Result<Result<T, Arc<E>>>;

/// # Loading
///
/// One loader runs for a key, however many clients want it. Where the loader can fail, the outer
/// `Result` is the cluster's and the inner one the loader's. A value whose slot moves or fails over
/// while it loads is returned but not cached.
///
/// The async forms wait for other loaders without blocking, but they do block during a failover,
/// and on remote slots, for which there is `AsyncClient`.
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
        ops::load(self, key, || Ok((loader()?, Lifetime::Default)))
    }

    /// [`try_get_or_insert_with`](Self::try_get_or_insert_with), where the loader also says how
    /// long its value lives.
    pub fn try_get_or_insert_with_ttl<E: Send + Sync + 'static>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> Result<(V, Duration), E>,
    ) -> Loaded<V, E> {
        ops::load(self, key, || ops::with_ttl(loader()))
    }

    /// [`get_or_insert_with`](Self::get_or_insert_with) for a task.
    pub async fn get_or_insert_with_async<F: Future<Output = V>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<V> {
        ops::load_async(self, key, loader, |value| Ok((value, Lifetime::Default)))
            .await
            .map(ops::loaded)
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
        ops::load_async(self, key, loader, |value| Ok((value?, Lifetime::Default))).await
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
        ops::load_async(self, key, loader, ops::with_ttl).await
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
        ops::load_many(self, keys, loader)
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
        ops::load_many_async(self, keys, loader).await
    }

    /// A key's value, at once, and for one reader of an old value the duty to reload it.
    #[allow(clippy::type_complexity, reason = "it is the type of Cache's method")]
    pub fn get_or_refresh(&self, key: impl Key) -> Result<Option<(V, Option<Refresh<V>>)>>
    where
        C: Send + Sync + 'static,
    {
        if self.cluster.config.options().refresh_after.is_some() {
            let slots = || Slot::of(KeyBuf::of(&key)).into();
            self.expect_local(slots, "a value has no age to refresh it by: use a loader")?;
        }
        // Only the master that issues a ticket honours it.
        let at_masters =
            self.routes.back_to_masters().map(|routes| Self { routes, ..self.clone() });
        ops::get_or_refresh(at_masters.as_ref().unwrap_or(self), key)
    }
}
