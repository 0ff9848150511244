//! Storing values in a locked slot.
//!
//! An app's code runs first, in [`SlotWriter::prepare`]. Only its test for pinned entries runs later,
//! and a panic there is put off. So a write, or a transaction's many, is never left half done.

use std::{
    mem,
    panic::{self, AssertUnwindSafe},
};

use super::{NeedsSpace, SlotWriter, evictor::Evictor, room::all_pinned};
use crate::{
    Cause, Error, ErrorKind, Result, Slot,
    capacity::{Usage, eviction::Stuck},
    change::{KeyChange, Origin, Staged},
    key::HashedKey,
    label::Labels,
    table::{Entry, Meta},
    time::{Lifetime, Time, Timestamp},
};

/// A value that has been weighed, given its deadlines and, for the journal and the log, copied.
///
/// It is good for the writer that made it.
#[derive(Debug, Default)]
pub struct Prepared {
    /// The deadlines. A restore may change them; the weight must stay.
    pub(crate) meta: Meta,
    /// How hot the entry was where it comes from. `None` makes it a new key, on probation.
    pub(crate) hotness: Option<u8>,
    labels: Option<Labels>,
    staged: Staged,
    /// Whether its deadline has passed already, so that it deserves no room.
    has_expired: bool,
}

impl Prepared {
    /// The room that it takes under this key, as a value of type `V`.
    #[inline(always)]
    pub fn usage<V>(&self, key: HashedKey<'_>) -> Usage {
        Usage::entry(Entry::<V>::weight_of(key.bytes(), self.meta.heap_bytes))
    }
}

