use std::time::{Duration, SystemTime};

use slotwise_core::{
    Item, Key, KeyBuf, Result, Slot, Text, Ttl, Update,
    raw::{Lifetime, Timestamp, ops},
};

use super::AsyncClient;
use crate::{
    Client,
    client::entries::was_added,
    remote::{Access, Cloned, Lookup, ReturnAs, Shared},
};

/// For an operation that is never run again, since it looks at nothing that could change under it.
pub(super) fn once<T>(value: T) -> impl FnMut() -> T {
    let mut value = Some(value);
    move || value.take().expect("a write that watches nothing runs once")
}

/// # Reading and writing
impl<V: Send + Sync + 'static, C: Send + Sync + 'static> AsyncClient<V, C> {
    /// [`Client::get`].
    pub async fn get(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        if let Some(found) = self.0.near_copy::<Cloned>(&key, Lookup::Get) {
            return Ok(found);
        }
        self.look_up::<Cloned, _>(KeyBuf::of(key), Lookup::Get, |found, client, key| {
            found.map_or_else(|| client.get(key), Ok)
        })
        .await
    }

    /// [`Client::peek`].
    pub async fn peek(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        if let Some(found) = self.0.near_copy::<Cloned>(&key, Lookup::Peek) {
            return Ok(found);
        }
        self.look_up::<Cloned, _>(KeyBuf::of(key), Lookup::Peek, |found, client, key| {
            found.map_or_else(|| client.peek(key), Ok)
        })
        .await
    }

    /// [`Client::read`].
    pub async fn read<R: Send + 'static>(
        &self,
        key: impl Key,
        f: impl FnOnce(&V) -> R + Send + 'static,
    ) -> Result<Option<R>> {
        if let Some(found) = self.0.near_copy::<Shared>(&key, Lookup::Get) {
            return Ok(self.0.read_remote(found, f));
        }
        self.look_up::<Shared, _>(KeyBuf::of(key), Lookup::Get, |found, client, key| match found {
            Some(found) => Ok(client.read_remote(found, f)),
            None => client.read(key, f),
        })
        .await
    }

    /// [`Client::contains_key`].
    pub async fn contains_key(&self, key: impl Key) -> Result<bool> {
        if let Some(found) = self.0.near_copy::<Shared>(&key, Lookup::Peek) {
            return Ok(found.is_some());
        }
        self.look_up::<Shared, _>(KeyBuf::of(key), Lookup::Peek, |found, client, key| {
            found.map_or_else(|| client.contains_key(key), |it| Ok(it.is_some()))
        })
        .await
    }

    /// Gives `finish` what a key's server holds, or `None` if its slot is local.
    async fn look_up<F: ReturnAs<V>, R: Send + 'static>(
        &self,
        key: KeyBuf,
        lookup: Lookup,
        finish: impl FnOnce(Option<Option<F::Out>>, &Client<V, C>, &KeyBuf) -> Result<R>
        + Send
        + 'static,
    ) -> Result<R> {
        let slot = Slot::of(&key);
        if let Some(_held) = self.hold_here([slot]) {
            return finish(None, &self.0, &key);
        }
        // Boxed, to keep the futures of hits small.
        Box::pin(async move {
            match self.ask_server::<F>(&key, lookup).await? {
                None => {}
                found => return finish(found, &self.0, &key),
            }
            self.on_slots([slot], move |client| finish(None, client, &key)).await
        })
        .await
    }

    /// [`Client::get_many`].
    pub async fn get_many(&self, keys: &[impl Key]) -> Result<Vec<Option<V>>>
    where
        V: Clone,
    {
        let keys = Vec::from_iter(keys.iter().map(KeyBuf::of));
        let found = self.0.cluster.remotes.get_many(&keys, self.0.max_wait).await?;
        let rest: Vec<_> =
            keys.iter().zip(&found).filter(|it| it.1.is_none()).map(|it| Slot::of(it.0)).collect();
        self.on_slots(rest, move |client| client.get_the_rest(&keys, found)).await
    }

    /// [`Client::insert`].
    pub async fn insert(&self, key: impl Key, value: V) -> Result<()> {
        self.insert_item(key, Item::new(value)).await
    }

    /// [`Client::insert_with_ttl`].
    pub async fn insert_with_ttl(&self, key: impl Key, value: V, ttl: Duration) -> Result<()> {
        self.insert_item(key, Item::new(value).ttl(ttl)).await
    }

    /// [`Client::insert_item`].
    pub async fn insert_item(&self, key: impl Key, item: Item<V>) -> Result<()> {
        let mut item = once(item);
        self.on_key(key, Access::Overwrite, move |call, key| ops::insert_item(call, key, item())?)
            .await
    }

    /// [`Client::insert_if_absent`].
    pub async fn insert_if_absent(&self, key: impl Key, value: V) -> Result<bool> {
        let mut value = once(value);
        let add = self.on_key(key, Access::Add, move |call, key| {
            ops::insert_if_absent(call, key, value(), Lifetime::Default)?
        });
        was_added(add.await)
    }

    /// [`Client::insert_many`].
    pub async fn insert_many<K: Key>(
        &self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        let mut entries: Vec<_> =
            entries.into_iter().map(|(key, value)| (KeyBuf::of(key), value)).collect();
        let remote = self.0.cluster.remotes.insert_many(&mut entries, self.0.max_wait).await?;
        let rest: Vec<_> = entries.iter().map(|(key, _)| Slot::of(key)).collect();
        remote.and(self.on_slots(rest, |client| client.insert_many(entries)).await)
    }

    /// [`Client::update`].
    pub async fn update(
        &self,
        key: impl Key,
        mut decide: impl FnMut(Option<&V>) -> Update<V> + Send + 'static,
    ) -> Result<()> {
        self.compute(key, move |value| (decide(value), ())).await
    }

    /// [`Client::compute`].
    pub async fn compute<R: Send + 'static>(
        &self,
        key: impl Key,
        mut decide: impl FnMut(Option<&V>) -> (Update<V>, R) + Send + 'static,
    ) -> Result<R> {
        self.on_key(key, Access::Update, move |call, key| ops::update(call, key, &mut decide)?)
            .await
    }

    /// [`Client::modify`].
    pub async fn modify<R: Send + 'static>(
        &self,
        key: impl Key,
        mut change: impl FnMut(&mut V) -> R + Send + 'static,
    ) -> Result<Option<R>> {
        self.on_key(key, Access::Update, move |call, key| ops::modify(call, key, &mut change)?)
            .await
    }

    /// [`Client::remove`].
    pub async fn remove(&self, key: impl Key) -> Result<Option<V>> {
        self.on_key(key, Access::Remove, |call, key| ops::remove(call, key)).await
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
}

