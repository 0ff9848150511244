//! Where a task's call runs: on its server, in the task, or on the pool.

use slotwise_core::{Error, Key, KeyBuf, Result, Slot, raw::HashedTag};

use super::AsyncClient;
use crate::{
    Client,
    client::{
        call::{Call, Intent},
        lookup::Remotely,
    },
    remote::{Access, Form, Lookup, Race, Scope, Stage, Visit},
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
    /// Runs `call` if it can touch these slots without waiting, and otherwise gives it back.
    pub(super) fn try_here<R, F: FnOnce(&Client<V, C>) -> R>(
        &self,
        slots: impl IntoIterator<Item = Slot>,
        call: F,
    ) -> Result<R, F> {
        // No slot can start to leave while this is held.
        let Some(remote_slots) = self.0.cluster.remotes.remote_slots.try_read() else {
            return Err(call);
        };
        let is_here = |slot| !remote_slots.contains(slot) && self.0.is_served_plainly(slot);
        if slots.into_iter().all(is_here) { Ok(call(&self.0)) } else { Err(call) }
    }

    /// Runs a call on slots that are expected to be local: here if it need not wait, or on the pool.
    pub(super) async fn on_slots<R: Send + 'static>(
        &self,
        slots: impl IntoIterator<Item = Slot>,
        call: impl FnOnce(&Client<V, C>) -> R + Send + 'static,
    ) -> R {
        match self.try_here(slots, call) {
            Ok(result) => result,
            Err(call) => self.run(call).await,
        }
    }

    pub(super) async fn visit(&self, slot: Slot) -> Result<Option<Visit<V>>> {
        self.0.cluster.remotes.visit(slot, self.0.max_wait).await
    }

    /// Reads a key that has no near copy from its server, if it has one.
    pub(super) async fn ask_server<F: Form<V>>(
        &self,
        key: &KeyBuf,
        lookup: Lookup,
    ) -> Remotely<F::Out> {
        let Some(visit) = self.visit(Slot::of(key)).await? else { return Ok(None) };
        // Boxed, to keep the futures of near hits small.
        Box::pin(visit.get::<F>(key.to_vec(), lookup)).await.map(Some)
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
            let slot = Slot::of(&key);
            if let Ok(result) = self.try_here([slot], |it| operation(&it.with(Intent::Any), &key)) {
                return result;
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
            && let Some(visit) = self.visit(slot).await?
        {
            let stage = Box::pin(Stage::open(&visit, slot, on.scope(), access)).await?;
            let result = operation(&self.0.on_stage(&stage));
            let Err(conflict) = Box::pin(stage.commit()).await? else { return result };
            let pause = visit.executor.sleep(race.next_pause(self.0.max_wait).ok_or(conflict)?);
            drop(visit);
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