impl<V> SlotWriter<'_, V> {
    /// Runs the app's closures for a value, and changes nothing.
    ///
    /// # Errors
    /// [`ErrorKind::TooLarge`] if the entry can never fit, and those of the log, which encodes it.
    #[inline(always)]
    pub fn prepare(
        &self,
        key: HashedKey<'_>,
        value: &V,
        lifetime: Lifetime,
        labels: Option<Labels>,
    ) -> Result<Prepared> {
        let config = self.config();
        let (mut meta, mut has_expired) = (Meta::default(), false);
        if config.needs_prepare || lifetime != Lifetime::Default || labels.is_some() {
            meta.deadline = config.deadline(key.bytes(), value, lifetime);
            meta.idle_deadline = config.options.time_to_idle.map(|idle| config.time.after(idle));
            meta.refresh_at = config.options.refresh_after.map(|age| config.time.after(age));
            meta.heap_bytes = config.heap_bytes(key.bytes(), value, meta, labels.as_ref());
            has_expired = match lifetime {
                Lifetime::Until(deadline) => self.reader().has_passed(deadline),
                _ => meta.deadline == Some(Timestamp::MIN),
            };
        }
        self.check_entry(key, meta.heap_bytes)?;
        let staged = self.stage(key, value)?;
        Ok(Prepared { meta, hotness: None, labels, staged, has_expired })
    }

    /// Fails if this much can never fit.
    pub fn check_fits(&self, need: Usage) -> Result<()> {
        self.store().budget.check_fits(need)
    }

    /// [`check_fits`](Self::check_fits) for entries that will replace those of `keys`. It also fails
    /// if pinned entries have their room, which it finds out by evicting others.
    #[inline]
    pub fn check_room<'k>(
        &mut self,
        keys: impl IntoIterator<Item = HashedKey<'k>>,
        need: Usage,
    ) -> Result<()> {
        self.check_fits(need)?;
        let is_refused = self.config().options.is_pinned.is_some()
            && self.make_room_to_replace(&Vec::from_iter(keys), need) == Err(Stuck::AllPinned);
        if is_refused { Err(all_pinned()) } else { Ok(()) }
    }

    /// Stores a value now. Room is made after the lock, and not by evicting what this writer put.
    #[inline]
    pub fn put(&mut self, key: HashedKey<'_>, value: V, prepared: Prepared) {
        self.note_own(key, prepared.usage::<V>(key).bytes);
        self.partition.deferred.may_exceed_bounds = true;
        if self.place(key, value, prepared, false).is_err() {
            unreachable!("only a write that makes its room first can fail");
        }
    }

    /// Makes room and then stores `value`, so that no bound is ever exceeded.
    ///
    /// If making room would mean waiting, the value stays. Wait for the [`NeedsSpace`] with no lock
    /// held, and spend that room before the next try.
    ///
    /// # Errors
    /// Those of [`prepare`](Self::prepare).
    #[inline(always)]
    pub(crate) fn try_insert(
        &mut self,
        key: HashedKey<'_>,
        value: &mut Option<V>,
        lifetime: Lifetime,
        labels: Option<&Labels>,
    ) -> Result<Option<NeedsSpace<V>>> {
        let Some(unstored) = value else { return Ok(None) };
        let prepared = self.prepare(key, unstored, lifetime, labels.cloned())?;
        let need = prepared.usage::<V>(key);
        self.try_put(key, value, prepared);
        Ok(value.is_some().then(|| NeedsSpace::new(self.store(), key.slot(), need)))
    }

    /// [`try_insert`](Self::try_insert) where no option gives entries a time or a weight, so that
    /// the compiler can leave out most of it. If `value` stays, try that to learn why.
    #[inline(always)]
    pub(crate) fn try_insert_plain(&mut self, key: HashedKey<'_>, value: &mut Option<V>) {
        if let Some(unstored) = value
            && self.check_entry(key, 0).is_ok()
        {
            let staged = self.stage_copy(unstored);
            self.try_put(key, value, Prepared { staged, ..Prepared::default() });
        }
    }

    /// Stores a prepared value within the bounds. It stays if making room would mean waiting.
    #[inline(always)]
    pub(crate) fn try_put(
        &mut self,
        key: HashedKey<'_>,
        value: &mut Option<V>,
        prepared: Prepared,
    ) {
        if let Some(unstored) = value.take() {
            *value = self.place(key, unstored, prepared, true).err();
        }
    }

    /// [`prepare`](Self::prepare) and [`put`](Self::put). On an error the key does not change.
    pub fn set(&mut self, key: HashedKey<'_>, value: V, lifetime: Lifetime) -> Result<()> {
        self.set_labelled(key, value, lifetime, None)
    }

    /// [`set`](Self::set), with labels.
    pub fn set_labelled(
        &mut self,
        key: HashedKey<'_>,
        value: V,
        lifetime: Lifetime,
        labels: Option<Labels>,
    ) -> Result<()> {
        let prepare = || {
            let prepared = self.prepare(key, &value, lifetime, labels)?;
            if !prepared.has_expired {
                self.check_room([key], prepared.usage::<V>(key))?;
            }
            Ok(prepared)
        };
        match panic::catch_unwind(AssertUnwindSafe(prepare)) {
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

    /// [`put`](Self::put)s an entry from a sibling store, with all that describes it. It is for
    /// origins that the log does not hear.
    pub fn put_entry(&mut self, entry: Entry<V>) {
        let prepared = Prepared {
            meta: entry.meta(),
            hotness: Some(entry.hotness()),
            labels: entry.labels().cloned(),
            staged: self.stage_copy(entry.value()),
            has_expired: false,
        };
        entry.open(|key, value| self.put(self.config().key(key), value, prepared));
    }

    /// Asks that making room after this writer spare a key that it only read, if the rest leaves
    /// room for that.
    pub fn spare(&mut self, key: HashedKey<'_>) {
        if self.partition.deferred.may_exceed_bounds
            && let Some(weight) = self.reader().find(key).map(Entry::weight)
        {
            self.note_own(key, weight);
        }
    }

    /// Takes free room, evicting nothing, until this writer has `need`. False if there is too
    /// little. What its puts do not use goes back when it ends.
    #[inline]
    pub(crate) fn claim_free_room(&mut self, need: Usage) -> bool {
        self.store().budget.cover(&mut self.partition.deferred.credit, need)
    }

    /// Prepares the table for this many more entries.
    pub(crate) fn reserve_table(&mut self, additional: usize) {
        let hasher = &self.config().hasher;
        self.partition.reshape(|it, _| it.reserve(it.len().saturating_add(additional), hasher));
    }

    #[inline(always)]
    fn check_entry(&self, key: HashedKey<'_>, heap_bytes: u64) -> Result<()> {
        if key.bytes().len() > Entry::<V>::MAX_KEY_LEN {
            return Err(key_too_long(key.bytes().len()));
        }
        self.store().budget.check_fits(Usage::entry(Entry::<V>::weight_of(key.bytes(), heap_bytes)))
    }

    /// Readies a value for the journal and the log.
    #[inline(always)]
    pub(super) fn stage(&self, key: HashedKey<'_>, value: &V) -> Result<Staged> {
        match self.partition.batch.is_some() {
            true => self.stage_in_batches(key.slot(), key.bytes().len(), value),
            false => Ok(Staged::default()),
        }
    }

    #[inline(never)]
    fn stage_in_batches(&self, slot: Slot, key_len: usize, value: &V) -> Result<Staged> {
        let log = self.partition.log().map(|log| log.stage_value(slot, key_len, value));
        Ok(Staged { log: log.transpose()?, ..self.stage_copy(value) })
    }

    /// Readies a value for the journal alone.
    #[inline(always)]
    fn stage_copy(&self, value: &V) -> Staged {
        Staged { journal: self.partition.journal().map(|it| it.stage_copy(value)), log: None }
    }

    #[inline]
    pub(super) fn note_own(&mut self, key: HashedKey<'_>, weight: u64) {
        let key = self.config().hasher.fingerprint(key.bytes());
        self.partition.deferred.own.push((key, weight));
    }

    /// Makes the room that entries of this usage need beyond what those of `keys` have.
    #[inline(never)]
    fn make_room_to_replace(&mut self, keys: &[HashedKey<'_>], need: Usage) -> Result<(), Stuck> {
        let held = keys.iter().filter_map(|&key| self.reader().find(key));
        let held = held.fold(Usage::NONE, |sum, entry| sum + Usage::entry(entry.weight()));
        let need = Usage {
            entries: need.entries.saturating_sub(held.entries),
            bytes: need.bytes.saturating_sub(held.bytes),
        };
        let hasher = &self.config().hasher;
        let spared = keys.iter().map(|key| hasher.fingerprint(key.bytes()));
        Evictor(&mut self.partition).make_room_sparing(need, spared)
    }

    /// Puts a value in the table. With `makes_room`, it comes back if that would mean waiting.
    #[inline(always)]
    fn place(
        &mut self,
        key: HashedKey<'_>,
        value: V,
        prepared: Prepared,
        makes_room: bool,
    ) -> Result<(), V> {
        let after = prepared.usage::<V>(key);
        let Prepared { meta, hotness, labels, staged, has_expired } = prepared;
        let makes_room = makes_room && !has_expired && self.partition.origin != Origin::Master;
        if makes_room && meta.heap_bytes > 0 && !self.make_room_to_grow(key, after) {
            return Err(value);
        }
        let (store, now) = (self.store(), self.now);
        let mut before = Usage::NONE;
        // As in a read, the key is compared outside the search.
        let table = &mut self.partition.data.table;
        let found = match table.find_mut(key.hash(), |_| true) {
            Some(other) if !other.has_key(key) => table.get_mut(key.bytes(), key.hash()),
            first => first,
        };
        if let Some(entry) = found {
            let had_expired = entry.can_expire() && is_expired(entry, &store.config.time, now);
            before = Usage::entry(Entry::<V>::weight_of(key.bytes(), entry.heap_bytes()));
            let old = mem::replace(&mut entry.value, value);
            entry.describe(meta, labels);
            store.note_use(entry, key.position());
            if had_expired {
                self.commit(
                    key,
                    KeyChange::Removed(Cause::Expired),
                    Usage::NONE,
                    Usage::NONE,
                    None,
                );
            }
            let cause = if had_expired { Cause::Expired } else { Cause::Replaced };
            self.partition.depart(key.bytes(), old, cause);
        } else {
            let evictor = Evictor(&mut self.partition);
            let Some(marks) = evictor.admit(key.position(), after.bytes, hotness, makes_room)
            else {
                return Err(value);
            };
            self.partition.insert(key.hash(), Entry::new(key, value, meta, labels, marks));
        }
        self.commit(key, KeyChange::Stored(staged), before, after, meta.expires_at());
        if has_expired {
            self.purge(key);
        }
        Ok(())
    }

    /// Makes room for a key's value, if it has one, to be replaced by a heavier one.
    #[inline]
    fn make_room_to_grow(&mut self, key: HashedKey<'_>, after: Usage) -> bool {
        let grows = self.reader().find(key).is_some_and(|entry| entry.weight() < after.bytes);
        !grows || self.make_room_to_replace(&[key], after).is_ok()
    }
}

#[inline(never)]
fn is_expired<V>(entry: &Entry<V>, time: &Time, frozen: Option<Timestamp>) -> bool {
    entry.expires_at().is_some_and(|deadline| time.has_passed(deadline, frozen))
}

#[cold]
fn key_too_long(len: usize) -> Error {
    Error::new(ErrorKind::TooLarge, format!("a key of {len} bytes is over the limit of 512 MiB"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        config::{Options, StoreConfig},
        key::Position,
        store::Store,
    };

    #[test]
    fn a_key_may_have_512_mib_and_no_more() {
        let store = Store::<()>::new(StoreConfig::new(Options::default()));
        // The zeros take no memory, since nothing hashes them.
        let zeros = vec![0; (512 << 20) + 1];
        let [longest, too_long] = [&zeros[1..], &zeros].map(|key| {
            let key = HashedKey::from_parts(key, Position::new(Slot::FIRST, 0));
            store.write_slot(Slot::FIRST, |slot| slot.prepare(key, &(), Lifetime::Default, None))
        });
        assert!(longest.is_ok() && too_long.unwrap_err().to_string().contains("512 MiB"));
    }
}
