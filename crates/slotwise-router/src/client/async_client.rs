//! [`AsyncClient`]: a [`Client`] whose calls wait for servers on threads of their own.

use std::{
    fmt, mem,
    sync::Arc,
    time::{Duration, SystemTime},
};

use slotwise_core::{
    Bincode, Error, EventStream, Filter, Item, Key, KeyBuf, LoadGuard, LoadTask, Refresh, Result,
    Slot, Stats, Subscription, Ttl, Update, Upkeep,
    raw::{
        HashedTag,
        ops::{self, Load, LoadFinisher, Need, Runner, Step, present},
    },
};
use slotwise_txn::{Transaction, Watch};

use crate::{Client, WeakClient};

/// A [`Client`] for tasks, on any executor. No call blocks its task on the network.
///
/// A call on local slots runs at once, in the task. One on slots that are remote, half moved or
/// failing over runs on a shared pool of threads, which is why closures must be `Send + 'static`.
/// A local call blocks only if such a change begins under it. Loaders always run in the task.
///
/// Dropping the future of a remote write does not take the write back. Calls that are not here
/// can go through [`run`](Self::run).
pub struct AsyncClient<V, C = Bincode>(Arc<Client<V, C>>);

impl<V: Send + Sync + 'static, C: Send + Sync + 'static> Client<V, C> {
    /// This client for async code, with the same slot map and settings.
    ///
    /// It needs the feature `remote` of `slotwise`.
    pub fn into_async(self) -> AsyncClient<V, C> {
        AsyncClient(Arc::new(self))
    }
}

