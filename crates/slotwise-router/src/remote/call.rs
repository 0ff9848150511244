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
    raw::{HashedKey, HashedTag, Keyspace, SlotReader, SlotWriter, StoreConfig, Target, quoted},
};

use super::{
    Outpost,
    protocol::{Change, KeyChange, Stored, Watch},
    scratch::Loan,
};
use crate::{Client, SlotSet};

/// However short `max_wait` is, a call that loses races to other processes gets this many tries.
const FEWEST_TRIES: u32 = 8;
const LONGEST_PAUSE_MICROS: u64 = 5000;

/// What a server needs to know of a call, and a node does not.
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
    /// It visits many slots, whose keys are best listed at once.
    Sweep(&'a Listing),
    /// It deals with remote keys by itself, and takes their slots for empty here.
    LocalOnly,
}

/// The keys that the slots of a sweep held when they were listed.
#[derive(Default)]
pub(crate) struct Listing(Mutex<HashMap<Slot, Vec<Vec<u8>>>>);

/// A client with an intent.
pub(crate) struct Call<'a, V, C> {
    client: &'a Client<V, C>,
    intent: Intent<'a>,
    /// Whether the call ran, and was undone because a key had changed under it.
    was_beaten: AtomicBool,
}

impl<V: Send + Sync + 'static, C> Client<V, C> {
    #[inline(always)]
    pub(crate) fn with<'a>(&'a self, intent: Intent<'a>) -> Call<'a, V, C> {
        Call { client: self, intent, was_beaten: AtomicBool::new(false) }
    }

    /// Runs `call` again for as long as another process beats it to its keys.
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
            if !*attempt.was_beaten.get_mut() || !try_again(&mut race, self.max_wait) {
                return result;
            }
        }
    }

    /// Runs a call that visits every slot.
    pub(crate) fn sweeping<R>(&self, call: impl FnOnce(&Call<'_, V, C>) -> R) -> R {
        call(&self.with(Intent::Sweep(&Listing::default())))
    }
}

/// Pauses for a random, growing time, so that two processes fall out of step.
#[cold]
fn try_again(race: &mut Option<(Instant, u32)>, max_wait: Duration) -> bool {
    let (start, tries) = race.get_or_insert_with(|| (Instant::now(), 0));
    *tries += 1;
    let longest = (25 << (*tries).min(10)).min(LONGEST_PAUSE_MICROS);
    thread::sleep(Duration::from_micros(fastrand::u64(..longest)));
    *tries < FEWEST_TRIES || start.elapsed() < max_wait
}

impl<V: Send + Sync + 'static, C> Keyspace<V> for Call<'_, V, C> {
    type Error = Error;

    #[inline(always)]
    fn config(&self) -> &StoreConfig<V> {
        self.client.config()
    }

