//! A client's calls on many keys, in a cluster that has remote shards.

use std::sync::atomic::Ordering::SeqCst;

use slotwise_core::{
    Cursor, Error, ErrorKind, Key, KeyBuf, Result, Slot,
    raw::{Entry, ops},
};

use super::Intent;
use crate::{
    Client,
    remote::{
        BATCH, RemoteBackend, RemoteCall,
        protocol::{Change, ListCursor, Wanted},
    },
};

impl<V: Send + Sync + 'static, C> Client<V, C> {
    pub(super) fn get_many_anywhere(&self, keys: &[impl Key]) -> Result<Vec<Option<V>>>
    where
        V: Clone,
    {
        let (remotes, keys) = (&self.cluster.remotes, Vec::from_iter(keys.iter().map(KeyBuf::of)));
        self.get_the_rest(&keys, remotes.wait(remotes.get_many(&keys, self.max_wait))?)
    }

    /// Reads the keys for which the servers gave no answer.
    pub(super) fn get_the_rest(
        &self,
        keys: &[KeyBuf],
        found: Vec<Option<Option<V>>>,
    ) -> Result<Vec<Option<V>>>
    where
        V: Clone,
    {
        let rest = keys.iter().zip(&found).filter(|(_, found)| found.is_none()).map(|(key, _)| key);
        let mut rest = ops::get_many(self, &Vec::from_iter(rest))?.into_iter();
        Ok(found.into_iter().map(|found| found.or_else(|| rest.next()).flatten()).collect())
    }

    /// It gives the first error of any key.
    pub(super) fn insert_many_anywhere<K: Key>(
        &self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<()> {
        let mut entries = entries.into_iter().map(|(key, value)| (KeyBuf::of(key), value)).fuse();
        let (remotes, mut outcome) = (&self.cluster.remotes, Ok(()));
        loop {
            let mut batch: Vec<_> = entries.by_ref().take(BATCH).collect();
            if batch.is_empty() {
                return outcome;
            }
            outcome = outcome.and(remotes.wait(remotes.insert_many(&mut batch, self.max_wait))?);
            outcome = outcome.and(ops::insert_many(&self.with(Intent::Overwrite), batch)?);
        }
    }

    pub(super) fn len_remote(&self) -> Result<usize> {
        self.cluster.remotes.all().iter().map(|backend| backend.wait(backend.count())).sum()
    }

    /// Removes the keys that start with `prefix`, and returns how many there were. `local` does so
    /// first, so that keys that move out meanwhile are found on the server.
    pub(super) fn remove_everywhere(
        &self,
        prefix: &[u8],
        local: impl Fn() -> Result<usize>,
    ) -> Result<usize> {
        let (remotes, mut removed) = (&self.cluster.remotes, 0);
        loop {
            let generation = remotes.generation.load(SeqCst);
            removed += local()?;
            self.void_remote_loads(prefix)?;
            for backend in remotes.all() {
                let slots = backend.slots();
                let mut pages = backend.pages(Wanted { slots: &slots, tag: None, side: None });
                while let Some(mut keys) = backend.wait(pages.next())? {
                    let remote_call = backend.wait(RemoteCall::begin(&backend, self.max_wait))?;
                    keys.retain(|key| key.starts_with(prefix) && remote_call.serves(Slot::of(key)));
                    removed += remove_all(&remote_call, keys)?;
                }
            }
            if remotes.generation.load(SeqCst) == generation {
                return Ok(removed);
            }
        }
    }

    /// Keeps the loads of keys with this prefix, in any process, from being stored.
    pub(super) fn void_remote_loads(&self, prefix: &[u8]) -> Result<()> {
        self.cluster.remotes.all().iter().try_for_each(|backend| {
            let remote_call = backend.wait(RemoteCall::begin(backend, self.max_wait))?;
            remote_call.wait(
                remote_call.void_loads(&remote_call.slots(), None, |key| key.starts_with(prefix)),
            )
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
                    let wanted = Wanted { slots: &backend.slots(), tag: None, side: None };
                    match backend.wait(backend.server.list(wanted, position.on_server())) {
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
}

/// It decodes no value, so it works on another version's. Returns how many were there.
fn remove_all<V: Send + Sync + 'static>(
    remote_call: &RemoteCall<V>,
    keys: Vec<Vec<u8>>,
) -> Result<usize> {
    let expired = keys.len() - remote_call.live_keys(keys.clone())?.len();
    let sides = Vec::from_iter(keys.iter().flat_map(|key| remote_call.scratch.sides.removals(key)));
    let (count, removals) = (keys.len(), keys.into_iter().map(|key| (key, Change::Remove)));
    let effects = remote_call.wait(remote_call.write(removals.chain(sides).collect()))?;
    Ok(effects[..count].iter().filter(|&&had_effect| had_effect).count().saturating_sub(expired))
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
