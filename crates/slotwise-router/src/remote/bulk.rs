//! A client's calls on many keys, in a cluster that has remote shards.

use std::sync::atomic::Ordering::SeqCst;

use slotwise_core::{
    Cursor, Error, ErrorKind, Key, KeyBuf, Result, Slot,
    raw::{Entry, HashedTag, Lifetime, ops},
};

use super::{
    Intent, Outpost,
    outpost::BATCH,
    protocol::{Change, Stored},
    scratch::Loan,
};
use crate::{Client, SlotSet};

impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// Reads the remote keys in one pipeline a server.
    pub(crate) fn get_many_remote(&self, keys: &[impl Key]) -> Result<Vec<Option<V>>>
    where
        V: Clone,
    {
        let outposts = self.cluster.remotes.serving_any(keys.iter());
        if outposts.is_empty() {
            return ops::get_many(self, keys);
        }
        let keys: Vec<_> = keys.iter().map(|key| KeyBuf::of(key).to_vec()).collect();
        let mut values: Vec<Option<Option<V>>> = vec![None; keys.len()];
        for outpost in outposts {
            let (_call, slots) = (self.enter(&outpost)?, outpost.slots());
            let is_ours = |(_, key): &(usize, &Vec<u8>)| slots.contains(Slot::of(key));
            let (positions, theirs): (Vec<_>, Vec<_>) =
                keys.iter().enumerate().filter(is_ours).map(|(at, key)| (at, key.clone())).unzip();
            for (at, stored) in positions.into_iter().zip(outpost.server.read(&theirs)?) {
                let key = self.cluster.config.key(&keys[at]);
                let loan = Loan::new(key.slot(), &keys[at..=at], vec![stored]);
                let get = outpost
                    .scratch
                    .run(loan, |slot| slot.reader().get(key).map(Entry::value).cloned());
                values[at] = Some(get?.0);
            }
        }
        keys.iter()
            .zip(values)
            .map(|(key, value)| value.map_or_else(|| self.get(key), Ok))
            .collect()
    }

    /// Writes the remote keys in one pipeline a server, and gives the first error of any key.
    pub(crate) fn insert_many_remote<K: Key>(
        &self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        let mut entries = entries.into_iter().fuse();
        let mut outcome = Ok(());
        loop {
            let mut batch: Vec<_> = entries.by_ref().take(BATCH).collect();
            if batch.is_empty() {
                return outcome;
            }
            for outpost in self.cluster.remotes.serving_any(batch.iter().map(|(key, _)| key)) {
                let (_call, slots) = (self.enter(&outpost)?, outpost.slots());
                let mut changes = Vec::new();
                for (key, value) in batch.extract_if(.., |(key, _)| slots.contains(Slot::of(&*key)))
                {
                    let keys = [KeyBuf::of(key).to_vec()];
                    let key = self.cluster.config.key(&keys[0]);
                    let loan = Loan::blind(key.slot(), &keys);
                    let set =
                        outpost.scratch.run(loan, |slot| slot.set(key, value, Lifetime::Default));
                    outcome =
                        outcome.and(set.and_then(|(set, made)| set.map(|()| changes.extend(made))));
                }
                outpost.write(changes)?;
            }
            outcome = outcome.and(ops::insert_many(&self.with(Intent::Overwrite), batch)?);
        }
    }

    pub(crate) fn len_remote(&self) -> Result<usize> {
        let count = |outpost: &Outpost<V>| match outpost.slots() {
            slots if slots.is_empty() => Ok(0),
            slots => outpost.server.count(&slots),
        };
        self.cluster.remotes.all().iter().map(|outpost| count(outpost)).sum()
    }

    /// Local slots first, since keys that leave meanwhile are then met on the server.
    pub(crate) fn clear_everywhere(&self) -> Result<()> {
        let remotes = &self.cluster.remotes;
        loop {
            let returns = remotes.returns.load(SeqCst);
            ops::clear(&self.with(Intent::LocalOnly))?;
            for outpost in remotes.all() {
                outpost.pages(&outpost.slots(), None, |mut keys| {
                    let (_call, slots) = (self.enter(&outpost)?, outpost.slots());
                    keys.retain(|key| slots.contains(Slot::of(key)));
                    outpost
                        .write(keys.into_iter().map(|key| (key, Change::Remove)).collect())
                        .map(drop)
                })?;
            }
            if remotes.returns.load(SeqCst) == returns {
                return Ok(());
            }
        }
    }

    /// Removes a tag's keys without decoding them, so that it works on another version's values.
    pub(crate) fn invalidate_tag_at(&self, outpost: &Outpost<V>, tag: &HashedTag) -> Result<usize> {
        let _turn = outpost.take_turn(tag.slot());
        outpost.scratch.run(Loan::blind(tag.slot(), &[]), |slot| slot.remove_tag(tag))?;
        self.retrying(Intent::Any, |call| {
            let (keys, found, watch) = call.watch_tag(outpost, tag)?;
            let live = found.iter().flatten().filter(|it| outpost.scratch.is_live(it)).count();
            let present = keys.iter().zip(&found).filter(|(_, stored)| stored.is_some());
            let removals = present.map(|(key, _)| (key.clone(), Change::Remove)).collect();
            call.commit(outpost, watch, removals, &keys[0]).map(|()| live)
        })
    }

    /// A scan of the local slots, and then of each server. It starts over if slots have come back,
    /// since they may be behind it.
    pub(crate) fn scan_everywhere<T>(
        &self,
        cursor: Cursor,
        count: usize,
        local: impl FnMut(&Entry<V>) -> T,
        mut remote: impl FnMut(&Outpost<V>, Vec<Vec<u8>>) -> Result<Vec<T>>,
    ) -> Result<ops::Listed<T>> {
        let remotes = &self.cluster.remotes;
        if !remotes.are_in_use() {
            return ops::scan(self, cursor, count, local);
        }
        let returns = remotes.returns.load(SeqCst) as u8;
        let start = Place { stage: 0, returns, within: 0 };
        let place = Some(Place::from(cursor)).filter(|it| it.returns == returns).unwrap_or(start);
        let mut page = ops::Listed { keys: Vec::new(), next: None };
        let within = match place.stage.checked_sub(1) {
            None => {
                page = ops::scan(&self.with(Intent::LocalOnly), place.within.into(), count, local)?;
                page.next.map(u64::from)
            }
            Some(index) => match remotes.all().get(usize::from(index)) {
                Some(outpost) if !outpost.slots().is_empty() => {
                    let listed = outpost.server.list(&outpost.slots(), None, place.within)?;
                    page.keys = remote(outpost, listed.keys)?;
                    listed.next
                }
                _ => None,
            },
        };
        let next = match within {
            _ if remotes.returns.load(SeqCst) as u8 != returns => Some(start),
            Some(within) => Some(Place { within, ..place }),
            None => (usize::from(place.stage) < remotes.all().len()).then_some(Place {
                stage: place.stage + 1,
                within: 0,
                ..place
            }),
        };
        page.next = next.map(Place::cursor).transpose()?;
        Ok(page)
    }

    /// Refuses a call that would silently do nothing for those of `slots` that are remote.
    pub(crate) fn expect_local(&self, slots: impl FnOnce() -> SlotSet, what: &str) -> Result<()> {
        if !self.cluster.remotes.are_in_use() {
            return Ok(());
        }
        let (slots, holdings) = (slots(), self.cluster.remotes.holdings());
        match holdings
            .iter()
            .find_map(|(id, held)| Some((id, held.intersection(&slots).iter().next()?)))
        {
            Some((id, slot)) => Err(Error::new(
                ErrorKind::Unsupported,
                format!("slot {slot} is on a server, as {id}, where {what}"),
            )),
            None => Ok(()),
        }
    }

    /// Runs `call` on the server that has `slot`, if one does, or hands `with` back.
    pub(crate) fn at_server<T, R>(
        &self,
        slot: Slot,
        with: T,
        call: impl FnOnce(&Outpost<V>, T) -> Result<R>,
    ) -> Result<Result<R>, T> {
        let remotes = &self.cluster.remotes;
        let Some(outpost) = remotes.are_in_use().then(|| remotes.serving(slot)).flatten() else {
            return Err(with);
        };
        match self.enter(&outpost) {
            Ok(_call) if outpost.slots().contains(slot) => Ok(call(&outpost, with)),
            Ok(_) => Err(with),
            Err(error) => Ok(Err(error)),
        }
    }

    fn enter<'a>(&self, outpost: &'a Outpost<V>) -> Result<impl Sized + use<'a, V, C>> {
        outpost.scratch.store.assert_not_reentered();
        outpost.enter(self.max_wait)
    }
}

