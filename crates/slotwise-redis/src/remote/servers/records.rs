//! Reads and writes whole keys: a DUMP payload and a deadline.

use std::{ops::Range, sync::Arc};

use redis::Value;
use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{payload, rdb},
};
use slotwise_router::raw::remote::{Change, Detail, Found, Stored, Written, steady_millis};

use super::{Servers, commands::Commands, deadlines::Expiry, pipeline::Reply};
use crate::remote::failure::{self, understand};

/// About the most that a server should have to hold in replies for us, unless one value is more.
const REPLY_BYTES: u64 = 1 << 20;
/// What a value is taken to weigh if its server does not say.
const UNKNOWN_BYTES: u64 = REPLY_BYTES / 4;

/// How often a key is read before its deadline is taken never to stand still.
const MAX_READS: usize = 32;

/// The replies to [`Servers::push_read`]: the deadline, the value, and the deadline again.
pub(super) type ReadReplies = [Value; 3];

impl Servers {
    /// Calls `on_record` with the index of each key and what it holds. Big values are asked for a few
    /// at a time, since a server keeps all the replies to a pipeline in memory until they are read.
    pub async fn read_sparingly(
        &self,
        keys: &[impl AsRef<[u8]>],
        mut on_record: impl FnMut(usize, Result<Option<Stored>>) -> Result<()>,
    ) -> Result<()> {
        let (keys, mut weighing) =
            (Vec::from_iter(keys.iter().map(|it| it.as_ref().to_vec())), Commands::default());
        keys.iter().for_each(|key| _ = weighing.push(Slot::of(key), ("MEMORY", "USAGE", key)));
        let size = |reply: Result<Reply>| match reply.map(|it| it.value) {
            Err(error) if failure::may_pass(&error) => Err(error),
            Ok(Value::Nil) => Ok(0),
            size => Ok(size.and_then(understand).unwrap_or(UNKNOWN_BYTES)),
        };
        let sizes: Vec<u64> =
            self.run(&weighing).await.into_iter().map(size).collect::<Result<_>>()?;
        let mut start = 0;
        while start < keys.len() {
            let take = |room: &mut u64, &size| room.checked_sub(size).map(|left| *room = left);
            let count = sizes[start..].iter().scan(REPLY_BYTES, take).count().max(1);
            for (index, found) in
                (start..).zip(self.read(&keys[start..][..count], Detail::Deadline).await)
            {
                on_record(index, found.map(|found| found.stored))?;
            }
            start += count;
        }
        Ok(())
    }

    /// What each key holds.
    pub(in crate::remote) async fn read(
        &self,
        keys: &[Vec<u8>],
        detail: Detail,
    ) -> Vec<Result<Found>> {
        // Only an invalidation would show that a write came between a value and its lifetime.
        let is_tracked = self.map.common.tracking.is_some_and(|rules| rules.max_age.is_none());
        if detail == Detail::Deadline || (detail == Detail::Lifetime && !is_tracked) {
            return Box::pin(self.read_exactly(keys)).await;
        }
        let (mut commands, has_lifetime) = (Commands::default(), detail == Detail::Lifetime);
        for key in keys {
            let slot = Slot::of(key);
            commands.push(slot, ("DUMP", key));
            if has_lifetime {
                commands.push(slot, ("PTTL", key));
            }
        }
        let sent_at = if has_lifetime { steady_millis() } else { 0 };
        let mut replies = self.run(&commands).await.into_iter();
        let mut next = || replies.next().expect("each command has an outcome");
        let found = |_| {
            let (dump, lifetime) = (next(), has_lifetime.then(&mut next).transpose());
            let (dump, lifetime) = (dump?, lifetime?);
            let trust = dump.trust.filter(|trust| {
                lifetime
                    .as_ref()
                    .and_then(|it| it.trust.as_ref())
                    .is_some_and(|it| Arc::ptr_eq(it, trust))
            });
            let left = lifetime.map(|it| understand::<i64>(it.value)).transpose()?;
            let deadline = left.filter(|&left| left != -1).map(|left| sent_at + left.max(0) as u64);
            let stored = payload_of(dump.value)?.map(|payload| Stored { payload, deadline });
            Ok(Found { stored, trust })
        };
        keys.iter().map(found).collect()
    }

