//! A client's calls on many keys, in a cluster that has remote shards.

use std::sync::atomic::Ordering::SeqCst;

use slotwise_core::{
    Cursor, Error, ErrorKind, Key, KeyBuf, Result, Slot,
    raw::{Entry, HashedTag, Lifetime, ops},
};

use super::Intent;
use crate::{
    Client, SlotSet,
    remote::{
        BATCH, RemoteBackend,
        protocol::{Change, ListCursor},
        scratch::Fetched,
    },
};

impl<V: Send + Sync + 'static, C> Client<V, C> {
    /// Reads the remote keys in one pipeline a server.
    pub(crate) fn get_many_remote(&self, keys: &[impl Key]) -> Result<Vec<Option<V>>>
    where
        V: Clone,
    {
        let backends = self.cluster.remotes.serving_any(keys.iter());
        if backends.is_empty() {
            return ops::get_many(self, keys);
        }
        let keys: Vec<_> = keys.iter().map(|key| KeyBuf::of(key).to_vec()).collect();
        let mut values: Vec<Option<Option<V>>> = vec![None; keys.len()];
        for backend in backends {
            let (_call, slots) = (self.enter(&backend)?, backend.slots());
            let is_ours = |(_, key): &(usize, &Vec<u8>)| slots.contains(Slot::of(key));
            let (positions, theirs): (Vec<_>, Vec<_>) =
                keys.iter().enumerate().filter(is_ours).map(|(at, key)| (at, key.clone())).unzip();
            for (at, stored) in positions.into_iter().zip(backend.server.read(&theirs)?) {
                let key = self.cluster.config.key(&keys[at]);
                let fetched = Fetched::new(key.slot(), &keys[at..=at], vec![stored]);
                let get = backend
                    .scratch
                    .run(fetched, |slot| slot.reader().get(key).map(Entry::value).cloned());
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
            for backend in self.cluster.remotes.serving_any(batch.iter().map(|(key, _)| key)) {
                let (_call, slots) = (self.enter(&backend)?, backend.slots());
                let mut changes = Vec::new();
                for (key, value) in batch.extract_if(.., |(key, _)| slots.contains(Slot::of(&*key)))
                {
                    let keys = [KeyBuf::of(key).to_vec()];
                    let key = self.cluster.config.key(&keys[0]);
                    let fetched = Fetched::blind(key.slot(), &keys);
                    let set = backend
                        .scratch
                        .run(fetched, |slot| slot.set(key, value, Lifetime::Default));
                    outcome =
                        outcome.and(set.and_then(|(set, made)| set.map(|()| changes.extend(made))));
                }
                backend.write(changes)?;
            }
            outcome = outcome.and(ops::insert_many(&self.with(Intent::Overwrite), batch)?);
        }
    }

    pub(crate) fn len_remote(&self) -> Result<usize> {
        let count = |backend: &RemoteBackend<V>| match backend.slots() {
            slots if slots.is_empty() => Ok(0),
            slots => backend.server.count(&slots),
        };
        self.cluster.remotes.all().iter().map(|backend| count(backend)).sum()
    }

    /// Clears local slots first, so that keys that move out meanwhile are found on the server.
    pub(crate) fn clear_everywhere(&self) -> Result<()> {
        let remotes = &self.cluster.remotes;
        loop {
            let generation = remotes.generation.load(SeqCst);
            ops::clear(&self.with(Intent::LocalOnly))?;
            for backend in remotes.all() {
                backend.pages(&backend.slots(), None, |mut keys| {
                    let (_call, slots) = (self.enter(&backend)?, backend.slots());
                    keys.retain(|key| slots.contains(Slot::of(key)));
                    backend
                        .write(keys.into_iter().map(|key| (key, Change::Remove)).collect())
                        .map(drop)
                })?;
            }
            if remotes.generation.load(SeqCst) == generation {
                return Ok(());
            }
        }
    }

    /// Removes a tag's keys without decoding them, so that it works on another version's values.
    pub(crate) fn invalidate_tag_at(
        &self,
        backend: &RemoteBackend<V>,
        tag: &HashedTag,
    ) -> Result<usize> {
        let _locked = backend.lock_slot(tag.slot());
        backend.scratch.run(Fetched::blind(tag.slot(), &[]), |slot| slot.remove_tag(tag))?;
        self.retrying(Intent::Any, |call| {
            let (keys, found, watch) = call.watch_tag(backend, tag)?;
            let present = keys.iter().zip(&found).filter_map(|(key, it)| Some((key, it.as_ref()?)));
            let live = present.clone().filter(|(key, it)| backend.scratch.is_live(key, it)).count();
            let removals = present.map(|(key, _)| (key.clone(), Change::Remove)).collect();
            call.commit(backend, watch, removals, &keys[0]).map(|()| live)
        })
    }

    /// A scan of the local slots, and then of each server. It starts over if slots have come back,
    /// since they may be behind it.
    pub(crate) fn scan_everywhere<T>(
        &self,
        cursor: Cursor,
        count: usize,
        local: impl FnMut(&Entry<V>) -> T,
        mut remote: impl FnMut(&RemoteBackend<V>, Vec<Vec<u8>>) -> Result<Vec<T>>,
    ) -> Result<ops::Listed<T>> {
        let remotes = &self.cluster.remotes;
        if !remotes.are_in_use() {
            return ops::scan(self, cursor, count, local);
        }
        let generation = remotes.generation.load(SeqCst) as u8;
        let start = ScanPosition { stage: 0, generation, within: 0 };
        let position = Some(ScanPosition::from(cursor))
            .filter(|it| it.generation == generation)
            .unwrap_or(start);
        let mut page = ops::Listed { keys: Vec::new(), next: None };
        let within = match position.stage.checked_sub(1) {
            None => {
                page =
                    ops::scan(&self.with(Intent::LocalOnly), position.within.into(), count, local)?;
                page.next.map(u64::from)
            }
            Some(index) => match remotes.all().get(usize::from(index)) {
                Some(backend) if !backend.slots().is_empty() => {
                    match backend.server.list(&backend.slots(), None, position.on_server()) {
                        // The server has restarted, so its keys are listed again.
                        Err(error) if error.kind() == ErrorKind::Conflict => Some(0),
                        listed => {
                            let listed = listed?;
                            page.keys = remote(backend, listed.keys)?;
                            listed.next.map(ScanPosition::within_server).transpose()?
                        }
                    }
                }
                _ => None,
            },
        };
        let next =
            match within {
                _ if remotes.generation.load(SeqCst) as u8 != generation => Some(start),
                Some(within) => Some(ScanPosition { within, ..position }),
                None => (usize::from(position.stage) < remotes.all().len())
                    .then_some(ScanPosition { stage: position.stage + 1, within: 0, ..position }),
            };
        page.next = next.map(ScanPosition::cursor);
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
        call: impl FnOnce(&RemoteBackend<V>, T) -> Result<R>,
    ) -> Result<Result<R>, T> {
        let remotes = &self.cluster.remotes;
        let Some(backend) = remotes.are_in_use().then(|| remotes.serving(slot)).flatten() else {
            return Err(with);
        };
        match self.enter(&backend) {
            Ok(_call) if backend.slots().contains(slot) => Ok(call(&backend, with)),
            Ok(_) => Err(with),
            Err(error) => Ok(Err(error)),
        }
    }

    fn enter<'a>(&self, backend: &'a RemoteBackend<V>) -> Result<impl Sized + use<'a, V, C>> {
        backend.scratch.store.assert_not_reentered();
        backend.enter(self.max_wait)
    }
}