/// # Deadlines
impl<V: Send + Sync + 'static, C: Send + Sync + 'static> AsyncClient<V, C> {
    /// [`Client::ttl`].
    pub async fn ttl(&self, key: impl Key) -> Result<Option<Ttl>> {
        self.on_key(key, Access::Read, |call, key| ops::ttl(call, key)).await
    }

    /// [`Client::expire`].
    pub async fn expire(&self, key: impl Key, ttl: Duration) -> Result<bool> {
        self.set_deadline(key, Some(self.0.cluster.config.now().saturating_add(ttl))).await
    }

    /// [`Client::expire_at`].
    pub async fn expire_at(&self, key: impl Key, deadline: SystemTime) -> Result<bool> {
        self.set_deadline(key, Some(self.0.cluster.config.wall_offset().timestamp(deadline))).await
    }

    /// [`Client::persist`].
    pub async fn persist(&self, key: impl Key) -> Result<bool> {
        self.set_deadline(key, None).await
    }

    async fn set_deadline(&self, key: impl Key, deadline: Option<Timestamp>) -> Result<bool> {
        self.on_key(key, Access::Update, move |call, key| ops::set_deadline(call, key, deadline))
            .await
    }
}

/// # Counting
impl<V: AsRef<str> + From<String> + Send + Sync + 'static> AsyncClient<V, Text> {
    /// [`Client::increment`].
    pub async fn increment(&self, key: impl Key, by: i64) -> Result<i64> {
        let key = KeyBuf::of(key);
        if let Some(remote_call) = self.begin_call(Slot::of(&key)).await?
            && let Some(counted) = remote_call.increment(&key, by).await
        {
            return counted;
        }
        self.on_key(key, Access::Update, move |call, key| ops::increment(call, key, by)?).await
    }
}
