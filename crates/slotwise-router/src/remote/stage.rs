//! A call on remote keys in three steps: read them, run an operation on them, and write its changes.
//!
//! Only the first and the last wait for the server, so threads and tasks share the one in between.

use std::{mem, slice};

use parking_lot::Mutex;
use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{HashedTag, Keyspace, SlotReader, SlotWriter, Store, StoreConfig, Target, quoted},
};

use super::{
    call::{RemoteCall, Writing, half_written},
    protocol::{Change, KeyChange, Watch},
    race::{Race, conflict},
    record::Record,
    scratch::Fetched,
};
use crate::SlotSet;

/// What a call does to its keys, which decides the commands that it sends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// It looks at them, and then may change them.
    Update,
    /// An update to which an old value may be no value.
    Remove,
    /// It stores a value whatever the key holds.
    Overwrite,
    /// It stores a value unless the key has one, and then fails with `KeyExists`.
    Add,
}

/// Which keys a call is on.
#[derive(Clone)]
pub(crate) enum Scope {
    /// These, each named once.
    Keys(Vec<Vec<u8>>),
    Tag(HashedTag),
    /// All of a slot's. They may be anywhere on the server, where no one watch covers them.
    Listed(Vec<Vec<u8>>),
}

impl Scope {
    pub fn keys<'k>(keys: impl IntoIterator<Item = &'k [u8]>) -> Self {
        let mut keys: Vec<_> = keys.into_iter().map(Vec::from).collect();
        keys.sort_unstable();
        keys.dedup();
        Self::Keys(keys)
    }
}

pub(crate) struct Stage<'a, V: Send + Sync + 'static> {
    remote_call: &'a RemoteCall<V>,
    slot: Slot,
    access: Access,
    keys: Vec<Vec<u8>>,
    found: Vec<Option<Record>>,
    watch: Option<Box<dyn Watch>>,
    pub(super) changes: Mutex<Vec<KeyChange>>,
    _writing: Option<Writing<'a, V>>,
}

impl<'a, V: Send + Sync + 'static> Stage<'a, V> {
    /// One that knows nothing of what its keys hold.
    pub fn blind(
        remote_call: &'a RemoteCall<V>,
        slot: Slot,
        keys: Vec<Vec<u8>>,
        access: Access,
    ) -> Self {
        let (found, watch, changes, _writing) = Default::default();
        Self { remote_call, slot, access, keys, found, watch, changes, _writing }
    }

    /// Reads as much as the call needs.
    pub async fn open(
        remote_call: &'a RemoteCall<V>,
        slot: Slot,
        scope: Scope,
        access: Access,
    ) -> Result<Self> {
        let (keys, is_listed) = match scope {
            Scope::Tag(tag) => return Box::pin(Self::open_tag(remote_call, &tag, access)).await,
            Scope::Keys(keys) => (keys, false),
            Scope::Listed(keys) => (keys, true),
        };
        let mut stage = Self::blind(remote_call, slot, keys, access);
        // A call that changes nothing, or fails, still shows the process what the keys hold.
        let is_checked = !is_listed && !matches!(access, Access::Read | Access::Overwrite);
        stage._writing = is_checked.then(|| remote_call.writing(stage.keys.clone()));
        match access {
            _ if stage.keys.is_empty() => {}
            Access::Overwrite | Access::Add => {}
            Access::Update | Access::Remove if !is_listed => stage.watch().await?,
            _ => stage.found = stage.fetch(is_listed).await?,
        }
        Ok(stage)
    }

    /// What the keys hold: at one moment, if the server keeps them in one slot.
    async fn fetch(&self, is_listed: bool) -> Result<Vec<Option<Record>>> {
        let (remote_call, keys, sides) =
            (self.remote_call, &self.keys, self.remote_call.scratch.sides);
        if keys.len() > 1 {
            match remote_call.server.read_together(&sides.names(keys)).await {
                Err(error) if error.kind() == ErrorKind::CrossSlot && is_listed => {}
                found => return Ok(sides.records(keys.len(), found?)),
            }
        }
        remote_call.records(keys).await
    }

    async fn watch(&mut self) -> Result<()> {
        // Its own earlier watch would have the slot's turn.
        self.watch = None;
        let (keys, sides) = (&self.keys, self.remote_call.scratch.sides);
        let (found, watch) =
            self.remote_call.server.watch(&sides.names(keys), keys.len() > 1).await?;
        (self.found, self.watch) = (sides.records(keys.len(), found), Some(watch));
        Ok(())
    }

    /// A server cannot watch a tag itself, so its keys are listed before the watch begins, and
    /// again after it.
    async fn open_tag(
        remote_call: &'a RemoteCall<V>,
        tag: &HashedTag,
        access: Access,
    ) -> Result<Self> {
        let (slots, mut race) = (SlotSet::from(tag.slot()), Race::default());
        let mut listed = remote_call.keys(&slots, Some(tag.bytes())).await?;
        // A watch needs a key, though the tag may have none.
        listed.insert([b"{", tag.bytes(), b"}"].concat());
        loop {
            let mut stage =
                Self::blind(remote_call, tag.slot(), listed.iter().cloned().collect(), access);
            stage.watch().await?;
            listed.extend(remote_call.keys(&slots, Some(tag.bytes())).await?);
            if listed.len() == stage.keys.len() {
                return Ok(stage);
            }
            let pause =
                race.next_pause(remote_call.max_wait).ok_or_else(|| conflict(&stage.keys[0]))?;
            drop(stage);
            remote_call.executor.sleep(pause).await;
        }
    }

    /// It erases the closure's type, so that an app has one copy of what follows.
    fn run(&self, step: &mut dyn FnMut(&mut SlotWriter<'_, V>)) -> Result<()> {
        let fetched = Fetched {
            is_current: self.watch.is_some(),
            skips_unreadable: self.access == Access::Remove
                && self.remote_call.features.replaces_old_values,
            ..Fetched::new(self.slot, &self.keys, &self.found)
        };
        let ((), changes) =
            self.remote_call.garbage.collect(|| self.remote_call.scratch.run(fetched, step))?;
        self.changes.lock().extend(changes);
        Ok(())
    }

    /// Writes what the operation changed. The inner error says that it lost a race, and had no effect.
    pub async fn commit(mut self) -> Result<Result<()>> {
        let (remote_call, changes) = (self.remote_call, mem::take(self.changes.get_mut()));
        // Removing a key that is absent serves only to void its lease.
        let is_needless = remote_call.features.lease_time.is_none()
            && self.found.iter().all(Option::is_none)
            && changes.iter().all(|(_, change)| matches!(change, Change::Remove));
        match (self.watch.take(), self.access) {
            (_, Access::Read) => _ = remote_call.write(changes).await,
            (Some(_), _) if is_needless => {}
            (Some(watch), _) => {
                let is_committed = remote_call.commit(watch, changes).await?;
                return Ok(is_committed.then_some(()).ok_or_else(|| conflict(&self.keys[0])));
            }
            (None, Access::Add) => Box::pin(self.add(changes)).await?,
            (None, _) => _ = remote_call.write(changes).await?,
        }
        Ok(Ok(()))
    }

    async fn add(&mut self, changes: Vec<KeyChange>) -> Result<()> {
        let Some(((key, change), sides)) = changes.split_first() else { return Ok(()) };
        if let Change::Put(stored) = change
            && self.remote_call.write(vec![(key.clone(), Change::Add(stored.clone()))]).await?
                == [true]
        {
            return self.remote_call.write(sides.into()).await.map(drop).map_err(half_written);
        }
        // What is in the way may have expired by our clock.
        let (found, watch) = self.remote_call.server.watch(slice::from_ref(key), false).await?;
        let found = self.remote_call.scratch.sides.record(&mut found.into_iter());
        let is_free =
            found.is_none_or(|record| !self.remote_call.scratch.deadlines.is_live(key, &record));
        if is_free && self.remote_call.commit(watch, changes.clone()).await? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::KeyExists, format!("the key {} exists", quoted(key))))
    }
}

