//! Reads and writes whole keys: a DUMP payload and a deadline.

use std::sync::atomic::Ordering;

use redis::Value;
use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{payload, rdb},
};
use slotwise_router::raw::remote::{Change, Stored, Written, steady_millis};

use super::{
    commands::Commands,
    deadlines::Expiry,
    failure::{self, understand},
    servers::Servers,
};

/// About the most that a server should have to hold in replies for us, unless one value is more.
const REPLY_BYTES: u64 = 1 << 20;
/// What a value is taken to weigh if its server does not say.
const UNKNOWN_BYTES: u64 = REPLY_BYTES / 4;

/// How often a key is read before its deadline is taken never to stand still.
const MAX_READS: usize = 32;

/// The replies to [`Servers::push_read`]: the deadline, the value, and the deadline again.
pub(super) type ReadReplies = [Value; 3];

impl Servers {
    /// As `read`, but big values are asked for a few at a time. A server keeps all
    /// the replies to a pipeline in memory until they are read.
    pub fn read_sparingly(
        &self,
        keys: &[impl AsRef<[u8]>],
        mut settle: impl FnMut(usize, Result<Option<Stored>>) -> Result<()>,
    ) -> Result<()> {
        let (mut weighing, mut sizes) = (Commands::default(), vec![0; keys.len()]);
        for key in keys.iter().map(AsRef::as_ref) {
            weighing.push(Slot::of(key), ("MEMORY", "USAGE", key));
        }
        self.stream(&weighing, |index, size| {
            sizes[index] = match size {
                Err(error) if failure::may_pass(&error) => return Err(error),
                Ok(Value::Nil) => 0,
                size => size.and_then(understand).unwrap_or(UNKNOWN_BYTES),
            };
            Ok(())
        })?;
        let mut start = 0;
        while start < keys.len() {
            let take = |room: &mut u64, &size| room.checked_sub(size).map(|left| *room = left);
            let count = sizes[start..].iter().scan(REPLY_BYTES, take).count().max(1);
            self.read(&keys[start..][..count], |index, stored| settle(start + index, stored))?;
            start += count;
        }
        Ok(())
    }

    /// Calls `settle` with the index of each key and what it holds, as the replies arrive, so
    /// that only one value is in memory at a time. An error from `settle` ends the call.
    pub(super) fn read(
        &self,
        keys: &[impl AsRef<[u8]>],
        mut settle: impl FnMut(usize, Result<Option<Stored>>) -> Result<()>,
    ) -> Result<()> {
        let mut unread: Vec<usize> = (0..keys.len()).collect();
        for _ in 0..MAX_READS {
            unread = self.try_reading(keys, &unread, &mut settle)?;
            if unread.is_empty() {
                break;
            }
        }
        let message = "the key's deadline changed during every attempt to read it";
        unread
            .into_iter()
            .try_for_each(|index| settle(index, Err(Error::new(ErrorKind::Conflict, message))))
    }

    /// Reads the `chosen` keys, and returns those that were written to meanwhile.
    fn try_reading(
        &self,
        keys: &[impl AsRef<[u8]>],
        chosen: &[usize],
        settle: &mut impl FnMut(usize, Result<Option<Stored>>) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let (mut commands, sent_at) = (Commands::default(), steady_millis());
        chosen.iter().for_each(|&index| self.push_read(&mut commands, keys[index].as_ref()));
        let (mut arrived, mut changed) = (vec![[None, None, None]; chosen.len()], Vec::new());
        self.stream(&commands, |command, reply| {
            let (index, replies) = (chosen[command / 3], &mut arrived[command / 3]);
            replies[command % 3] = Some(reply);
            if replies.iter().any(Option::is_none) {
                return Ok(());
            }
            let [before, dump, after] =
                replies.each_mut().map(|it| it.take().expect("all have arrived"));
            let replies = dump.and_then(|dump| Ok([before?, dump, after?]));
            match replies.and_then(|it| self.stored(keys[index].as_ref(), it, sent_at)).transpose()
            {
                Some(stored) => return settle(index, stored),
                None => changed.push(index),
            }
            Ok(())
        })?;
        Ok(changed)
    }