    async fn read_exactly(&self, keys: &[Vec<u8>]) -> Vec<Result<Found>> {
        let message = "the key's deadline changed during every attempt to read it";
        let mut found = vec![Err(Error::new(ErrorKind::Conflict, message)); keys.len()];
        let mut unread = Vec::from_iter(0..keys.len());
        for _ in 0..MAX_READS {
            let (mut commands, sent_at) = (Commands::default(), steady_millis());
            unread.iter().for_each(|&index| self.push_read(&mut commands, &keys[index]));
            let mut replies = self.run(&commands).await.into_iter();
            for index in std::mem::take(&mut unread) {
                let replies =
                    [(); 3].map(|()| replies.next().expect("each command has an outcome"));
                match self.found(&keys[index], replies, sent_at).await.transpose() {
                    Some(outcome) => found[index] = outcome,
                    None => unread.push(index),
                }
            }
            if unread.is_empty() {
                break;
            }
        }
        found
    }

    async fn found(
        &self,
        key: &[u8],
        [before, dump, after]: [Result<Reply>; 3],
        sent_at: u64,
    ) -> Result<Option<Found>> {
        let (Reply { value, trust, .. }, before, after) = (dump?, before?, after?);
        let stored = self.stored(key, [before.value, value, after.value], sent_at).await?;
        Ok(stored.map(|stored| Found { stored, trust }))
    }

    /// Adds the commands whose replies [`stored`](Self::stored) takes.
    ///
    /// A server can run another client's write between two commands of a pipeline, so the deadline
    /// is read on both sides of the value. MULTI would not do: a full Redis 7.0 refuses it.
    pub(super) fn push_read(&self, commands: &mut Commands, key: &[u8]) {
        let expiry = if self.map.is_old() { "PTTL" } else { "PEXPIRETIME" };
        for command in [expiry, "DUMP", expiry] {
            commands.push(Slot::of(key), (command, key));
        }
    }

    /// What a key holds, or nothing if its deadline changed while it was read.
    pub(super) async fn stored(
        &self,
        key: &[u8],
        [before, dump, after]: ReadReplies,
        sent_at: u64,
    ) -> Result<Option<Option<Stored>>> {
        let Some(payload) = payload_of(dump)? else { return Ok(Some(None)) };
        let is_old = self.map.is_old();
        // The time left runs down between the two commands.
        let slack = if is_old { steady_millis().saturating_sub(sent_at) + 1 } else { 0 };
        let deadline = match (understand::<i64>(before)?, understand::<i64>(after)?) {
            (-1, -1) => None,
            (before @ 0.., after @ 0..) if before.abs_diff(after) <= slack => Some(match is_old {
                true => steady_millis() + after.unsigned_abs(),
                false => self.deadline_of(key, after.unsigned_abs()).await?,
            }),
            _ => return Ok(None),
        };
        Ok(Some(Some(Stored { payload, deadline })))
    }

    /// Makes independent changes. For each, tells whether it had an effect.
    pub async fn write(&self, changes: &[(Vec<u8>, Change)]) -> Vec<Result<bool>> {
        let outcomes = self.write_as(changes, Commands::writing()).await;
        outcomes.into_iter().map(|outcome| Ok(outcome?.had_effect)).collect()
    }

    /// [`write`](Self::write), and then waits for the servers' replicas.
    pub(in crate::remote) async fn write_durably(
        &self,
        changes: &[(Vec<u8>, Change)],
    ) -> Vec<Result<Written>> {
        self.write_as(changes, Commands::writing_durably()).await
    }

