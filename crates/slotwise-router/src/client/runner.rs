//! Runs the steps of a client's loads: the local keys in place, and the remote ones as a future.

use std::future::ready;

use slotwise_core::{
    Error, Key, Result, Slot,
    raw::ops::{self, Landing, Load, LoadFinisher, Runner},
};

use crate::{
    Client,
    remote::{Cloned, Lookup, Remotes},
};

pub(super) struct ClientRunner<'a, V, C, const BLOCKS: bool>(&'a Client<V, C>);

impl<V: Clone + Send + Sync + 'static, C> Client<V, C> {
    #[inline(always)]
    pub(super) fn blocking(&self) -> ClientRunner<'_, V, C, true> {
        ClientRunner(self)
    }

    #[inline(always)]
    pub(super) fn in_task(&self) -> ClientRunner<'_, V, C, false> {
        ClientRunner(self)
    }

    pub(super) fn finisher(&self) -> LoadFinisher<V>
    where
        C: Send + Sync + 'static,
    {
        let client = self.clone();
        LoadFinisher::new(move |mut load, blocks| -> Landing {
            if blocks {
                return client.land_blocking(load);
            }
            let client = client.clone();
            Box::pin(async move { client.in_task().land(&mut load).await.and(load.stored) })
        })
    }

    pub(super) fn land_blocking(&self, mut load: Load<V>) -> Landing {
        let landed = ops::now(self.blocking().land(&mut load));
        Box::pin(ready(landed.and(load.stored)))
    }

    #[inline(never)]
    fn get_at_once_anywhere(&self, key: &impl Key) -> Result<Option<Option<V>>> {
        match self.near_copy::<Cloned>(key, Lookup::Load) {
            None if !self.cluster.remotes.may_have(Slot::of(key)) => ops::get(self, key).map(Some),
            found => Ok(found),
        }
    }
}

impl<V: Clone + Send + Sync + 'static, C, const BLOCKS: bool> Runner<V>
    for ClientRunner<'_, V, C, BLOCKS>
{
    type Error = Error;

    const BLOCKS: bool = BLOCKS;

    #[inline(always)]
    fn get_at_once(&self, key: &impl Key) -> Result<Option<Option<V>>> {
        if self.0.cluster.remotes.are_in_use() {
            return self.0.get_at_once_anywhere(key);
        }
        ops::get(self.0, key).map(Some)
    }

    fn claim(&self, load: &mut Load<V>) -> impl Future<Output = Result<()>> + Send {
        let (remotes, max_wait) = (&self.0.cluster.remotes, self.0.max_wait);
        let has_remote = remotes.mark(load);
        let local = load.claim(self.0);
        let remote = has_remote.then(|| Box::pin(remotes.claim(load, max_wait)));
        finish::<V, BLOCKS>(remotes, local, remote)
    }

    fn land(&self, load: &mut Load<V>) -> impl Future<Output = Result<()>> + Send {
        let (remotes, max_wait) = (&self.0.cluster.remotes, self.0.max_wait);
        let local = load.land(self.0);
        let has_remote = load.keys.iter().any(|key| key.remote.is_some());
        let remote = has_remote.then(|| Box::pin(remotes.land(load, max_wait)));
        finish::<V, BLOCKS>(remotes, local, remote)
    }
}

async fn finish<V, const BLOCKS: bool>(
    remotes: &Remotes<V>,
    local: Result<()>,
    remote: Option<impl Future<Output = Result<()>>>,
) -> Result<()> {
    match remote.filter(|_| local.is_ok()) {
        Some(remote) if BLOCKS => remotes.wait(remote),
        Some(remote) => remote.await,
        None => local,
    }
}
