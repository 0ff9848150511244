//! One call of a client, which may turn out to be on a server.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use parking_lot::Mutex;
use slotwise_core::{
    Error, Result, Slot,
    raw::{HashedKey, HashedTag, Keyspace, SlotReader, SlotWriter, Store, StoreConfig, Target},
};

use crate::{
    Client, SlotSet,
    remote::{Access, Race, RemoteBackend, RemoteCall, Scope, Stage},
};

/// What a call will do, which decides the commands that it sends to a server.
#[derive(Clone, Copy)]
pub(crate) enum Intent<'a> {
    /// It may look at its keys and then change them.
    Any,
    /// It removes its key.
    Remove,
    /// It stores a value whatever the key holds.
    Overwrite,
    /// It stores a value unless the key has one, and then fails with `KeyExists`.
    Add,
    /// Of its slot, it touches only the keys of this tag.
    Tag(&'a HashedTag),
    /// It visits every slot, so the keys of all of them are listed once.
    AllSlots(&'a Listing),
    /// It treats remote slots as empty. The caller handles their keys.
    LocalOnly,
}

/// The keys of each slot, listed once for a call that visits every slot.
#[derive(Default)]
pub(crate) struct Listing(Mutex<HashMap<Slot, Vec<Vec<u8>>>>);

/// A client with an intent.
pub(crate) struct Call<'a, V: Send + Sync + 'static, C> {
    client: &'a Client<V, C>,
    intent: Intent<'a>,
    /// Its keys, if a task has fetched them from their server.
    stage: Option<&'a Stage<'a, V>>,
    /// Whether the call ran, and was undone because a key had changed under it.
    had_conflict: AtomicBool,
}

impl<V: Send + Sync + 'static, C> Client<V, C> {
    #[inline(always)]
    pub(crate) fn with<'a>(&'a self, intent: Intent<'a>) -> Call<'a, V, C> {
        Call { client: self, intent, stage: None, had_conflict: AtomicBool::new(false) }
    }

    #[cfg(feature = "async")]
    pub(super) fn on_stage<'a>(&'a self, stage: &'a Stage<'a, V>) -> Call<'a, V, C> {
        Call { stage: Some(stage), ..self.with(Intent::Any) }
    }

    /// Runs `call` again while another process changes its keys first.
    #[inline(always)]
    pub(crate) fn retrying<R>(
        &self,
        intent: Intent<'_>,
        mut call: impl FnMut(&Call<'_, V, C>) -> R,
    ) -> R {
        let mut race = Race::default();
        loop {
            let mut attempt = self.with(intent);
            let result = call(&attempt);
            match attempt.had_conflict.get_mut().then(|| race.next_pause(self.max_wait)).flatten() {
                Some(pause) => thread::sleep(pause),
                None => return result,
            }
        }
    }

    /// Runs a call that visits every slot.
    pub(crate) fn over_all_slots<R>(&self, call: impl FnOnce(&Call<'_, V, C>) -> R) -> R {
        call(&self.with(Intent::AllSlots(&Listing::default())))
    }
}

impl<V: Send + Sync + 'static, C> Keyspace<V> for Call<'_, V, C> {
    type Error = Error;

    #[inline(always)]
    fn config(&self) -> &StoreConfig<V> {
        self.client.config()
    }

    #[inline(always)]
    fn read<R>(&self, target: Target<'_>, f: impl FnOnce(SlotReader<'_, V>) -> R) -> Result<R> {
        if let Some(stage) = self.stage {
            return stage.read(target, f);
        }
        self.client
            .read_or(target, f, |remote_call, target, f| self.read_at(remote_call, target, f))
    }

    #[inline(always)]
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        if let Some(stage) = self.stage {
            return stage.write(target, f);
        }
        self.client
            .write_or(target, f, |remote_call, target, f| self.write_at(remote_call, target, f))
    }

    fn read_parts<R>(&self, slot: Slot, f: impl FnOnce(&[SlotReader<'_, V>]) -> R) -> Result<R> {
        if let Some(stage) = self.stage {
            return stage.read_parts(slot, f);
        }
        self.client.read_parts_or(slot, f, |remote_call, f| {
            self.read_at(remote_call, Target::slot(slot), |slot| f(&[slot]))
        })
    }

    fn write_parts(&self, slot: Slot, f: impl FnMut(&mut SlotWriter<'_, V>)) -> Result<()> {
        self.client.write_parts_or(slot, f, |remote_call, f| {
            self.write_at(remote_call, Target::slot(slot), f)
        })
    }

    fn for_each_store(&self, f: impl FnMut(&Store<V>)) {
        self.client.for_each_store(f);
    }

    fn reclaim(&self, key: &[u8]) {
        self.client.reclaim(key);
    }

    fn allow_labels(&self, slot: Slot) -> Result<()> {
        self.client.allow_labels(slot)
    }

    #[inline]
    fn prefetch(&self, keys: &[HashedKey<'_>]) {
        self.client.prefetch(keys);
    }
}

/// Each blocks for the steps of a [`Stage`].
impl<V: Send + Sync + 'static, C> Call<'_, V, C> {
    pub(crate) fn read_at<R>(
        &self,
        remote_call: &RemoteCall<V>,
        target: Target<'_>,
        f: impl FnOnce(SlotReader<'_, V>) -> R,
    ) -> Result<R> {
        let stage = self.open(remote_call, target, Access::Read)?;
        let result = stage.read(target, f)?;
        self.commit(remote_call, stage).map(|()| result)
    }

    pub(crate) fn write_at<R>(
        &self,
        remote_call: &RemoteCall<V>,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        let access = match self.intent {
            Intent::Remove => Access::Remove,
            Intent::Overwrite => Access::Overwrite,
            Intent::Add => Access::Add,
            _ => Access::Update,
        };
        let stage = self.open(remote_call, target, access)?;
        let result = stage.write(target, f)?;
        self.commit(remote_call, stage).map(|()| result)
    }

    fn open<'a>(
        &self,
        remote_call: &'a RemoteCall<V>,
        target: Target<'_>,
        access: Access,
    ) -> Result<Stage<'a, V>> {
        let scope = match (self.intent, target.keys) {
            (Intent::Tag(tag), _) => Scope::Tag(tag.clone()),
            (_, Some(keys)) => Scope::keys(keys.iter().map(|key| key.bytes())),
            (Intent::LocalOnly, None) => Scope::Listed(Vec::new()),
            (Intent::AllSlots(listing), None) => {
                Scope::Listed(listing.keys_of(remote_call, target.slot)?)
            }
            (_, None) => Scope::Listed(Vec::from_iter(
                remote_call.wait(remote_call.keys(&target.slot.into(), None))?,
            )),
        };
        remote_call.wait(Stage::open(remote_call, target.slot, scope, access))
    }

    fn commit(&self, remote_call: &RemoteCall<V>, stage: Stage<'_, V>) -> Result<()> {
        remote_call.wait(stage.commit())?.inspect_err(|_| self.had_conflict.store(true, SeqCst))
    }
}

impl Listing {
    fn keys_of<V: Send + Sync + 'static>(
        &self,
        backend: &RemoteBackend<V>,
        slot: Slot,
    ) -> Result<Vec<Vec<u8>>> {
        let mut listed = self.0.lock();
        if !listed.contains_key(&slot) {
            let slots: SlotSet =
                backend.slots().iter().filter(|it| !listed.contains_key(it)).collect();
            let keys = backend.wait(backend.keys(&slots, None))?;
            listed.extend(slots.iter().map(|slot| (slot, Vec::new())));
            keys.into_iter().for_each(|key| listed.entry(Slot::of(&key)).or_default().push(key));
        }
        Ok(listed[&slot].clone())
    }
}
