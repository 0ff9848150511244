use slotwise_core::{
    Error, Key, KeyBuf, Result,
    raw::{HashedTag, ops},
};
use slotwise_txn::{Transaction, Watch, raw as txn};

use super::{AsyncClient, dispatch::On};
#[cfg(doc)]
use crate::Client;
use crate::remote::Access;

fn owned(keys: &[impl Key]) -> Vec<KeyBuf> {
    keys.iter().map(KeyBuf::of).collect()
}

/// # Transactions and tags
impl<V: Send + Sync + 'static, C: Send + Sync + 'static> AsyncClient<V, C> {
    /// [`Client::transaction`].
    pub async fn transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        keys: &[impl Key],
        mut f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        let keys = owned(keys);
        self.call(On::Keys(keys.clone()), Access::Update, move |call| {
            txn::transaction(call, &keys, &mut f)
        })
        .await
    }

    /// [`Client::read_transaction`].
    pub async fn read_transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        keys: &[impl Key],
        mut f: impl FnMut(&Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        let keys = owned(keys);
        self.call(On::Keys(keys.clone()), Access::Read, move |call| {
            txn::read_transaction(call, &keys, &mut f)
        })
        .await
    }

    /// [`Client::tag_transaction`].
    pub async fn tag_transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        tag: impl Key,
        mut f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        let tag = KeyBuf::of(tag);
        self.call(On::Tag(HashedTag::new(&tag)), Access::Update, move |call| {
            txn::tag_transaction(call, &tag, &mut f)
        })
        .await
    }

    /// [`Client::read_tag_transaction`].
    pub async fn read_tag_transaction<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        tag: impl Key,
        mut f: impl FnMut(&Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        let tag = KeyBuf::of(tag);
        self.call(On::Tag(HashedTag::new(&tag)), Access::Read, move |call| {
            txn::read_tag_transaction(call, &tag, &mut f)
        })
        .await
    }

    /// [`Client::watch`].
    pub async fn watch(&self, keys: &[impl Key]) -> Result<Watch> {
        let keys = owned(keys);
        self.call(On::Keys(keys.clone()), Access::Update, move |call| txn::watch(call, &keys)).await
    }

    /// [`Client::commit`].
    pub async fn commit<R: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        watch: Watch,
        mut f: impl FnMut(&mut Transaction<'_, V>) -> Result<R, E> + Send + 'static,
    ) -> Result<R, E> {
        let on = On::Keys(watch.keys().into());
        self.call(on, Access::Update, move |call| txn::commit(call, &watch, &mut f)).await
    }

    /// [`Client::keys_of_tag`].
    pub async fn keys_of_tag(&self, tag: impl Key) -> Result<Vec<Vec<u8>>> {
        let tag = KeyBuf::of(tag);
        self.call(On::Tag(HashedTag::new(&tag)), Access::Read, move |call| {
            ops::keys_of_tag(call, &tag)
        })
        .await
    }

    /// [`Client::invalidate_tag`].
    pub async fn invalidate_tag(&self, tag: impl Key) -> Result<usize> {
        let tag = KeyBuf::of(tag);
        let hashed = HashedTag::new(&tag);
        match self.begin_call(hashed.slot()).await? {
            Some(remote_call) => remote_call.remove_tag(&hashed).await,
            None => self.on_slots([hashed.slot()], |client| client.invalidate_tag(tag)).await,
        }
    }
}
