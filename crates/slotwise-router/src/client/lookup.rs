//! Reading one key in a cluster that has remote shards: from the near cache, or else from its server.

use std::sync::Arc;

use slotwise_core::{Key, KeyBuf, Refresh, Result, Slot, raw::ops};

use crate::{
    Client,
    remote::{Aged, Cloned, Lookup, ReturnAs, Shared},
};

/// What a key holds, or `None` if it is in a local slot.
pub(super) type Remotely<T> = Result<Option<Option<T>>>;

impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// [`look_up`](Self::look_up) in two functions, so that a near hit runs only the short one.
    #[inline(never)]
    pub(super) fn get_anywhere(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        if let Some(found) = self.near_copy::<Cloned>(&key, Lookup::Get) {
            return Ok(found);
        }
        self.get_past_near_cache(key)
    }

    #[inline(never)]
    fn get_past_near_cache(&self, key: impl Key) -> Result<Option<V>>
    where
        V: Clone,
    {
        self.ask_server::<Cloned>(&key, Lookup::Get)?.map_or_else(|| ops::get(self, key), Ok)
    }

    #[inline(always)]
    pub(super) fn near_copy<F: ReturnAs<V>>(
        &self,
        key: &impl Key,
        lookup: Lookup,
    ) -> Option<Option<F::Out>> {
        // A closure that calls back must panic whether or not its key has a copy.
        self.cluster.config.as_if_locked(|| ());
        self.cluster.remotes.near_copy::<F>(key, lookup)
    }

    #[inline]
    pub(super) fn look_up<F: ReturnAs<V>>(
        &self,
        key: &impl Key,
        lookup: Lookup,
    ) -> Remotely<F::Out> {
        if !self.cluster.remotes.are_in_use() {
            return Ok(None);
        }
        self.near_copy::<F>(key, lookup)
            .map_or_else(|| self.ask_server::<F>(key, lookup), |it| Ok(Some(it)))
    }

    #[inline(never)]
    fn ask_server<F: ReturnAs<V>>(&self, key: &impl Key, lookup: Lookup) -> Remotely<F::Out> {
        let Some(remote_call) = self.begin_call(Slot::of(key))? else { return Ok(None) };
        remote_call.wait(remote_call.get::<F>(KeyBuf::of(key).to_vec(), lookup)).map(Some)
    }

    /// Runs a closure on a remote value, under the rules of a local one.
    pub(super) fn read_remote<R>(
        &self,
        found: Option<Arc<Aged<V>>>,
        f: impl FnOnce(&V) -> R,
    ) -> Option<R> {
        found.map(|aged| self.cluster.config.as_if_locked(|| f(&aged.value)))
    }

    pub(super) fn get_or_refresh_remote(&self, key: &impl Key) -> Remotely<(V, Option<Refresh<V>>)>
    where
        V: Clone,
    {
        let Some(found) = self.look_up::<Shared>(key, Lookup::Get)? else { return Ok(None) };
        let Some(aged) = found else { return Ok(Some(None)) };
        let remote_call = if aged.is_due(|| self.cluster.config.now()) {
            self.begin_call(Slot::of(key))?
        } else {
            None
        };
        let duty = remote_call.and_then(|remote_call| {
            remote_call.wait(remote_call.claim_refresh(&KeyBuf::of(key), &aged))
        });
        Ok(Some(Some((aged.value.clone(), duty))))
    }
}