impl<V: Send + Sync + 'static> Outpost<V> {
    /// Those of the keys that have not expired by a clock of the app's own.
    pub(crate) fn live_keys(&self, keys: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        if self.scratch.store.config().options().clock.is_none() {
            return Ok(keys);
        }
        Ok(self.live(keys)?.map(|(key, _)| key).collect())
    }

    /// The entries of those of the keys that are still there, each as `item` shows it.
    pub(crate) fn entries<T>(
        &self,
        keys: Vec<Vec<u8>>,
        item: impl Fn(&Entry<V>) -> T,
    ) -> Result<Vec<T>> {
        let show = |(key, stored): (Vec<u8>, _)| {
            let loan = Loan::new(Slot::of(&key), std::slice::from_ref(&key), vec![Some(stored)]);
            let shown = self.scratch.run(loan, |slot| slot.reader().entries().next().map(&item));
            shown.map(|(shown, _)| shown).transpose()
        };
        self.live(keys)?.filter_map(show).collect()
    }

    fn live(&self, keys: Vec<Vec<u8>>) -> Result<impl Iterator<Item = (Vec<u8>, Stored)>> {
        let found = self.server.read(&keys)?;
        let found = keys.into_iter().zip(found).filter_map(|(key, stored)| Some((key, stored?)));
        Ok(found.filter(|(_, stored)| self.scratch.is_live(stored)))
    }
}

/// Where a scan is. It fits the bits that a cursor over local slots leaves free.
#[derive(Clone, Copy)]
struct Place {
    /// 0 for the local slots, then one for each server.
    stage: u8,
    /// How often slots had come back when the scan began.
    returns: u8,
    within: u64,
}

impl Place {
    const WITHIN_BITS: u32 = 48;

    fn cursor(self) -> Result<Cursor> {
        let Self { stage, returns, within } = self;
        if within >> Self::WITHIN_BITS != 0 {
            let message = "the server's SCAN cursor is longer than Redis's, as some proxies' are";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok((u64::from_be_bytes([stage, returns, 0, 0, 0, 0, 0, 0]) | within).into())
    }
}

impl From<Cursor> for Place {
    fn from(cursor: Cursor) -> Self {
        let [stage, returns, ..] = u64::from(cursor).to_be_bytes();
        Self { stage, returns, within: u64::from(cursor) % (1 << Self::WITHIN_BITS) }
    }
}
