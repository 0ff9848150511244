//! A process's claim to load a key, which all processes see.
//!
//! It is a side key with a random text and a short life. Whoever changes the key removes it. The
//! holder renews it in the background, so it lapses only if the process dies or is cut off.

use std::{
    hash::{BuildHasher, RandomState},
    slice,
    sync::Arc,
    time::Duration,
};

use slotwise_core::{ErrorKind, Result, raw::Purpose};

use super::{
    protocol::{Cancel, Change, Detail, Remote, Side, Stored, steady_millis},
    record::{text, text_of},
};

/// So that it outlasts one renewal that fails.
const RENEWALS: u32 = 3;
/// How the text of a refresh's lease begins.
const REFRESH: &str = "refresh:";

/// Dropping it gives the lease up, in the background.
pub(super) struct Lease {
    claim: Arc<Claim>,
    stop_renewing: Option<Cancel>,
    /// False once it is known not to be on the server.
    pub may_be_held: bool,
}

struct Claim {
    server: Arc<dyn Remote>,
    name: Vec<u8>,
    token: Vec<u8>,
    time: Duration,
}

impl Lease {
    /// For each key, its lease, unless another process has that.
    pub async fn acquire(
        server: &Arc<dyn Remote>,
        keys: &[Vec<u8>],
        time: Duration,
        purpose: Purpose,
    ) -> Vec<Result<Option<Self>>> {
        let new = |key: &Vec<u8>| {
            let [a, b] = [(); 2].map(|()| RandomState::new().hash_one(key));
            let mark = if purpose == Purpose::Refresh { REFRESH } else { "" };
            let token = format!("{mark}{a:016x}{b:016x}").into();
            let claim = Claim { server: server.clone(), name: Side::Lease.of(key), token, time };
            Self { claim: Arc::new(claim), stop_renewing: None, may_be_held: true }
        };
        // They are made first, so that they are given up if this future is dropped.
        let leases: Vec<_> = keys.iter().map(new).collect();
        let add = |Self { claim, .. }: &Self| {
            (claim.name.clone(), Change::Add(text(claim.token.clone(), Some(claim.deadline()))))
        };
        let outcomes = server.write(leases.iter().map(add).collect()).await;
        let with_outcome = |(mut lease, outcome): (Self, Result<bool>)| {
            lease.may_be_held =
                outcome.as_ref().map_or_else(|it| it.kind() == ErrorKind::OutcomeUnknown, |&it| it);
            Ok(outcome?.then(|| {
                lease.stop_renewing =
                    Some(server.executor().spawn(Box::pin(lease.claim.clone().renew())));
                lease
            }))
        };
        leases.into_iter().zip(outcomes).map(with_outcome).collect()
    }

    /// Removes those of these leases that are for a refresh. Their values are gone, so they could not
    /// land, and a loader must not wait for them.
    pub async fn end_refreshes(server: &Arc<dyn Remote>, names: Vec<Vec<u8>>) {
        if names.is_empty() {
            return;
        }
        for (found, name) in server.read(&names, Detail::Value).await.into_iter().zip(names) {
            let token = found.ok().and_then(|it| Some(text_of(&it.stored?)?.to_vec()));
            if let Some(token) = token.filter(|token| token.starts_with(REFRESH.as_bytes())) {
                let claim = Claim { server: server.clone(), name, token, time: Duration::ZERO };
                let _the_next_look_tries_again = claim.release().await;
            }
        }
    }

    pub async fn is_held(&self) -> Result<bool> {
        self.claim.is_held().await
    }

    pub fn name(&self) -> &[u8] {
        &self.claim.name
    }

    /// Whether this is what its side key holds.
    pub fn is(&self, found: Option<&Stored>) -> bool {
        self.claim.is(found)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.stop_renewing.iter().for_each(|stop| stop());
        if self.may_be_held {
            let claim = self.claim.clone();
            let release = async move { _ = claim.release().await };
            drop(self.claim.server.executor().spawn(Box::pin(release)));
        }
    }
}

impl Claim {
    fn deadline(&self) -> u64 {
        steady_millis().saturating_add(self.time.as_millis().try_into().unwrap_or(u64::MAX))
    }

    fn is(&self, found: Option<&Stored>) -> bool {
        found.and_then(text_of).is_some_and(|text| text == self.token)
    }

    async fn is_held(&self) -> Result<bool> {
        let found =
            self.server.read(slice::from_ref(&self.name), Detail::Value).await.swap_remove(0)?;
        Ok(self.is(found.stored.as_ref()))
    }

    /// At worst it extends a successor's lease once.
    async fn renew(self: Arc<Self>) {
        loop {
            self.server.executor().sleep(self.time / RENEWALS).await;
            match self.is_held().await {
                Ok(true) => {
                    _ = self
                        .server
                        .write(vec![(self.name.clone(), Change::Extend(self.deadline()))])
                        .await
                }
                Ok(false) => return,
                Err(_) => {}
            }
        }
    }

    /// If this fails, the lease lapses. The first read goes behind a request for it that was cancelled.
    async fn release(&self) -> Result<()> {
        while self.is_held().await? {
            let (found, watch) = self.server.watch(slice::from_ref(&self.name), false).await?;
            if !self.is(found[0].as_ref())
                || watch.commit(vec![(self.name.clone(), Change::Remove)]).await?
            {
                break;
            }
        }
        Ok(())
    }
}
