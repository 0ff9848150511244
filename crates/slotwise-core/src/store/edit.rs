//! Changing a value in place in a locked slot.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use super::SlotWriter;
use crate::{
    Result,
    capacity::Usage,
    change::{Edit, KeyChange, Payload, Staged},
    key::HashedKey,
    table::{Entry, Meta},
};

impl<V> SlotWriter<'_, V> {
    /// Changes a live value in place, keeping its deadline and labels. `None` if there is none.
    ///
    /// If `change` panics, the value stays as it was left. If the weigher does, it is removed.
    ///
    /// # Errors
    /// [`ErrorKind::TooLarge`] or [`ErrorKind::Full`] if the value has outgrown the room that it can
    /// get, or the log's error if it cannot be logged. It is removed, unless the log refuses at once.
    pub fn modify<R>(
        &mut self,
        key: HashedKey<'_>,
        change: impl FnOnce(&mut V) -> R,
    ) -> Result<Option<R>> {
        self.check_log_room(key.bytes().len())?;
        self.change_in_place(key, change, None)
    }

    /// [`modify`](Self::modify) by a deterministic edit, which the journal and the log carry instead of
    /// the value. The weigher runs again, so it should be quick. False if there is no live value.
    pub fn edit(&mut self, key: HashedKey<'_>, edit: impl Edit<V> + 'static) -> Result<bool> {
        let edited = if self.partition.batch.is_some() {
            let edit: Arc<dyn Edit<V>> = Arc::new(edit);
            self.change_in_place(key, |value| edit.apply(value), Some(edit.clone()))
        } else {
            self.change_in_place(key, |value| edit.apply(value), None)
        };
        Ok(edited?.is_some())
    }

    /// Fails unless the log, if there is one, can take this many more bytes for the slot.
    #[inline]
    pub fn check_log_room(&self, bytes: usize) -> Result<()> {
        self.partition.log().map_or(Ok(()), |log| log.reserve_space(self.slot, bytes))
    }

    /// Readies an edit for the journal, and for the log, whose codec must have edits.
    pub(crate) fn stage_edit(&self, edit: Arc<dyn Edit<V>>) -> Staged {
        let log = self.partition.log().map(|log| log.stage_edit(|out| edit.write(out)));
        Staged { log, journal: self.partition.journal().map(|it| it.stage(Payload::Edit(edit))) }
    }

    /// Commits a change that was made in place.
    pub(crate) fn commit_edit(&mut self, key: HashedKey<'_>, heap_bytes: u64, staged: Staged) {
        let Some(entry) = self.find_mut(key) else { return };
        let before = entry.weight();
        entry.set_meta(Meta { heap_bytes, ..entry.meta() });
        let after = entry.weight();
        self.note_own(key, after);
        self.partition.deferred.may_exceed_bounds |= after > before;
        self.commit(
            key,
            KeyChange::Edited(staged),
            Usage::entry(before),
            Usage::entry(after),
            None,
        );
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
        let reweighed = panic::catch_unwind(AssertUnwindSafe(|| self.reweigh(key, edit)));
        if !matches!(reweighed, Ok(Ok(()))) {
            self.remove(key);
        }
        let result = result.unwrap_or_else(|panic| panic::resume_unwind(panic));
        reweighed.unwrap_or_else(|panic| panic::resume_unwind(panic)).map(|()| Some(result))
    }

    fn reweigh(&mut self, key: HashedKey<'_>, edit: Option<Arc<dyn Edit<V>>>) -> Result<()> {
        let Some(entry) = self.reader().find(key) else { return Ok(()) };
        let heap_bytes =
            self.config().heap_bytes(key.bytes(), entry.value(), entry.meta(), entry.labels());
        self.check_room([key], Usage::entry(Entry::<V>::weight_of(key.bytes(), heap_bytes)))?;
        let staged = match edit.filter(|_| self.partition.log().is_none_or(|log| log.takes_edits()))
        {
            Some(edit) => self.stage_edit(edit),
            None => self
                .reader()
                .find(key)
                .map_or(Ok(<_>::default()), |it| self.stage(key, it.value()))?,
        };
        self.commit_edit(key, heap_bytes, staged);
        Ok(())
    }
}
