//! One call of a client, on a slot that has turned out to be on a server.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{
        HashedKey, HashedTag, Keyspace, SlotReader, SlotWriter, Store, StoreConfig, Target, quoted,
    },
};

use crate::{
    Client, SlotSet,
    remote::{
        RemoteBackend,
        protocol::{Change, KeyChange, Stored, Watch},
        scratch::Fetched,
    },
};

/// However short `max_wait` is, a call that loses races to other processes gets this many tries.
const MIN_TRIES: u32 = 8;
const MAX_PAUSE_MICROS: u64 = 5000;

/// What a call will do, which decides the commands that it sends to a server.
#[derive(Clone, Copy)]
pub(crate) enum Intent<'a> {
    /// It may look at its keys and then change them.
    Any,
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
pub(crate) struct Call<'a, V, C> {
    client: &'a Client<V, C>,
    intent: Intent<'a>,
    /// Whether the call ran, and was undone because a key had changed under it.
    had_conflict: AtomicBool,
}

impl<V: Send + Sync + 'static, C> Client<V, C> {
    #[inline(always)]
    pub(crate) fn with<'a>(&'a self, intent: Intent<'a>) -> Call<'a, V, C> {
        Call { client: self, intent, had_conflict: AtomicBool::new(false) }
    }

    /// Runs `call` again while another process changes its keys first.
    #[inline(always)]
    pub(crate) fn retrying<R>(
        &self,
        intent: Intent<'_>,
        mut call: impl FnMut(&Call<'_, V, C>) -> R,
    ) -> R {
        let mut race = None;
        loop {
            let mut attempt = self.with(intent);
            let result = call(&attempt);
            if !*attempt.had_conflict.get_mut() || !try_again(&mut race, self.max_wait) {
                return result;
            }
        }
    }

    /// Runs a call that visits every slot.
    pub(crate) fn over_all_slots<R>(&self, call: impl FnOnce(&Call<'_, V, C>) -> R) -> R {
        call(&self.with(Intent::AllSlots(&Listing::default())))
    }
}

/// Pauses for a random, growing time, so that two processes do not collide again.
#[cold]
fn try_again(race: &mut Option<(Instant, u32)>, max_wait: Duration) -> bool {
    let (start, tries) = race.get_or_insert_with(|| (Instant::now(), 0));
    *tries += 1;
    let longest = (25 << (*tries).min(10)).min(MAX_PAUSE_MICROS);
    thread::sleep(Duration::from_micros(fastrand::u64(..longest)));
    *tries < MIN_TRIES || start.elapsed() < max_wait
}

impl<V: Send + Sync + 'static, C> Keyspace<V> for Call<'_, V, C> {
    type Error = Error;

    #[inline(always)]
    fn config(&self) -> &StoreConfig<V> {
        self.client.config()
    }

    #[inline(always)]
    fn read<R>(&self, target: Target<'_>, f: impl FnOnce(SlotReader<'_, V>) -> R) -> Result<R> {
        self.client.read_or(target, f, |backend, target, f| self.read_at(backend, target, f))
    }

    #[inline(always)]
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        self.client.write_or(target, f, |backend, target, f| self.write_at(backend, target, f))
    }

    fn read_parts<R>(&self, slot: Slot, f: impl FnOnce(&[SlotReader<'_, V>]) -> R) -> Result<R> {
        self.client.read_parts_or(slot, f, |backend, f| {
            self.read_at(backend, Target::slot(slot), |slot| f(&[slot]))
        })
    }

    fn write_parts(&self, slot: Slot, f: impl FnMut(&mut SlotWriter<'_, V>)) -> Result<()> {
        self.client
            .write_parts_or(slot, f, |backend, f| self.write_at(backend, Target::slot(slot), f))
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

type Step<'a, V> = &'a mut dyn FnMut(&mut SlotWriter<'_, V>);
type Watched = (Vec<Vec<u8>>, Vec<Option<Stored>>, Box<dyn Watch>);

impl<V: Send + Sync + 'static, C> Call<'_, V, C> {
    // These two erase the closure's type, so that an app has one copy of what follows.
    pub(crate) fn read_at<R>(
        &self,
        backend: &RemoteBackend<V>,
        target: Target<'_>,
        f: impl FnOnce(SlotReader<'_, V>) -> R,
    ) -> Result<R> {
        let (mut f, mut result) = (Some(f), None);
        self.read_step(backend, target, &mut |slot| result = f.take().map(|f| f(slot.reader())))?;
        Ok(result.expect("a step that succeeds has run"))
    }

    pub(crate) fn write_at<R>(
        &self,
        backend: &RemoteBackend<V>,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        let (mut f, mut result) = (Some(f), None);
        self.write_step(backend, target, &mut |slot| result = f.take().map(|f| f(slot)))?;
        Ok(result.expect("a step that succeeds has run"))
    }

    fn read_step(
        &self,
        backend: &RemoteBackend<V>,
        target: Target<'_>,
        f: Step<'_, V>,
    ) -> Result<()> {
        let (keys, found) = match (self.intent, target.keys) {
            (Intent::Tag(tag), _) => {
                let _locked = backend.lock_slot(target.slot);
                self.watch_tag(backend, tag).map(|(keys, found, _)| (keys, found))?
            }
            _ => self.fetch(backend, target)?,
        };
        backend.scratch.run(Fetched::new(target.slot, &keys, found), f).map(drop)
    }

    fn write_step(
        &self,
        backend: &RemoteBackend<V>,
        target: Target<'_>,
        f: Step<'_, V>,
    ) -> Result<()> {
        let keys = named_keys(target);
        if let Intent::Overwrite | Intent::Add = self.intent {
            let ((), changes) = backend.scratch.run(Fetched::blind(target.slot, &keys), f)?;
            return match self.intent {
                Intent::Add => changes.into_iter().try_for_each(|it| self.add(backend, it)),
                _ => backend.write(changes).map(drop),
            };
        }
        let _locked = backend.lock_slot(target.slot);
        let (keys, found, watch) = match self.intent {
            Intent::Tag(tag) => self.watch_tag(backend, tag)?,
            // A whole slot's keys may be anywhere on the server, where no one watch covers them.
            _ if keys.is_empty() => {
                let (keys, found) = self.fetch(backend, target)?;
                let ((), changes) =
                    backend.scratch.run(Fetched::new(target.slot, &keys, found), f)?;
                return backend.write(changes).map(drop);
            }
            _ => backend.server.watch(&keys).map(|(found, watch)| (keys, found, watch))?,
        };
        let fetched = Fetched { is_current: true, ..Fetched::new(target.slot, &keys, found) };
        let ((), changes) = backend.scratch.run(fetched, f)?;
        self.commit(backend, watch, changes, &keys[0])
    }

    pub(super) fn commit(
        &self,
        backend: &RemoteBackend<V>,
        watch: Box<dyn Watch>,
        changes: Vec<KeyChange>,
        some_key: &[u8],
    ) -> Result<()> {
        let committed = backend.commit(watch, changes)?;
        self.had_conflict.store(!committed, SeqCst);
        if committed { Ok(()) } else { Err(conflict(some_key)) }
    }

    /// The target's keys and what they hold: at one moment, if the server keeps them in one slot.
    #[allow(clippy::type_complexity, reason = "two lists of one length")]
    fn fetch(
        &self,
        backend: &RemoteBackend<V>,
        target: Target<'_>,
    ) -> Result<(Vec<Vec<u8>>, Vec<Option<Stored>>)> {
        let keys = match (target.keys, self.intent) {
            (Some(_), _) | (_, Intent::LocalOnly) => named_keys(target),
            (None, Intent::AllSlots(listing)) => listing.keys_of(backend, target.slot)?,
            (None, _) => backend.keys(&target.slot.into(), None)?.into_iter().collect(),
        };
        let found = match (keys.len() > 1).then(|| backend.server.watch(&keys)) {
            Some(Err(error)) if error.kind() == ErrorKind::CrossSlot && target.keys.is_none() => {
                backend.server.read(&keys)?
            }
            Some(watched) => watched?.0,
            None => backend.server.read(&keys)?,
        };
        Ok((keys, found))
    }

    /// Watches every key of a tag. A server cannot watch a tag itself, so its keys are listed
    /// before the watch begins, and again after it.
    pub(super) fn watch_tag(&self, backend: &RemoteBackend<V>, tag: &HashedTag) -> Result<Watched> {
        // A watch needs a key, though the tag may have none.
        let bare = [b"{", tag.bytes(), b"}"].concat();
        let (slots, mut race) = (SlotSet::from(tag.slot()), None);
        let mut listed = backend.keys(&slots, Some(tag.bytes()))?;
        loop {
            listed.insert(bare.clone());
            let keys: Vec<_> = listed.iter().cloned().collect();
            let (found, watch) = backend.server.watch(&keys)?;
            listed.extend(backend.keys(&slots, Some(tag.bytes()))?);
            if listed.len() == keys.len() {
                return Ok((keys, found, watch));
            }
            if !try_again(&mut race, self.client.max_wait) {
                return Err(conflict(&bare));
            }
        }
    }

    fn add(&self, backend: &RemoteBackend<V>, (key, change): KeyChange) -> Result<()> {
        if let Change::Put(stored) = &change
            && backend.write(vec![(key.clone(), Change::Add(stored.clone()))])? == [true]
        {
            return Ok(());
        }
        // What is in the way may have expired by our clock.
        let (found, watch) = backend.server.watch(std::slice::from_ref(&key))?;
        let is_free = !found.iter().flatten().any(|stored| backend.scratch.is_live(&key, stored));
        if is_free && backend.commit(watch, vec![(key.clone(), change)])? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::KeyExists, format!("the key {} exists", quoted(&key))))
    }
}

impl Listing {
    fn keys_of<V>(&self, backend: &RemoteBackend<V>, slot: Slot) -> Result<Vec<Vec<u8>>> {
        let mut listed = self.0.lock();
        if !listed.contains_key(&slot) {
            let slots: SlotSet =
                backend.slots().iter().filter(|it| !listed.contains_key(it)).collect();
            let keys = backend.keys(&slots, None)?;
            listed.extend(slots.iter().map(|slot| (slot, Vec::new())));
            keys.into_iter().for_each(|key| listed.entry(Slot::of(&key)).or_default().push(key));
        }
        Ok(listed[&slot].clone())
    }
}

/// The keys that a target names, each once.
fn named_keys(target: Target<'_>) -> Vec<Vec<u8>> {
    let mut keys: Vec<_> =
        target.keys.unwrap_or_default().iter().map(|it| it.bytes().to_vec()).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

fn conflict(key: &[u8]) -> Error {
    let message = format!(
        "{} or another key of the call changed on the server meanwhile, and the call had no effect",
        quoted(key)
    );
    Error::new(ErrorKind::Conflict, message)
}
