//! One call on a server, and the writes that every kind of call ends in.

use std::{
    ops::Deref,
    sync::Arc,
    time::{Duration, Instant},
};

use slotwise_core::{Error, ErrorKind, Result, Slot, raw::hash_tag};

use super::{
    RemoteBackend,
    drops::Garbage,
    protocol::{Change, KeyChange, Side, Wanted, Watch},
};
use crate::{SlotSet, errors::unavailable};

/// How often a call looks whether slots have finished coming back.
const GATE_POLL: Duration = Duration::from_millis(1);

/// While it lasts, no slot leaves the server, and the drops of values wait.
pub(crate) struct RemoteCall<V> {
    backend: Arc<RemoteBackend<V>>,
    pub(super) garbage: Garbage,
    /// How long it may lose races to other processes.
    pub(super) max_wait: Duration,
}

impl<V: Send + Sync + 'static> RemoteCall<V> {
    pub async fn begin(backend: &Arc<RemoteBackend<V>>, max_wait: Duration) -> Result<Self> {
        backend.scratch.store.assert_not_reentered();
        let mut start = None;
        while !backend.gate.try_enter() {
            if start.get_or_insert_with(Instant::now).elapsed() >= max_wait {
                return Err(unavailable(format!(
                    "{} was handing slots back for over {max_wait:?}, and the call had no effect",
                    backend.id
                )));
            }
            backend.executor.sleep(GATE_POLL).await;
        }
        Ok(Self { backend: backend.clone(), garbage: Garbage::default(), max_wait })
    }

    pub(super) fn backend(&self) -> &Arc<RemoteBackend<V>> {
        &self.backend
    }

    /// Makes independent changes, and voids their keys' leases. Tells which had an effect.
    pub async fn write(&self, changes: Vec<KeyChange>) -> Result<Vec<bool>> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let (_writing, mut all) = (self.writing(values(&changes)), self.lease_removals(&changes));
        let leases = all.len();
        all.extend(changes);
        let is_value = Vec::from_iter(all.iter().map(|(name, _)| Side::split(name).is_none()));
        let outcomes = self.server.write(all).await;
        let of_values = || outcomes.iter().zip(&is_value).filter(|it| *it.1).map(|it| it.0);
        of_values().try_for_each(|outcome| outcome.clone().map(drop))?;
        let has_written = of_values().any(|outcome| matches!(outcome, Ok(true)));
        match outcomes.into_iter().collect::<Result<Vec<_>>>() {
            Ok(effects) => Ok(effects[leases..].into()),
            Err(error) => Err(if has_written { half_written(error) } else { error }),
        }
    }

    /// Voids the leases of the changes' keys, and then commits them. So a load either lands first and
    /// aborts the watch, or does not land.
    pub(super) async fn commit(
        &self,
        watch: Box<dyn Watch>,
        changes: Vec<KeyChange>,
    ) -> Result<bool> {
        self.void(self.lease_removals(&changes)).await?;
        self.commit_alone(watch, changes).await
    }

    /// Commits, and voids no lease. Tells whether no watched key had changed.
    pub(super) async fn commit_alone(
        &self,
        watch: Box<dyn Watch>,
        changes: Vec<KeyChange>,
    ) -> Result<bool> {
        if changes.is_empty() {
            return Ok(true);
        }
        let _writing = self.writing(values(&changes));
        watch.commit(changes).await
    }

    /// Adds to a key's number in one round trip. `None` if its options need more than that.
    pub async fn increment(&self, key: &[u8], by: i64) -> Option<Result<i64>> {
        let (store, options) = (&self.scratch.store, self.scratch.store.config().options());
        let millis = options.time_to_live.map(|it| it.as_millis().min(1 << 62) as u64);
        let has_sides =
            self.scratch.sides.len() > 0 || (self.features.indexes_tags && hash_tag(key).is_some());
        let has_own_times =
            options.clock.is_some() || options.expire_after.is_some() || millis == Some(0);
        if has_sides || has_own_times || Side::split(key).is_some() {
            return None;
        }
        let _writing = self.writing(vec![key.into()]);
        store.read_slot(Slot::of(key), |slot| slot.void_tickets_of(store.config().key(key)));
        Some(self.server.increment(key, by, millis).await)
    }

    /// What a removal of many keys does first: it voids their leases, and forgets their near copies.
    pub async fn void_loads(
        &self,
        slots: &SlotSet,
        tag: Option<&[u8]>,
        covers: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        self.near.iter().for_each(|near| near.forget_where(slots, &covers));
        if self.features.lease_time.is_none() {
            return Ok(());
        }
        let mut pages = self.pages(Wanted { slots, tag, side: Some(Side::Lease) });
        while let Some(mut keys) = pages.next().await? {
            keys.retain(|key| covers(key));
            self.void(keys.iter().map(|key| (Side::Lease.of(key), Change::Remove)).collect())
                .await?;
        }
        Ok(())
    }

    async fn void(&self, leases: Vec<KeyChange>) -> Result<()> {
        if leases.is_empty() {
            return Ok(());
        }
        self.server.write(leases).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    fn lease_removals(&self, changes: &[KeyChange]) -> Vec<KeyChange> {
        let voids = |(name, change): &&KeyChange| {
            self.features.lease_time.is_some()
                && Side::split(name).is_none()
                && !matches!(change, Change::Extend(_))
        };
        changes.iter().filter(voids).map(|(key, _)| (Side::Lease.of(key), Change::Remove)).collect()
    }

    pub(super) fn writing(&self, keys: Vec<Vec<u8>>) -> Writing<'_, V> {
        Writing { backend: &self.backend, keys }
    }
}

/// The error for a value that was written, though one of its side keys was not.
pub(super) fn half_written(error: Error) -> Error {
    let message = format!("the value was written, but not its lease or its times: {error}");
    Error::with_source(ErrorKind::OutcomeUnknown, message, error)
}

fn values(changes: &[KeyChange]) -> Vec<Vec<u8>> {
    changes
        .iter()
        .filter(|(name, _)| Side::split(name).is_none())
        .map(|(key, _)| key.clone())
        .collect()
}

impl<V> Deref for RemoteCall<V> {
    type Target = RemoteBackend<V>;

    fn deref(&self) -> &RemoteBackend<V> {
        &self.backend
    }
}

impl<V> Drop for RemoteCall<V> {
    fn drop(&mut self) {
        self.backend.gate.leave();
    }
}

/// Keys that a call may write. Once it is over, however it ended, their near copies are forgotten,
/// so that the process reads its own writes. A move that is bringing them back reads them again.
pub(super) struct Writing<'a, V: Send + Sync + 'static> {
    backend: &'a RemoteBackend<V>,
    pub keys: Vec<Vec<u8>>,
}

impl<V: Send + Sync + 'static> Drop for Writing<'_, V> {
    fn drop(&mut self) {
        if let Some(near) = &self.backend.near {
            self.keys.iter().for_each(|key| near.forget(key));
        }
        self.backend.changes.note(std::mem::take(&mut self.keys));
    }
}