impl<V: Send + Sync + 'static, C: Send + Sync + 'static> AsyncClient<V, C> {
    /// Runs any calls of the blocking client on the pool.
    pub async fn run<R: Send + 'static>(
        &self,
        calls: impl FnOnce(&Client<V, C>) -> R + Send + 'static,
    ) -> R {
        let client = Arc::clone(&self.0);
        blocking::unblock(move || calls(&client)).await
    }

    /// Runs a call that touches only `slots`: here if it need not wait, and otherwise on the pool.
    async fn on_slots<R: Send + 'static>(
        &self,
        slots: impl IntoIterator<Item = Slot>,
        call: impl FnOnce(&Client<V, C>) -> R + Send + 'static,
    ) -> R {
        {
            let mut slots = slots.into_iter();
            // No slot can start to leave while this is held.
            let remote_slots = self.0.cluster.remotes.remote_slots.try_read();
            if let Some(remote_slots) = &remote_slots
                && slots.all(|slot| !remote_slots.contains(slot) && self.0.is_served_plainly(slot))
            {
                return call(&self.0);
            }
        }
        self.run(call).await
    }

    fn on_key<R: Send + 'static>(
        &self,
        key: impl Key,
        call: impl FnOnce(&Client<V, C>, KeyBuf) -> R + Send + 'static,
    ) -> impl Future<Output = R> {
        let key = KeyBuf::of(key);
        self.on_slots([Slot::of(&key)], |client| call(client, key))
    }

    fn on_keys<R: Send + 'static>(
        &self,
        keys: Arc<[KeyBuf]>,
        call: impl FnOnce(&Client<V, C>, &[KeyBuf]) -> R + Send + 'static,
    ) -> impl Future<Output = R> {
        let slots: Vec<_> = keys.iter().map(Slot::of).collect();
        self.on_slots(slots, move |client| call(client, &keys))
    }

    fn on_tag<R: Send + 'static>(
        &self,
        tag: impl Key,
        call: impl FnOnce(&Client<V, C>, KeyBuf) -> R + Send + 'static,
    ) -> impl Future<Output = R> {
        let tag = KeyBuf::of(tag);
        self.on_slots([HashedTag::new(&tag).slot()], |client| call(client, tag))
    }

    /// [`Client::get`].
    pub async fn get(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        self.on_key(key, |client, key| client.get(key)).await
    }

    /// [`Client::peek`].
    pub async fn peek(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        self.on_key(key, |client, key| client.peek(key)).await
    }

    /// [`Client::read`].
    pub async fn read<R: Send + 'static>(
        &self,
        key: impl Key,
        f: impl FnOnce(&V) -> R + Send + 'static,
    ) -> Result<Option<R>> {
        self.on_key(key, |client, key| client.read(key, f)).await
    }

    /// [`Client::contains_key`].
    pub async fn contains_key(&self, key: impl Key) -> Result<bool> {
        self.on_key(key, |client, key| client.contains_key(key)).await
    }

    /// [`Client::get_many`].
    pub async fn get_many(&self, keys: &[impl Key]) -> Result<Vec<Option<V>>>
    where
        V: Clone,
    {
        self.on_keys(owned(keys), |client, keys| client.get_many(keys)).await
    }

    /// [`Client::insert`].
    pub async fn insert(&self, key: impl Key, value: V) -> Result<()> {
        self.on_key(key, |client, key| client.insert(key, value)).await
    }

    /// [`Client::insert_with_ttl`].
    pub async fn insert_with_ttl(&self, key: impl Key, value: V, ttl: Duration) -> Result<()> {
        self.on_key(key, move |client, key| client.insert_with_ttl(key, value, ttl)).await
    }

    /// [`Client::insert_item`].
    pub async fn insert_item(&self, key: impl Key, item: Item<V>) -> Result<()> {
        self.on_key(key, |client, key| client.insert_item(key, item)).await
    }

    /// [`Client::insert_if_absent`].
    pub async fn insert_if_absent(&self, key: impl Key, value: V) -> Result<bool> {
        self.on_key(key, |client, key| client.insert_if_absent(key, value)).await
    }

    /// [`Client::insert_many`].
    pub async fn insert_many<K: Key>(
        &self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        let (keys, values): (Vec<_>, Vec<_>) =
            entries.into_iter().map(|(key, value)| (KeyBuf::of(key), value)).unzip();
        self.on_keys(keys.into(), |client, keys| client.insert_many(keys.iter().zip(values))).await
    }

    /// [`Client::update`].
    pub async fn update(
        &self,
        key: impl Key,
        decide: impl FnMut(Option<&V>) -> Update<V> + Send + 'static,
    ) -> Result<()> {
        self.on_key(key, |client, key| client.update(key, decide)).await
    }

    /// [`Client::compute`].
    pub async fn compute<R: Send + 'static>(
        &self,
        key: impl Key,
        decide: impl FnMut(Option<&V>) -> (Update<V>, R) + Send + 'static,
    ) -> Result<R> {
        self.on_key(key, |client, key| client.compute(key, decide)).await
    }

    /// [`Client::modify`].
    pub async fn modify<R: Send + 'static>(
        &self,
        key: impl Key,
        change: impl FnMut(&mut V) -> R + Send + 'static,
    ) -> Result<Option<R>> {
        self.on_key(key, |client, key| client.modify(key, change)).await
    }

    /// [`Client::remove`].
    pub async fn remove(&self, key: impl Key) -> Result<Option<V>> {
        self.on_key(key, |client, key| client.remove(key)).await
    }

    /// [`Client::ttl`].
    pub async fn ttl(&self, key: impl Key) -> Result<Option<Ttl>> {
        self.on_key(key, |client, key| client.ttl(key)).await
    }

    /// [`Client::expire`].
    pub async fn expire(&self, key: impl Key, ttl: Duration) -> Result<bool> {
        self.on_key(key, move |client, key| client.expire(key, ttl)).await
    }

    /// [`Client::expire_at`].
    pub async fn expire_at(&self, key: impl Key, deadline: SystemTime) -> Result<bool> {
        self.on_key(key, move |client, key| client.expire_at(key, deadline)).await
    }

    /// [`Client::persist`].
    pub async fn persist(&self, key: impl Key) -> Result<bool> {
        self.on_key(key, |client, key| client.persist(key)).await
    }

    /// [`Client::transaction`].
    pub async fn transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        keys: &[impl Key],
        f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        self.on_keys(owned(keys), |client, keys| client.transaction(keys, f)).await
    }

    /// [`Client::read_transaction`].
    pub async fn read_transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        keys: &[impl Key],
        f: impl FnMut(&Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        self.on_keys(owned(keys), |client, keys| client.read_transaction(keys, f)).await
    }

    /// [`Client::tag_transaction`].
    pub async fn tag_transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        tag: impl Key,
        f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        self.on_tag(tag, |client, tag| client.tag_transaction(tag, f)).await
    }

    /// [`Client::read_tag_transaction`].
    pub async fn read_tag_transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        tag: impl Key,
        f: impl FnMut(&Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        self.on_tag(tag, |client, tag| client.read_tag_transaction(tag, f)).await
    }

    /// [`Client::watch`].
    pub async fn watch(&self, keys: &[impl Key]) -> Result<Watch> {
        self.on_keys(owned(keys), |client, keys| client.watch(keys)).await
    }

    /// [`Client::commit`].
    pub async fn commit<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        watch: Watch,
        f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        self.on_slots(watch.slot(), |client| client.commit(watch, f)).await
    }

    /// [`Client::keys_of_tag`].
    pub async fn keys_of_tag(&self, tag: impl Key) -> Result<Vec<Vec<u8>>> {
        self.on_tag(tag, |client, tag| client.keys_of_tag(tag)).await
    }

    /// [`Client::invalidate_tag`].
    pub async fn invalidate_tag(&self, tag: impl Key) -> Result<usize> {
        self.on_tag(tag, |client, tag| client.invalidate_tag(tag)).await
    }

    /// [`Client::invalidate_prefix`]. It always runs on the pool.
    pub async fn invalidate_prefix(&self, prefix: impl Key) -> Result<usize> {
        let prefix = KeyBuf::of(prefix);
        self.run(|client| client.invalidate_prefix(prefix)).await
    }

    /// [`Client::invalidate_label`]. It always runs on the pool.
    pub async fn invalidate_label(&self, label: impl Key) -> Result<usize> {
        let label = KeyBuf::of(label);
        self.run(|client| client.invalidate_label(label)).await
    }

    /// [`Client::subscribe`].
    pub fn subscribe(&self, filter: Filter, capacity: usize) -> Result<EventStream> {
        self.0.subscribe(filter, capacity).map(Subscription::into_stream)
    }

    /// [`Client::stats`].
    pub fn stats(&self) -> Result<Stats> {
        self.0.stats()
    }

    /// [`Client::start_upkeep`].
    pub fn start_upkeep(&self) -> Result<Upkeep> {
        self.0.start_upkeep()
    }

    /// [`Client::upkeep`].
    pub fn upkeep<S: Future, F: FnMut(Duration) -> S>(
        &self,
        sleep: F,
    ) -> impl Future<Output = ()> + use<V, C, S, F> {
        self.0.upkeep(sleep)
    }

    /// [`Client::downgrade`].
    pub fn downgrade(&self) -> WeakAsyncClient<V, C> {
        WeakAsyncClient(self.0.downgrade())
    }
}

