use std::{mem, sync::Arc, time::Duration};

use slotwise_core::{
    Error, Item, Key, KeyBuf, LoadGuard, LoadTask, Refresh, Result, Slot,
    raw::ops::{self, Landing, Load, LoadFinisher, Need, Runner, present},
};

use super::AsyncClient;
use crate::{
    Client,
    remote::{Cloned, Lookup, Shared},
};

/// # Loading
///
/// Tasks and threads share a load, and with leases so do processes. The outer `Result` is the cluster's, and the
/// inner one the loader's.
impl<V: Clone + Send + Sync + 'static, C: Send + Sync + 'static> AsyncClient<V, C> {
    /// [`Client::get_or_insert_with`].
    pub async fn get_or_insert_with<F: Future<Output = V>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<V> {
        let load = ops::load_async(self, key, Need::Value, loader, |it| ops::plain(Ok(it)));
        load.await.map(present).map(ops::loaded)
    }

    /// [`Client::try_get_or_insert_with`].
    pub async fn try_get_or_insert_with<
        E: Send + Sync + 'static,
        F: Future<Output = Result<V, E>>,
    >(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<Result<V, Arc<E>>> {
        ops::load_async(self, key, Need::Value, loader, ops::plain).await.map(present)
    }

    /// [`Client::try_get_or_insert_with_ttl`].
    pub async fn try_get_or_insert_with_ttl<E: Send + Sync + 'static, F>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<Result<V, Arc<E>>>
    where
        F: Future<Output = Result<(V, Duration), E>>,
    {
        ops::load_async(self, key, Need::Value, loader, ops::with_ttl).await.map(present)
    }

    /// [`Client::optionally_get_or_insert_with`].
    pub async fn optionally_get_or_insert_with<F: Future<Output = Option<V>>>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<Option<V>> {
        ops::load_async(self, key, Need::Answer, loader, ops::optional).await.map(ops::loaded)
    }

    /// [`Client::try_get_or_insert_item_with`].
    pub async fn try_get_or_insert_item_with<E: Send + Sync + 'static, F>(
        &self,
        key: impl Key,
        loader: impl FnOnce() -> F,
    ) -> Result<Result<Option<V>, Arc<E>>>
    where
        F: Future<Output = Result<Option<Item<V>>, E>>,
    {
        ops::load_async(self, key, Need::Answer, loader, |loaded| loaded).await
    }

    /// [`Client::get_or_guard`]. End the load with [`LoadGuard::insert_item_async`].
    pub async fn get_or_guard(&self, key: impl Key) -> Result<Result<V, LoadGuard<V>>> {
        ops::get_or_guard(self, key, || self.finisher()).await
    }

    /// [`Client::try_get_or_spawn`].
    pub async fn try_get_or_spawn<E: Send + Sync + 'static, F, H>(
        &self,
        key: impl Key,
        spawn: impl FnOnce(LoadTask) -> H,
        loader: impl FnOnce() -> F,
    ) -> Result<Result<V, Arc<E>>>
    where
        F: Future<Output = Result<V, E>> + Send + 'static,
    {
        ops::load_spawned(self, key, || self.finisher(), spawn, loader).await
    }

    /// [`Client::get_or_refresh`].
    pub async fn get_or_refresh(&self, key: impl Key) -> Result<Option<(V, Option<Refresh<V>>)>> {
        let key = KeyBuf::of(key);
        let found = match self.0.near_copy::<Shared>(&key, Lookup::Get) {
            None => Box::pin(self.ask_server::<Shared>(&key, Lookup::Get)).await?,
            found => found,
        };
        let Some(found) = found else {
            return self.on_slots([Slot::of(&key)], |client| client.get_or_refresh(key)).await;
        };
        let Some(aged) = found else { return Ok(None) };
        let mut duty = None;
        if aged.is_due(|| self.0.cluster.config.now())
            && let Some(remote_call) = self.begin_call(Slot::of(&key)).await?
        {
            duty = Box::pin(remote_call.claim_refresh(&key, &aged)).await;
        }
        Ok(Some((aged.value.clone(), duty)))
    }

    /// [`Client::try_get_many_or_insert_with`].
    pub async fn try_get_many_or_insert_with<'k, K: Key, E, F, Found, FoundKey: Key>(
        &self,
        keys: &'k [K],
        loader: impl FnMut(Vec<&'k K>) -> F,
    ) -> Result<Result<Vec<Option<V>>, Arc<E>>>
    where
        E: Send + Sync + 'static,
        F: Future<Output = Result<Found, E>>,
        Found: IntoIterator<Item = (FoundKey, V)>,
    {
        ops::load_many_async(self, keys, loader).await
    }

    fn finisher(&self) -> LoadFinisher<V> {
        let client = self.clone();
        LoadFinisher::new(move |mut load, blocks| -> Landing {
            if blocks {
                return client.0.land_blocking(load);
            }
            let client = client.clone();
            Box::pin(async move { client.land(&mut load).await.and(load.stored) })
        })
    }

    /// Runs a step on the load's local keys.
    async fn step(
        &self,
        load: &mut Load<V>,
        step: fn(&mut Load<V>, &Client<V, C>) -> Result<()>,
    ) -> Result<()> {
        let local = load.keys.iter().filter(|key| key.remote.is_none());
        let (slots, mut moved) =
            (Vec::from_iter(local.map(|it| Slot::of(&it.key))), mem::take(load));
        let outcome;
        (outcome, *load) = self.on_slots(slots, move |it| (step(&mut moved, it), moved)).await;
        outcome
    }
}

#[doc(hidden)]
impl<V: Clone + Send + Sync + 'static, C: Send + Sync + 'static> Runner<V> for AsyncClient<V, C> {
    type Error = Error;

    const BLOCKS: bool = false;

    #[inline]
    fn get_at_once(&self, key: &impl Key) -> Result<Option<Option<V>>> {
        match self.0.near_copy::<Cloned>(key, Lookup::Load) {
            None => {
                self.hold_here([Slot::of(key)]).map(|_held| ops::get(&*self.0, key)).transpose()
            }
            found => Ok(found),
        }
    }

    fn claim(&self, load: &mut Load<V>) -> impl Future<Output = Result<()>> + Send {
        Box::pin(async {
            let remotes = &self.0.cluster.remotes;
            let has_remote = remotes.mark(load);
            self.step(load, Load::claim).await?;
            if has_remote { remotes.claim(load, self.0.max_wait).await } else { Ok(()) }
        })
    }

    fn land(&self, load: &mut Load<V>) -> impl Future<Output = Result<()>> + Send {
        Box::pin(async {
            self.step(load, Load::land).await?;
            self.0.cluster.remotes.land(load, self.0.max_wait).await
        })
    }
}
