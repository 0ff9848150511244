//! Reads and writes whole keys: a DUMP payload and a deadline.

use std::{
    mem,
    sync::atomic::Ordering,
    time::{SystemTime, UNIX_EPOCH},
};

use redis::Value;
use slotwise_core::{
    ErrorKind, Result, Slot,
    raw::{payload, rdb},
};
use slotwise_router::raw::remote::{Change, Stored};

use super::{
    commands::Commands,
    failure::{self, understand},
    servers::Servers,
};

/// About the most that a server should have to hold in replies for us, unless one value is more.
const REPLY_BYTES: u64 = 1 << 20;
/// What a value is taken to weigh if its server does not say.
const UNKNOWN_BYTES: u64 = REPLY_BYTES / 4;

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
        let (mut commands, is_old) = (Commands::default(), self.is_old.load(Ordering::Relaxed));
        for key in keys.iter().map(AsRef::as_ref) {
            push_read(&mut commands, key, is_old);
        }
        let mut first_replies = vec![None; keys.len()];
        self.stream(&commands, |index, reply| {
            let Some(other) = mem::take(&mut first_replies[index / 2]) else {
                first_replies[index / 2] = Some(reply);
                return Ok(());
            };
            let (expiry, dump) = if index % 2 == 0 { (reply, other) } else { (other, reply) };
            settle(index / 2, dump.and_then(|dump| stored(expiry?, dump, is_old)))
        })
    }

    /// Makes independent changes. For each, tells whether it had an effect.
    pub fn write<'a>(
        &self,
        changes: impl Iterator<Item = (&'a [u8], &'a Change)>,
    ) -> Vec<Result<bool>> {
        self.write_as(changes, Commands::writing())
    }

    pub(super) fn write_as<'a>(
        &self,
        changes: impl Iterator<Item = (&'a [u8], &'a Change)>,
        mut commands: Commands,
    ) -> Vec<Result<bool>> {
        let is_old = self.is_old.load(Ordering::Relaxed);
        changes.for_each(|(key, change)| push_change(&mut commands, key, change, is_old));
        let had_effect = |outcome: Result<Value>| match outcome {
            Err(error) if error.kind() == ErrorKind::KeyExists => Ok(false),
            outcome => outcome.map(|reply| !matches!(reply, Value::Nil | Value::Int(0))),
        };
        self.run(&commands).into_iter().map(had_effect).collect()
    }
}

/// Adds the two commands whose replies [`stored`] takes.
pub(super) fn push_read(commands: &mut Commands, key: &[u8], is_old: bool) {
    let (slot, expiry) = (Slot::of(key), if is_old { "PTTL" } else { "PEXPIRETIME" });
    commands.push(slot, (expiry, key)).push(slot, ("DUMP", key));
}

pub(super) fn stored(expiry: Value, dump: Value, is_old: bool) -> Result<Option<Stored>> {
    let payload = match dump {
        Value::BulkString(payload) => payload,
        Value::Nil => return Ok(None),
        _ => return Err(failure::unexpected()),
    };
    let origin = || if is_old { unix_now() } else { 0 };
    Ok(match understand::<i64>(expiry)? {
        // The key came or went between the two commands.
        -2 => None,
        expiry => {
            let deadline = u64::try_from(expiry).ok().map(|expiry| origin() + expiry);
            Some(Stored { payload, deadline })
        }
    })
}

pub(super) fn push_change(commands: &mut Commands, key: &[u8], change: &Change, is_old: bool) {
    let (slot, replace) = (Slot::of(key), matches!(change, Change::Put(_)));
    let (Change::Put(stored) | Change::Add(stored)) = change else {
        commands.push(slot, ("UNLINK", key));
        return;
    };
    // To a server, 0 is no deadline, or an invalid one.
    let deadline = stored.deadline.map(|deadline| deadline.clamp(1, i64::MAX as u64));
    // SET is cheaper than RESTORE, which many ACLs forbid as dangerous.
    match as_string(&stored.payload).filter(|_| !is_old) {
        Some(string) => {
            let options = (deadline.map(|at| ("PXAT", at)), (!replace).then_some("NX"));
            commands.push(slot, ("SET", key, string, options))
        }
        None => {
            let options = ("ABSTTL", replace.then_some("REPLACE"));
            commands
                .push(slot, ("RESTORE", key, deadline.unwrap_or(0), &stored.payload[..], options))
        }
    };
}

fn as_string(dump: &[u8]) -> Option<&[u8]> {
    let body = payload::open(dump).ok()?.strip_prefix(&[rdb::STRING])?;
    rdb::Reader::new(body).plain_string().ok()
}

/// The time in Unix milliseconds.
pub fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
