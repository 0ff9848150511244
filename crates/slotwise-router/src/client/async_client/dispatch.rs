//! Where a task's call runs: on its server, in the task, or on the pool.

use parking_lot::RwLockReadGuard;
use slotwise_core::{Error, Key, KeyBuf, Result, Slot, raw::HashedTag};

use super::AsyncClient;
use crate::{
    Client, SlotSet,
    client::{
        call::{Call, Intent},
        lookup::Remotely,
    },
    remote::{Access, Lookup, Race, RemoteCall, ReturnAs, Scope, Stage},
};

/// What a call is on.
#[derive(Clone)]
pub(super) enum On {
    Keys(Vec<KeyBuf>),
    Tag(HashedTag),
}

impl On {
    fn slots(&self) -> Vec<Slot> {
        match self {
            Self::Keys(keys) => keys.iter().map(Slot::of).collect(),
            Self::Tag(tag) => vec![tag.slot()],
        }
    }

    fn scope(&self) -> Scope {
        match self {
            Self::Keys(keys) => Scope::keys(keys.iter().map(|key| &key[..])),
            Self::Tag(tag) => Scope::Tag(tag.clone()),
        }
    }
}

impl<V: Send + Sync + 'static, C: Send + Sync + 'static> AsyncClient<V, C> {
    /// A guard, if a call can touch these slots without waiting. None of them can start to leave for
    /// a server while it is held.
    pub(super) fn hold_here(
        &self,
        slots: impl IntoIterator<Item = Slot, IntoIter: Clone>,
    ) -> Option<RwLockReadGuard<'_, SlotSet>> {
        let (remotes, mut slots) = (&self.0.cluster.remotes, slots.into_iter());
        if slots.clone().any(|slot| remotes.may_have(slot)) {
            return None;
        }
        let held = remotes.remote_slots.try_read()?;
        slots.all(|slot| !held.contains(slot) && self.0.is_served_plainly(slot)).then_some(held)
    }

    /// Runs a call on slots that are expected to be local: here if it need not wait, or on the pool.
    pub(super) async fn on_slots<R: Send + 'static>(
        &self,
        slots: impl IntoIterator<Item = Slot, IntoIter: Clone>,
        call: impl FnOnce(&Client<V, C>) -> R + Send + 'static,
    ) -> R {
        if let Some(_held) = self.hold_here(slots) {
            return call(&self.0);
        }
        self.run(call).await
    }

    pub(super) async fn begin_call(&self, slot: Slot) -> Result<Option<RemoteCall<V>>> {
        self.0.cluster.remotes.begin_call(slot, self.0.max_wait).await
    }

    /// Reads a key that has no near copy from its server, if it has one.
    pub(super) async fn ask_server<F: ReturnAs<V>>(
        &self,
        key: &KeyBuf,
        lookup: Lookup,
    ) -> Remotely<F::Out> {
        let Some(remote_call) = self.begin_call(Slot::of(key)).await? else { return Ok(None) };
        remote_call.get::<F>(key.to_vec(), lookup).await.map(Some)
    }

    /// Runs an operation on one key, wherever that is.
    pub(super) fn on_key<T: Send + 'static>(
        &self,
        key: impl Key,
        access: Access,
        mut operation: impl FnMut(&Call<'_, V, C>, &KeyBuf) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let key = KeyBuf::of(key);
        async move {
            if let Some(_held) = self.hold_here([Slot::of(&key)]) {
                return operation(&self.0.with(Intent::Any), &key);
            }
            let on = On::Keys(vec![key.clone()]);
            Box::pin(self.call(on, access, move |call| operation(call, &key))).await
        }
    }

    /// Runs an operation, and runs it again while another process changes its keys first.
    pub(super) async fn call<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        on: On,
        access: Access,
        mut operation: impl FnMut(&Call<'_, V, C>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (slots, mut race) = (on.slots(), Race::default());
        // The operation itself refuses keys of several slots.
        let slot = slots.first().copied().filter(|first| slots.iter().all(|slot| slot == first));
        while let Some(slot) = slot
            && let Some(remote_call) = self.begin_call(slot).await?
        {
            let stage = Box::pin(Stage::open(&remote_call, slot, on.scope(), access)).await?;
            let result = operation(&self.0.on_stage(&stage));
            let Err(conflict) = Box::pin(stage.commit()).await? else { return result };
            let pause =
                remote_call.executor.sleep(race.next_pause(self.0.max_wait).ok_or(conflict)?);
            drop(remote_call);
            pause.await;
        }
        self.on_slots(slot, move |client| {
            let intent = match (&on, access) {
                (On::Tag(tag), _) => Intent::Tag(tag),
                (_, Access::Remove) => Intent::Remove,
                (_, Access::Overwrite) => Intent::Overwrite,
                (_, Access::Add) => Intent::Add,
                (_, Access::Read | Access::Update) => Intent::Any,
            };
            client.retrying(intent, operation)
        })
        .await
    }
}