/// Where a scan is. It fits the bits that a cursor over local slots leaves free.
#[derive(Clone, Copy)]
struct ScanPosition {
    /// 0 for the local slots, then one for each server.
    stage: u8,
    /// The low bits of `Remotes::generation` when the scan began.
    generation: u8,
    within: u64,
}

impl ScanPosition {
    const WITHIN_BITS: u32 = 48;

    fn cursor(self) -> Cursor {
        let Self { stage, generation, within } = self;
        (u64::from_be_bytes([stage, generation, 0, 0, 0, 0, 0, 0]) | within).into()
    }

    fn within_server(ListCursor { position, process }: ListCursor) -> Result<u64> {
        if position >> (Self::WITHIN_BITS - u8::BITS) != 0 {
            let message = "the server's SCAN cursor is longer than Redis's, as some proxies' are";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(position << u8::BITS | u64::from(process))
    }

    fn on_server(self) -> ListCursor {
        ListCursor { position: self.within >> u8::BITS, process: self.within as u8 }
    }
}

impl From<Cursor> for ScanPosition {
    fn from(cursor: Cursor) -> Self {
        let [stage, generation, ..] = u64::from(cursor).to_be_bytes();
        Self { stage, generation, within: u64::from(cursor) % (1 << Self::WITHIN_BITS) }
    }
}
