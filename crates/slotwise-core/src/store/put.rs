//! Storing and editing values in a locked slot.
//!
//! All of a user's code runs first, in [`SlotWriter::prepare`]. What follows cannot panic, so a
//! write, or a transaction's many, is never left half done.

use std::{
    marker::PhantomData,
    mem,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use super::{Edit, Effect, NeedsSpace, SlotWriter, Usage, commit::Change};
use crate::{
    Cause, Error, ErrorKind, Result,
    key::HashedKey,
    table::{Entry, Meta},
    time::{Lifetime, Time, Timestamp},
};

/// A value that has been weighed, given its deadlines and, for the journal, copied.
///
/// It is good for the writer that made it.
#[derive(Debug)]
pub struct Prepared<V> {
    /// The deadlines. A restore may change them; the weight must stay.
    pub meta: Meta,
    /// How hot the entry was where it comes from. `None` makes it a new key, on probation.
    pub hotness: Option<u8>,
    /// Where the writer keeps the journal's clone.
    copy: Option<usize>,
    value: PhantomData<fn(V)>,
}

impl<V> Prepared<V> {
    /// The room that it takes under this key.
    pub fn usage(&self, key: HashedKey<'_>) -> Usage {
        Usage::entry(Entry::<V>::weight_of(key.bytes(), self.meta.heap_bytes))
    }
}

impl<V> SlotWriter<'_, V> {
    /// Runs the user's closures for a value, and changes nothing.
    ///
    /// # Errors
    /// [`ErrorKind::TooLarge`] if the entry can never fit.
    #[inline(always)]
    pub fn prepare(
        &self,
        key: HashedKey<'_>,
        value: &V,
        lifetime: Lifetime,
    ) -> Result<Prepared<V>> {
        let config = &self.store.config;
        let heap_bytes = self.weigh(key, value)?;
        let mut meta = Meta { heap_bytes, ..Meta::default() };
        if config.has_lifetimes || lifetime != Lifetime::Default {
            meta.deadline = config.deadline(key.bytes(), value, lifetime);
            meta.idle_deadline = config.options.time_to_idle.map(|idle| config.time.after(idle));
            meta.refresh_at = config.options.refresh_after.map(|age| config.time.after(age));
        }
        Ok(self.prepared(value, meta, None))
    }

    /// Fails if this much can never fit.
    pub fn check_fits(&self, need: Usage) -> Result<()> {
        self.store.budget.check_fits(need)
    }

    /// Stores a value now. Room is made after the lock, and not by evicting what this writer put.
    #[inline]
    pub fn put(&mut self, key: HashedKey<'_>, value: V, prepared: Prepared<V>) {
        self.note_own(key, prepared.usage(key).bytes);
        self.ledger.grew = true;
        if self.place(key, value, prepared, false).is_err() {
            unreachable!("only a write within the bounds waits for room");
        }
    }

    /// Makes room and then stores a value, so that no bound is ever exceeded.
    ///
    /// # Errors
    /// The value comes back if making room would mean waiting. Wait for the [`NeedsSpace`] with no
    /// lock held, and [`spend`](Self::spend) that room before the next try.
    #[inline(always)]
    pub fn try_put(
        &mut self,
        key: HashedKey<'_>,
        value: V,
        prepared: Prepared<V>,
    ) -> Result<(), (V, NeedsSpace<V>)> {
        let need = prepared.usage(key);
        let within_bounds = !self.store.is_follower();
        self.place(key, value, prepared, within_bounds)
            .map_err(|value| (value, self.shortfall(need)))
    }

    /// [`prepare`](Self::prepare) and [`put`](Self::put). On an error nothing changes.
    pub fn set(&mut self, key: HashedKey<'_>, value: V, lifetime: Lifetime) -> Result<()> {
        match panic::catch_unwind(AssertUnwindSafe(|| self.prepare(key, &value, lifetime))) {
            Ok(Ok(prepared)) => {
                self.put(key, value, prepared);
                Ok(())
            }
            failed => {
                self.drop_later(value);
                failed.unwrap_or_else(|panic| panic::resume_unwind(panic)).map(drop)
            }
        }
    }

    /// [`put`](Self::put)s an entry from a sibling store, with its deadlines, weight and hotness.
    pub fn put_entry(&mut self, entry: Entry<V>) {
        let prepared = self.prepared(entry.value(), entry.meta(), Some(entry.hotness()));
        let key = crate::KeyBuf::of(entry.key());
        let key = HashedKey::from_parts(&key, self.slot, self.store.config.hasher.hash(&key));
        self.put(key, entry.value, prepared);
    }

    /// Asks that making room after this writer spare a key that it only read, if the rest leaves
    /// room for that.
    pub fn spare(&mut self, key: HashedKey<'_>) {
        if self.ledger.grew
            && let Some(weight) = self.reader().find(key).map(Entry::weight)
        {
            self.note_own(key, weight);
        }
    }

    #[inline]
    fn note_own(&mut self, key: HashedKey<'_>, weight: u64) {
        self.ledger.own.push((self.store.config.hasher.fingerprint(key.bytes()), weight));
    }

    /// Changes a live value in place, keeping its deadline. `None` if there is none.
    ///
    /// If `change` panics, the value stays as it was left. If the weigher does, it is removed.
    ///
    /// # Errors
    /// [`ErrorKind::TooLarge`] if the value has outgrown the store. It is removed.
    pub fn modify<R>(
        &mut self,
        key: HashedKey<'_>,
        change: impl FnOnce(&mut V) -> R,
    ) -> Result<Option<R>> {
        self.change_in_place(key, change, None)
    }

    /// [`modify`](Self::modify) by a deterministic edit, which the journal carries instead of the
    /// value. The weigher runs again, so it should be quick. False if there is no live value.
    pub fn edit(&mut self, key: HashedKey<'_>, edit: impl Edit<V> + 'static) -> Result<bool> {
        let edited = if self.pending.is_some() {
            let edit: Arc<dyn Edit<V>> = Arc::new(edit);
            self.change_in_place(key, |value| edit.apply(value), Some(edit.clone()))
        } else {
            self.change_in_place(key, |value| edit.apply(value), None)
        };
        Ok(edited?.is_some())
    }

    fn change_in_place<R>(
        &mut self,
        key: HashedKey<'_>,
        change: impl FnOnce(&mut V) -> R,
        edit: Option<Arc<dyn Edit<V>>>,
    ) -> Result<Option<R>> {
        let is_live = self.reader().touch(key).is_some();
        let Some(entry) = self.find_mut(key).filter(|_| is_live) else { return Ok(None) };
        let result = panic::catch_unwind(AssertUnwindSafe(|| change(&mut entry.value)));
        let edit = edit.filter(|_| result.is_ok());
        let accounted =
            panic::catch_unwind(AssertUnwindSafe(|| self.account_for_change(key, edit)));
        if !matches!(accounted, Ok(Ok(()))) {
            self.remove(key);
        }
        let result = result.unwrap_or_else(|panic| panic::resume_unwind(panic));
        accounted.unwrap_or_else(|panic| panic::resume_unwind(panic)).map(|()| Some(result))
    }

    fn account_for_change(
        &mut self,
        key: HashedKey<'_>,
        edit: Option<Arc<dyn Edit<V>>>,
    ) -> Result<()> {
        let Some(entry) = self.reader().find(key) else { return Ok(()) };
        let heap_bytes = self.weigh(key, entry.value())?;
        let effect = match edit {
            Some(edit) => Some(Effect::Edit { key: key.bytes().into(), edit, heap_bytes }),
            None => self.copy(entry.value()).map(|copy| {
                let meta = Meta { heap_bytes, ..entry.meta() };
                Effect::Put(Entry::new(key.bytes(), copy, meta, entry.hotness()))
            }),
        };
        self.reweigh(key, heap_bytes);
        if let Some(effect) = effect {
            self.record(|| effect);
        }
        Ok(())
    }

    /// Commits a change that was made in place.
    pub(super) fn reweigh(&mut self, key: HashedKey<'_>, heap_bytes: u64) {
        let Some(entry) = self.find_mut(key) else { return };
        let before = entry.weight();
        entry.set_meta(Meta { heap_bytes, ..entry.meta() });
        let after = entry.weight();
        self.note_own(key, after);
        self.ledger.grew |= after > before;
        self.commit(key, Some(before), Some(after), None, Change::Edited);
    }

    #[inline(always)]
    fn weigh(&self, key: HashedKey<'_>, value: &V) -> Result<u64> {
        if key.bytes().len() > Entry::<V>::MAX_KEY_LEN {
            return Err(key_too_long(key.bytes().len()));
        }
        let weigher = self.store.config.options.weigher.as_ref();
        let heap_bytes = weigher.map_or(0, |weigh| weigh(key.bytes(), value) as u64);
        self.check_fits(Usage::entry(Entry::<V>::weight_of(key.bytes(), heap_bytes)))?;
        Ok(heap_bytes)
    }

    #[inline(always)]
    fn prepared(&self, value: &V, meta: Meta, hotness: Option<u8>) -> Prepared<V> {
        let copy = self.pending.as_ref().and_then(|pending| Some(pending.keep(self.copy(value)?)));
        Prepared { meta, hotness, copy, value: PhantomData }
    }

    /// Puts a value in the table. It comes back if it must stay `within_bounds` and cannot.
    #[inline(always)]
    fn place(
        &mut self,
        key: HashedKey<'_>,
        value: V,
        prepared: Prepared<V>,
        within_bounds: bool,
    ) -> Result<(), V> {
        let Prepared { meta, hotness, copy, .. } = prepared;
        let weight = Entry::<V>::weight_of(key.bytes(), meta.heap_bytes);
        if within_bounds && meta.heap_bytes > 0 && !self.make_room_to_grow(key, weight) {
            return Err(value);
        }
        let (time, now) = (&self.store.config.time, self.now);
        match self.data.table.get_mut(key.hash(), key.bytes()) {
            Some(entry) => {
                let has_expired = entry.can_expire() && has_expired(entry, time, now);
                let before = Entry::<V>::weight_of(key.bytes(), entry.heap_bytes());
                let old = mem::replace(&mut entry.value, value);
                entry.set_meta(meta);
                entry.warm();
                if has_expired && !self.is_quiet {
                    self.announce(key.bytes(), Change::Left(Cause::Expired));
                }
                let cause = if has_expired { Cause::Expired } else { Cause::Replaced };
                self.depart(key.bytes(), old, cause);
                self.commit(key, Some(before), Some(weight), meta.expires_at(), Change::Stored);
            }
            None => self.create(key, value, meta, hotness, within_bounds)?,
        }
        if let Some(copy) = copy.and_then(|place| self.pending.as_mut()?.take(place)) {
            self.record(|| Effect::Put(Entry::new(key.bytes(), copy, meta, hotness.unwrap_or(0))));
        }
        Ok(())
    }

    /// [`place`](Self::place), for a key that has no entry.
    #[inline(always)]
    pub(super) fn create(
        &mut self,
        key: HashedKey<'_>,
        value: V,
        meta: Meta,
        hotness: Option<u8>,
        within_bounds: bool,
    ) -> Result<(), V> {
        let entry = Entry::new(key.bytes(), value, meta, hotness.unwrap_or(0));
        let weight = Entry::<V>::weight_of(key.bytes(), meta.heap_bytes);
        self.add(key.hash(), entry, weight, hotness, within_bounds)?;
        self.commit(key, None, Some(weight), meta.expires_at(), Change::Stored);
        Ok(())
    }
}

#[inline(never)]
fn has_expired<V>(entry: &Entry<V>, time: &Time, frozen: Option<Timestamp>) -> bool {
    entry.expires_at().is_some_and(|deadline| time.has_passed(deadline, frozen))
}

#[cold]
fn key_too_long(len: usize) -> Error {
    Error::new(ErrorKind::TooLarge, format!("a key of {len} bytes is over the limit of 512 MiB"))
}
