//! Refresh-ahead on a server. The duty is a ticket in this process, and a lease among all.

use std::{
    future::ready,
    slice,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use slotwise_core::{
    KeyBuf, Refresh, Result, Slot,
    raw::{
        Claim, Purpose, Target, Ticket, Timestamp,
        ops::{self, Landing, RefreshEnd},
    },
};

use super::{
    RemoteBackend,
    call::RemoteCall,
    landing::Landed,
    lease::Lease,
    near::Aged,
    record::{Record, fresh_marker},
    stage::Stage,
};

/// How long the readers of a near copy leave its refresh to another, before one asks again.
const PAUSE: Duration = Duration::from_millis(250);

struct Duty<V> {
    backend: Arc<RemoteBackend<V>>,
    ticket: Ticket,
    lease: Option<Lease>,
    /// Of the value that is being refreshed.
    version: u64,
    max_wait: Duration,
}

impl<V> Aged<V> {
    pub fn is_due(&self, now: impl FnOnce() -> Timestamp) -> bool {
        let refresh_at = Timestamp::from_bits(self.refresh_at.load(Relaxed));
        refresh_at != Timestamp::MAX && refresh_at <= now()
    }
}

impl<V: Send + Sync + 'static> RemoteCall<V> {
    /// The duty to refresh a value that is due, unless another has it or the server cannot give it.
    pub async fn claim_refresh(&self, key: &[u8], aged: &Aged<V>) -> Option<Refresh<V>> {
        let (store, config) = (&self.scratch.store, self.scratch.store.config());
        let hashed = config.key(key);
        let claim =
            store.read_target(Target::key(&hashed), |it| it.claim(hashed, Purpose::Refresh));
        let Claim::Granted(ticket) = claim else { return None };
        let Some(duty) = self.duty(key.into(), ticket).await else {
            aged.refresh_at.store(config.now().saturating_add(PAUSE).to_bits(), Relaxed);
            return None;
        };
        let finish = move |key, end, blocks: bool| -> Landing {
            let (executor, finishing) = (duty.backend.executor, duty.finish(key, end));
            if blocks { Box::pin(ready(executor.wait(finishing))) } else { Box::pin(finishing) }
        };
        Some(ops::new_refresh(config.clone(), key, finish))
    }

    async fn duty(&self, key: Vec<u8>, ticket: Ticket) -> Option<Duty<V>> {
        let keys = slice::from_ref(&key);
        let lease = match self.features.lease_time {
            Some(time) => Some(
                Lease::acquire(&self.server, keys, time, Purpose::Refresh).await.pop()?.ok()??,
            ),
            None => None,
        };
        // The last holder may have landed since the key was read.
        let record = self.records(keys).await.ok()?.pop()??;
        let is_due =
            self.scratch.deadlines.refresh_at(&key, &record) <= self.scratch.store.config().now();
        let (backend, version, max_wait) =
            (self.backend().clone(), record.version(), self.max_wait);
        is_due.then_some(Duty { backend, ticket, lease, version, max_wait })
    }
}

impl<V: Send + Sync + 'static> Duty<V> {
    async fn finish(self, key: KeyBuf, end: RefreshEnd<V>) -> Result<bool> {
        let Self { backend, ticket, mut lease, version, max_wait } = self;
        let remote_call = RemoteCall::begin(&backend, max_wait).await?;
        if !remote_call.serves(Slot::of(&key)) {
            return Ok(false);
        }
        let store = |stage: &Stage<'_, V>| match end {
            _ if !ticket.is_valid() => Ok(false),
            RefreshEnd::Store(item, _) => ops::insert_item(stage, &key, item)?.map(|()| true),
            RefreshEnd::RetryAfter(pause) => {
                let refresh_at = remote_call.scratch.store.config().now().saturating_add(pause);
                stage.changes.lock().push(fresh_marker(
                    &key,
                    remote_call.scratch.deadlines.to_steady(&key, refresh_at),
                ));
                Ok(true)
            }
        };
        let is_same = |found: Option<&Record>| found.is_some_and(|it| it.version() == version);
        let _writing = remote_call.writing(vec![key.to_vec()]);
        Ok(remote_call.land((&key, lease.as_mut()), is_same, store).await? == Landed::Stored)
    }
}