impl<V: Send + Sync + 'static> RemoteCall<V> {
    /// Removes a tag's keys without decoding them, so that it works on another version's values.
    pub async fn remove_tag(&self, tag: &HashedTag) -> Result<usize> {
        self.void_loads(&tag.slot().into(), Some(tag.bytes()), |key| tag.covers(key)).await?;
        let mut race = Race::default();
        loop {
            let mut stage = Stage::open_tag(self, tag, Access::Remove).await?;
            self.scratch.store.write_slot(tag.slot(), |slot| slot.remove_tag(tag));
            let mut removed = 0;
            for (key, record) in stage.keys.iter().zip(&stage.found) {
                let Some(record) = record else { continue };
                removed += usize::from(self.scratch.deadlines.is_live(key, record));
                stage.changes.get_mut().push((key.clone(), Change::Remove));
                stage.changes.get_mut().extend(self.scratch.sides.removals(key));
            }
            let Err(conflict) = stage.commit().await? else { return Ok(removed) };
            self.executor.sleep(race.next_pause(self.max_wait).ok_or(conflict)?).await;
        }
    }
}

/// Whatever the target, an operation sees the keys that were read.
impl<V: Send + Sync + 'static> Keyspace<V> for Stage<'_, V> {
    type Error = Error;

    fn config(&self) -> &StoreConfig<V> {
        self.remote_call.scratch.store.config()
    }

    fn read<R>(&self, target: Target<'_>, f: impl FnOnce(SlotReader<'_, V>) -> R) -> Result<R> {
        self.write(target, |slot| f(slot.reader()))
    }

    fn write<R>(&self, _: Target<'_>, f: impl FnOnce(&mut SlotWriter<'_, V>) -> R) -> Result<R> {
        let (mut f, mut result) = (Some(f), None);
        self.run(&mut |slot| result = f.take().map(|f| f(slot)))?;
        Ok(result.expect("a step that succeeds has run"))
    }

    fn for_each_store(&self, mut f: impl FnMut(&Store<V>)) {
        f(&self.remote_call.scratch.store);
    }

    fn allow_labels(&self, slot: Slot) -> Result<()> {
        Err(self.remote_call.refuse_labels(slot))
    }
}