/// # Loading
///
/// Tasks and threads of one process share a load. The outer `Result` is the cluster's, and the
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
        self.on_key(key, |client, key| client.get_or_refresh(key)).await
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
        LoadFinisher::new(Client::clone(&self.0)).through(self.clone())
    }
}

#[doc(hidden)]
impl<V: Send + Sync + 'static, C: Send + Sync + 'static> Runner<V> for AsyncClient<V, C> {
    type Space = Client<V, C>;

    const BLOCKS: bool = false;

    fn space(&self) -> Option<&Client<V, C>> {
        None
    }

    async fn step(&self, load: &mut Load<V>, step: Step<V, Client<V, C>>) -> Result<()> {
        let (slots, mut moved) = (load.slots(), mem::take(load));
        let outcome;
        (outcome, *load) = self.on_slots(slots, move |it| (step(&mut moved, it), moved)).await;
        outcome
    }
}

/// An [`AsyncClient`] that does not keep its cluster alive.
pub struct WeakAsyncClient<V, C = Bincode>(WeakClient<V, C>);

impl<V, C> WeakAsyncClient<V, C> {
    /// A client like the one that it came from, unless the cluster has been dropped.
    pub fn upgrade(&self) -> Option<AsyncClient<V, C>> {
        self.0.upgrade().map(|client| AsyncClient(Arc::new(client)))
    }
}

impl<V, C> Clone for WeakAsyncClient<V, C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V, C> fmt::Debug for WeakAsyncClient<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeakAsyncClient").finish_non_exhaustive()
    }
}

fn owned(keys: &[impl Key]) -> Arc<[KeyBuf]> {
    keys.iter().map(KeyBuf::of).collect()
}

impl<V, C> Clone for AsyncClient<V, C> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<V, C> fmt::Debug for AsyncClient<V, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncClient").field(&self.0).finish()
    }
}