    async fn write_as(
        &self,
        changes: &[(Vec<u8>, Change)],
        mut commands: Commands,
    ) -> Vec<Result<Written>> {
        let spans = match self.push_changes(&mut commands, changes).await {
            Ok(spans) => spans,
            Err(error) => return vec![Err(error); changes.len()],
        };
        let replies = self.run(&commands).await;
        let written = |(own, all): (usize, Range<usize>)| {
            let written = match &replies[own] {
                Err(error) if error.kind() == ErrorKind::KeyExists => {
                    return Ok(Written { had_effect: false, is_confirmed: true });
                }
                Err(error) => return Err(error.clone()),
                Ok(Reply { value, is_unconfirmed, .. }) => Written {
                    had_effect: !matches!(value, Value::Nil | Value::Int(0)),
                    is_confirmed: !is_unconfirmed,
                },
            };
            match replies[all].iter().find_map(|reply| reply.as_ref().err()) {
                Some(error) => {
                    let message = format!("the key was written, but not its tag's index: {error}");
                    Err(Error::new(ErrorKind::OutcomeUnknown, message))
                }
                None => Ok(written),
            }
        };
        spans.into_iter().map(written).collect()
    }

    /// Adds the commands of the changes. For each, gives the index of its own command, and the
    /// range that also has those of its tag's index.
    pub(super) async fn push_changes(
        &self,
        commands: &mut Commands,
        changes: &[(Vec<u8>, Change)],
    ) -> Result<Vec<(usize, Range<usize>)>> {
        self.map.discover().await?;
        let mut spans = Vec::new();
        for (key, change) in changes {
            let (start, entry) = (commands.len(), self.index_entry(key, change).await?);
            entry.iter().for_each(|entry| entry.push_before(commands));
            let own = commands.len();
            self.push_change(commands, key, change).await?;
            entry.iter().for_each(|entry| entry.push_after(commands));
            spans.push((own, start..commands.len()));
        }
        Ok(spans)
    }

    async fn push_change(
        &self,
        commands: &mut Commands,
        key: &[u8],
        change: &Change,
    ) -> Result<()> {
        let (slot, replace) = (Slot::of(key), matches!(change, Change::Put(_)));
        let expiry = match change.deadline() {
            Some(deadline) => Some(self.expiry_of(key, deadline).await?),
            None => None,
        };
        let (Change::Put(stored) | Change::Add(stored)) = change else {
            match expiry {
                Some(Expiry::At(millis)) => commands.push(slot, ("PEXPIREAT", key, millis, "GT")),
                Some(Expiry::In(millis)) => commands.push(slot, ("PEXPIRE", key, millis, "GT")),
                None => commands.push(slot, ("UNLINK", key)),
            };
            return Ok(());
        };
        // SET is cheaper than RESTORE, which many ACLs forbid as dangerous.
        if let Some(string) = as_string(&stored.payload).filter(|_| !self.map.is_old()) {
            let options = (expiry.map(Expiry::for_set), (!replace).then_some("NX"));
            commands.push(slot, ("SET", key, string, options));
        } else {
            let (millis, unit) = match expiry.unwrap_or(Expiry::In(0)) {
                Expiry::At(millis) => (millis, Some("ABSTTL")),
                Expiry::In(millis) => (millis, None),
            };
            let options = (unit, replace.then_some("REPLACE"));
            commands.push(slot, ("RESTORE", key, millis, &stored.payload[..], options));
        }
        Ok(())
    }
}

pub(super) fn as_string(dump: &[u8]) -> Option<&[u8]> {
    let body = payload::open(dump).ok()?.strip_prefix(&[rdb::STRING])?;
    rdb::Reader::new(body).plain_string().ok()
}

fn payload_of(dump: Value) -> Result<Option<Vec<u8>>> {
    match dump {
        Value::BulkString(payload) => Ok(Some(payload)),
        Value::Nil => Ok(None),
        _ => Err(failure::unexpected()),
    }
}
