//! Entries that come from a snapshot or a migration batch, and so have a past.

use super::{Prepared, SlotWriter, Usage};
use crate::{
    Result,
    format::entry_head::Times,
    key::HashedKey,
    table::Meta,
    time::{Lifetime, Timestamp, WallOffset},
};

impl Times {
    /// An entry's times, as dates.
    #[inline]
    pub(crate) fn of(meta: Meta, wall: WallOffset) -> Self {
        let date = |time: Option<Timestamp>| time.map(|time| wall.unix_millis(time));
        Self {
            deadline: date(meta.deadline),
            idle_deadline: date(meta.idle_deadline),
            refresh_at: date(meta.refresh_at),
        }
    }
}

impl<V> SlotWriter<'_, V> {
    /// [`prepare`](Self::prepare) for an entry that keeps its times and hotness. Arriving never
    /// gives it longer than it had, nor a longer idle time than this store allows.
    #[inline(always)]
    pub fn prepare_arrival(
        &self,
        key: HashedKey<'_>,
        value: &V,
        times: Times,
        hotness: u8,
    ) -> Result<Prepared<V>> {
        let mut prepared = self.prepare(key, value, Lifetime::Forever)?;
        let meta = &mut prepared.meta;
        // Where reads do not extend an idle deadline, it is a plain one.
        let deadline =
            if meta.idle_deadline.is_some() { times.deadline } else { times.expires_at() };
        let timestamp = |millis| self.config().wall_offset().timestamp_of_millis(millis);
        let no_later = |fresh: Timestamp, stored: Option<u64>| {
            stored.map_or(fresh, |stored| fresh.min(timestamp(stored)))
        };
        meta.deadline = deadline.map(timestamp);
        meta.idle_deadline = meta.idle_deadline.map(|fresh| no_later(fresh, times.idle_deadline));
        meta.refresh_at = meta.refresh_at.map(|fresh| no_later(fresh, times.refresh_at));
        prepared.hotness = Some(hotness);
        Ok(prepared)
    }

    /// Takes `value` and stores it, unless that would mean evicting. It stays with the caller
    /// otherwise, to be dropped with no lock held.
    pub fn put_in_free_room(
        &mut self,
        key: HashedKey<'_>,
        value: &mut Option<V>,
        lifetime: Lifetime,
    ) {
        if let Some(Ok(prepared)) = value.as_ref().map(|value| self.prepare(key, value, lifetime))
            && self.claim_free_room(prepared.usage(key))
        {
            *value =
                value.take().and_then(|value| Some(self.try_put(key, value, prepared).err()?.0));
        }
    }

    /// Takes free room, evicting nothing, until this writer has `need`. False if there is too
    /// little. What its puts do not use goes back when it ends.
    #[inline]
    pub fn claim_free_room(&mut self, need: Usage) -> bool {
        self.store.budget.cover(&mut self.ledger.credit, need)
    }
}