    #[inline(always)]
    fn read<R>(&self, target: Target<'_>, f: impl FnOnce(SlotReader<'_, V>) -> R) -> Result<R> {
        self.client.read_or(target, f, |outpost, target, f| self.read_at(outpost, target, f))
    }

    #[inline(always)]
    fn write<R>(
        &self,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        self.client.write_or(target, f, |outpost, target, f| self.write_at(outpost, target, f))
    }

    fn read_parts<R>(&self, slot: Slot, f: impl FnOnce(&[SlotReader<'_, V>]) -> R) -> Result<R> {
        self.client.read_parts_or(slot, f, |outpost, f| {
            self.read_at(outpost, Target::slot(slot), |slot| f(&[slot]))
        })
    }

    fn write_parts(&self, slot: Slot, f: impl FnMut(&mut SlotWriter<'_, V>)) -> Result<()> {
        self.client
            .write_parts_or(slot, f, |outpost, f| self.write_at(outpost, Target::slot(slot), f))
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
        outpost: &Outpost<V>,
        target: Target<'_>,
        f: impl FnOnce(SlotReader<'_, V>) -> R,
    ) -> Result<R> {
        let (mut f, mut result) = (Some(f), None);
        self.read_step(outpost, target, &mut |slot| result = f.take().map(|f| f(slot.reader())))?;
        Ok(result.expect("a step that succeeds has run"))
    }

    pub(crate) fn write_at<R>(
        &self,
        outpost: &Outpost<V>,
        target: Target<'_>,
        f: impl FnOnce(&mut SlotWriter<'_, V>) -> R,
    ) -> Result<R> {
        let (mut f, mut result) = (Some(f), None);
        self.write_step(outpost, target, &mut |slot| result = f.take().map(|f| f(slot)))?;
        Ok(result.expect("a step that succeeds has run"))
    }

    fn read_step(&self, outpost: &Outpost<V>, target: Target<'_>, f: Step<'_, V>) -> Result<()> {
        let (keys, found) = match (self.intent, target.keys) {
            (Intent::Tag(tag), _) => {
                let _turn = outpost.take_turn(target.slot);
                self.watch_tag(outpost, tag).map(|(keys, found, _)| (keys, found))?
            }
            _ => self.fetch(outpost, target)?,
        };
        outpost.scratch.run(Loan::new(target.slot, &keys, found), f).map(drop)
    }

    fn write_step(&self, outpost: &Outpost<V>, target: Target<'_>, f: Step<'_, V>) -> Result<()> {
        let keys = named_keys(target);
        if let Intent::Overwrite | Intent::Add = self.intent {
            let ((), changes) = outpost.scratch.run(Loan::blind(target.slot, &keys), f)?;
            return match self.intent {
                Intent::Add => changes.into_iter().try_for_each(|it| self.add(outpost, it)),
                _ => outpost.write(changes).map(drop),
            };
        }
        let _turn = outpost.take_turn(target.slot);
        let (keys, found, watch) = match self.intent {
            Intent::Tag(tag) => self.watch_tag(outpost, tag)?,
            // A whole slot's keys may be anywhere on the server, where no one watch covers them.
            _ if keys.is_empty() => {
                let (keys, found) = self.fetch(outpost, target)?;
                let ((), changes) = outpost.scratch.run(Loan::new(target.slot, &keys, found), f)?;
                return outpost.write(changes).map(drop);
            }
            _ => outpost.server.watch(&keys).map(|(found, watch)| (keys, found, watch))?,
        };
        let loan = Loan { is_current: true, ..Loan::new(target.slot, &keys, found) };
        let ((), changes) = outpost.scratch.run(loan, f)?;
        self.commit(outpost, watch, changes, &keys[0])
    }

    pub(super) fn commit(
        &self,
        outpost: &Outpost<V>,
        watch: Box<dyn Watch>,
        changes: Vec<KeyChange>,
        some_key: &[u8],
    ) -> Result<()> {
        let committed = outpost.commit(watch, changes)?;
        self.was_beaten.store(!committed, SeqCst);
        if committed { Ok(()) } else { Err(beaten(some_key)) }
    }

    /// The target's keys and what they hold: at one moment, if the server keeps them in one slot.
    #[allow(clippy::type_complexity, reason = "two lists of one length")]
    fn fetch(
        &self,
        outpost: &Outpost<V>,
        target: Target<'_>,
    ) -> Result<(Vec<Vec<u8>>, Vec<Option<Stored>>)> {
        let keys = match (target.keys, self.intent) {
            (Some(_), _) | (_, Intent::LocalOnly) => named_keys(target),
            (None, Intent::Sweep(listing)) => listing.keys_of(outpost, target.slot)?,
            (None, _) => outpost.keys(&target.slot.into(), None)?.into_iter().collect(),
        };
        let found = match (keys.len() > 1).then(|| outpost.server.watch(&keys)) {
            Some(Err(error)) if error.kind() == ErrorKind::CrossSlot && target.keys.is_none() => {
                outpost.server.read(&keys)?
            }
            Some(watched) => watched?.0,
            None => outpost.server.read(&keys)?,
        };
        Ok((keys, found))
    }

    /// Watches every key of a tag. A server cannot watch a tag itself, so its keys are listed
    /// before the watch begins, and again after it.
    pub(super) fn watch_tag(&self, outpost: &Outpost<V>, tag: &HashedTag) -> Result<Watched> {
        // A watch needs a key, though the tag may have none.
        let bare = [b"{", tag.bytes(), b"}"].concat();
        let (slots, mut race) = (SlotSet::from(tag.slot()), None);
        let mut listed = outpost.keys(&slots, Some(tag.bytes()))?;
        loop {
            listed.insert(bare.clone());
            let keys: Vec<_> = listed.iter().cloned().collect();
            let (found, watch) = outpost.server.watch(&keys)?;
            listed.extend(outpost.keys(&slots, Some(tag.bytes()))?);
            if listed.len() == keys.len() {
                return Ok((keys, found, watch));
            }
            if !try_again(&mut race, self.client.max_wait) {
                return Err(beaten(&bare));
            }
        }
    }

    fn add(&self, outpost: &Outpost<V>, (key, change): KeyChange) -> Result<()> {
        if let Change::Put(stored) = &change
            && outpost.write(vec![(key.clone(), Change::Add(stored.clone()))])? == [true]
        {
            return Ok(());
        }
        // What is in the way may have expired by our clock.
        let (found, watch) = outpost.server.watch(std::slice::from_ref(&key))?;
        let is_free = !found.iter().flatten().any(|stored| outpost.scratch.is_live(stored));
        if is_free && outpost.commit(watch, vec![(key.clone(), change)])? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::KeyExists, format!("the key {} exists", quoted(&key))))
    }
}

impl Listing {
    fn keys_of<V>(&self, outpost: &Outpost<V>, slot: Slot) -> Result<Vec<Vec<u8>>> {
        let mut listed = self.0.lock();
        if !listed.contains_key(&slot) {
            let slots: SlotSet =
                outpost.slots().iter().filter(|it| !listed.contains_key(it)).collect();
            let keys = outpost.keys(&slots, None)?;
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

fn beaten(key: &[u8]) -> Error {
    let message = format!(
        "{} or another key of the call changed on the server meanwhile, and the call had no effect",
        quoted(key)
    );
    Error::new(ErrorKind::Conflict, message)
}
