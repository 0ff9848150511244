//! Reading values from a server, and filling the near cache with them.

use std::time::Duration;

use slotwise_core::{
    ErrorKind, Result,
    raw::{Claim, Lifetime, Ticket, Timestamp, WallOffset},
};

use super::{
    backend::Read,
    call::RemoteCall,
    near::{CachedValue, ReturnAs},
    protocol::{Detail, KeyChange},
    record::Record,
};

/// How long a caller waits for another's read of its key. That may be a future that nobody polls.
const MAX_WAIT_FOR_FILL: Duration = Duration::from_millis(50);

/// Why a key is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lookup {
    /// It counts as a hit or a miss, and keeps the key alive.
    Get,
    /// It does neither.
    Peek,
    /// A loader's [`Get`](Self::Get), to which an old value may be a miss.
    Load,
    /// A loader's later look, which does not count.
    Recheck,
}

impl Lookup {
    #[inline(always)]
    pub fn counts(self) -> bool {
        matches!(self, Self::Get | Self::Load)
    }
}

impl<V: Send + Sync + 'static> RemoteCall<V> {
    /// Reads a key that has no near copy. Callers that do so at once share one read.
    pub async fn get<F: ReturnAs<V>>(
        &self,
        key: Vec<u8>,
        lookup: Lookup,
    ) -> Result<Option<F::Out>> {
        let ticket = match self.near.as_ref().map(|near| (near, near.claim(&key))) {
            None => None,
            Some((_, Claim::Granted(ticket))) => Some(ticket),
            Some((near, Claim::Taken(waiter))) => {
                let filled =
                    self.executor.within(MAX_WAIT_FOR_FILL, waiter.wait_async()).await.flatten();
                if let Some(found) =
                    filled.and_then(|it| near.take_filled::<F>(it, lookup.counts()))
                {
                    return Ok(found);
                }
                Some(near.ticket(&key))
            }
        };
        self.fetch::<F>(&[key], Vec::from_iter(ticket), lookup)
            .await
            .pop()
            .expect("one key was read")
    }

    /// Reads keys from the server, whatever the near cache has.
    pub async fn get_many<F: ReturnAs<V>>(
        &self,
        keys: &[Vec<u8>],
        lookup: Lookup,
    ) -> Vec<Result<Option<F::Out>>> {
        if keys.is_empty() {
            return Vec::new();
        }
        let tickets =
            self.near.iter().flat_map(|near| keys.iter().map(|key| near.ticket(key))).collect();
        self.fetch::<F>(keys, tickets, lookup).await
    }

    async fn fetch<F: ReturnAs<V>>(
        &self,
        keys: &[Vec<u8>],
        tickets: Vec<Ticket>,
        lookup: Lookup,
    ) -> Vec<Result<Option<F::Out>>> {
        let (reads, mut touches) = (self.read(keys, self.detail()).await, Vec::new());
        let mut tickets = tickets.into_iter();
        let decode_reply = |(key, read): (&Vec<u8>, Result<Read>)| {
            let ticket = tickets.next();
            match read {
                Ok(read) => self.decode_and_fill::<F>((key, ticket), read, lookup, &mut touches),
                Err(error) if error.kind() == ErrorKind::Unreachable => {
                    let outage = self.near.as_ref().zip(self.features.serve_in_outage);
                    outage
                        .and_then(|(near, time)| {
                            near.get_in_outage::<F>(key, lookup.counts(), time)
                        })
                        .ok_or(error)
                }
                Err(error) => Err(error),
            }
        };
        let found = keys.iter().zip(reads).map(decode_reply).collect();
        if !touches.is_empty() {
            let _the_next_read_tries_again = Box::pin(self.write(touches)).await;
        }
        found
    }

    /// The least that a read must find out.
    fn detail(&self) -> Detail {
        match &self.near {
            _ if self.scratch.sides.len() > 0 || self.scratch.deadlines.has_own_clock() => {
                Detail::Deadline
            }
            Some(_) => Detail::Lifetime,
            None => Detail::Value,
        }
    }

    fn decode_and_fill<F: ReturnAs<V>>(
        &self,
        (key, ticket): (&[u8], Option<Ticket>),
        (record, trust): Read,
        lookup: Lookup,
        touches: &mut Vec<KeyChange>,
    ) -> Result<Option<F::Out>> {
        let deadlines = &self.scratch.deadlines;
        let record = record.filter(|it| !deadlines.has_own_clock() || deadlines.is_live(key, it));
        let is_lenient =
            self.features.replaces_old_values && matches!(lookup, Lookup::Load | Lookup::Recheck);
        let found = match record.as_ref().map(|record| (record, self.scratch.decode(key, record))) {
            None => None,
            Some((_, Err(_))) if is_lenient => None,
            Some((record, value)) => Some(F::new(value?, deadlines.refresh_at(key, record))),
        };
        if lookup.counts() {
            self.scratch.store.count_read(found.is_some());
        }
        if let (Some(record), Some(_), false) = (&record, &found, lookup == Lookup::Peek) {
            touches.extend(deadlines.touch(key, record));
        }
        let (Some(near), Some(ticket), Some(trust)) = (&self.near, ticket, trust) else {
            return Ok(found);
        };
        match (&record, &found) {
            (None, _) => near.fill(
                (key, ticket),
                (|| CachedValue::Absent, trust),
                (Timestamp::MAX, Lifetime::Default),
            ),
            (Some(record), Some(value)) => {
                // In an outage, a call that needs another form could not read the key again.
                let at = self.features.serve_in_outage.map(|_| deadlines.refresh_at(key, record));
                let bytes = record.stored.payload.len().try_into().unwrap_or(u32::MAX);
                let cached = || F::keep(value, bytes, at);
                near.fill((key, ticket), (cached, trust), self.end_of_copy(key, record));
            }
            // The value did not decode. It is not cached as absent: other reads must see the error.
            (Some(_), None) => ticket.finish(|| None),
        }
        Ok(found)
    }

    /// A copy ends with its value, or once a read must touch the key.
    fn end_of_copy(&self, key: &[u8], record: &Record) -> (Timestamp, Lifetime) {
        let deadlines = &self.scratch.deadlines;
        let end = deadlines.touch_at(key, record).or(deadlines.expires_at(key, record));
        if !deadlines.has_own_clock() {
            return (end.unwrap_or(Timestamp::MAX), Lifetime::Default);
        }
        let on_server = record.stored.deadline.map(|at| WallOffset::NONE.timestamp_of_millis(at));
        (on_server.unwrap_or(Timestamp::MAX), end.into())
    }
}