    /// Adds the commands whose replies [`stored`](Self::stored) takes.
    ///
    /// A server can run another client's write between two commands of a pipeline, so the deadline
    /// is read on both sides of the value. MULTI would not do: a full Redis 7.0 refuses it.
    pub(super) fn push_read(&self, commands: &mut Commands, key: &[u8]) {
        let expiry = if self.is_old.load(Ordering::Relaxed) { "PTTL" } else { "PEXPIRETIME" };
        for command in [expiry, "DUMP", expiry] {
            commands.push(Slot::of(key), (command, key));
        }
    }

    /// What a key holds, or nothing if its deadline changed while it was read.
    pub(super) fn stored(
        &self,
        key: &[u8],
        [before, dump, after]: ReadReplies,
        sent_at: u64,
    ) -> Result<Option<Option<Stored>>> {
        let Some(payload) = understand::<Option<Vec<u8>>>(dump)? else { return Ok(Some(None)) };
        let is_old = self.is_old.load(Ordering::Relaxed);
        // The time left runs down between the two commands.
        let slack = if is_old { steady_millis().saturating_sub(sent_at) + 1 } else { 0 };
        let deadline = match (understand::<i64>(before)?, understand::<i64>(after)?) {
            (-1, -1) => None,
            (before @ 0.., after @ 0..) if before.abs_diff(after) <= slack => Some(match is_old {
                true => steady_millis() + after.unsigned_abs(),
                false => self.deadline_of(key, after.unsigned_abs())?,
            }),
            _ => return Ok(None),
        };
        Ok(Some(Some(Stored { payload, deadline })))
    }

    /// Makes independent changes. For each, tells whether it had an effect.
    pub fn write(&self, changes: &[(impl AsRef<[u8]>, Change)]) -> Vec<Result<bool>> {
        let outcomes = self.write_as(changes, Commands::writing());
        outcomes.into_iter().map(|outcome| Ok(outcome?.had_effect)).collect()
    }

    pub(super) fn write_as(
        &self,
        changes: &[(impl AsRef<[u8]>, Change)],
        mut commands: Commands,
    ) -> Vec<Result<Written>> {
        let written = |had_effect| Written { had_effect, is_confirmed: true };
        let mut outcomes = vec![Ok(written(false)); changes.len()];
        let unconfirmed = self.push_changes(&mut commands, changes).and_then(|()| {
            self.stream(&commands, |index, reply| {
                outcomes[index] = match reply {
                    Err(error) if error.kind() == ErrorKind::KeyExists => Ok(written(false)),
                    reply => reply.map(|it| written(!matches!(it, Value::Nil | Value::Int(0)))),
                };
                Ok(())
            })
        });
        match unconfirmed {
            Ok(unconfirmed) => unconfirmed.into_iter().for_each(|index| {
                outcomes[index].iter_mut().for_each(|written| written.is_confirmed = false);
            }),
            Err(error) => outcomes.fill(Err(error)),
        }
        outcomes
    }

    /// Adds one command for each change.
    pub(super) fn push_changes(
        &self,
        commands: &mut Commands,
        changes: &[(impl AsRef<[u8]>, Change)],
    ) -> Result<()> {
        changes
            .iter()
            .try_for_each(|(key, change)| self.push_change(commands, key.as_ref(), change))
    }

    fn push_change(&self, commands: &mut Commands, key: &[u8], change: &Change) -> Result<()> {
        let (slot, replace) = (Slot::of(key), matches!(change, Change::Put(_)));
        let (Change::Put(stored) | Change::Add(stored)) = change else {
            commands.push(slot, ("UNLINK", key));
            return Ok(());
        };
        let expiry = stored.deadline.map(|deadline| self.expiry_of(key, deadline)).transpose()?;
        // SET is cheaper than RESTORE, which many ACLs forbid as dangerous.
        if let Some(string) =
            as_string(&stored.payload).filter(|_| !self.is_old.load(Ordering::Relaxed))
        {
            let expiry = expiry.map(|expiry| match expiry {
                Expiry::At(millis) => ("PXAT", millis),
                Expiry::In(millis) => ("PX", millis),
            });
            commands.push(slot, ("SET", key, string, expiry, (!replace).then_some("NX")));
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

fn as_string(dump: &[u8]) -> Option<&[u8]> {
    let body = payload::open(dump).ok()?.strip_prefix(&[rdb::STRING])?;
    rdb::Reader::new(body).plain_string().ok()
}
