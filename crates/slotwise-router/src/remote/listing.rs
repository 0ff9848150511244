//! Listing a server's keys.

use std::{collections::HashSet, slice};

use slotwise_core::{ErrorKind, Result, Slot, raw::Entry};

use super::{
    RemoteBackend,
    protocol::{ListCursor, Remote, Wanted},
    record::Record,
    scratch::Fetched,
};
use crate::SlotSet;

/// How often a listing starts again because its server has restarted.
const MAX_RESTARTS: u32 = 3;

/// The rest of a listing. A key may come twice.
pub(crate) struct Pages<'a> {
    server: &'a dyn Remote,
    wanted: Wanted<'a>,
    next: Option<ListCursor>,
    restarts: u32,
}

impl Pages<'_> {
    pub async fn next(&mut self) -> Result<Option<Vec<Vec<u8>>>> {
        while let Some(cursor) = self.next {
            match self.server.list(self.wanted, cursor).await {
                Err(error)
                    if error.kind() == ErrorKind::Conflict && self.restarts < MAX_RESTARTS =>
                {
                    (self.next, self.restarts) = (Some(ListCursor::START), self.restarts + 1);
                }
                page => {
                    let page = page?;
                    self.next = page.next;
                    return Ok(Some(page.keys));
                }
            }
        }
        Ok(None)
    }
}

impl<V: Send + Sync + 'static> RemoteBackend<V> {
    pub fn pages<'a>(&'a self, wanted: Wanted<'a>) -> Pages<'a> {
        let next = Some(ListCursor::START).filter(|_| !wanted.slots.is_empty());
        Pages { server: &*self.server, wanted, next, restarts: 0 }
    }

    /// The keys in `slots`, or those of them that have a tag.
    pub async fn keys(&self, slots: &SlotSet, tag: Option<&[u8]>) -> Result<HashSet<Vec<u8>>> {
        let (mut pages, mut keys) = (self.pages(Wanted { slots, tag, side: None }), HashSet::new());
        while let Some(page) = pages.next().await? {
            keys.extend(page);
        }
        Ok(keys)
    }

    /// About how many keys it serves.
    pub async fn count(&self) -> Result<usize> {
        let (slots, features) = (self.slots(), self.features);
        let has_sides =
            self.scratch.sides.len() > 0 || features.lease_time.is_some() || features.indexes_tags;
        if !has_sides && let Some(count) = self.server.count_all(&slots).await {
            return Ok(count);
        }
        let (mut pages, mut count) =
            (self.pages(Wanted { slots: &slots, tag: None, side: None }), 0);
        let mut restarts = 0;
        while let Some(page) = pages.next().await? {
            count = page.len() + if pages.restarts == restarts { count } else { 0 };
            restarts = pages.restarts;
        }
        Ok(count)
    }

    /// Those of the keys that have not expired by a clock of the app's own.
    pub fn live_keys(&self, keys: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        if !self.scratch.deadlines.has_own_clock() {
            return Ok(keys);
        }
        Ok(self.live(keys)?.map(|(key, _)| key).collect())
    }

    /// The entries of those of the keys that are still there, each as `item` shows it.
    pub fn entries<T>(&self, keys: Vec<Vec<u8>>, item: impl Fn(&Entry<V>) -> T) -> Result<Vec<T>> {
        let show = |(key, record): (Vec<u8>, _)| {
            let found = [Some(record)];
            let fetched = Fetched::new(Slot::of(&key), slice::from_ref(&key), &found);
            let shown = self.scratch.run(fetched, |slot| slot.reader().entries().next().map(&item));
            shown.map(|(shown, _)| shown).transpose()
        };
        self.live(keys)?.filter_map(show).collect()
    }

    fn live(&self, keys: Vec<Vec<u8>>) -> Result<impl Iterator<Item = (Vec<u8>, Record)>> {
        let found = self.wait(self.records(&keys))?;
        let found = keys.into_iter().zip(found).filter_map(|(key, record)| Some((key, record?)));
        Ok(found.filter(|(key, record)| self.scratch.deadlines.is_live(key, record)))
    }
}
