//! Reads and writes whole keys: a DUMP payload and a deadline.

use std::{
    mem,
    sync::atomic::Ordering,
    time::{SystemTime, UNIX_EPOCH},
};

use redis::Value;
use slotwise_core::{ErrorKind, Result, Slot};

use super::{
    commands::Commands,
    failure::{self, understand},
    servers::Servers,
};

/// What a key holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The value, as DUMP gives it.
    pub payload: Vec<u8>,
    /// When it expires, in Unix milliseconds.
    pub deadline: Option<u64>,
}

impl Servers {
    /// Calls `settle` with the index of each key and what it holds, as the replies arrive, so
    /// that only one value is in memory at a time. An error from `settle` ends the call.
    pub fn read(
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

    /// Writes keys. For each, tells whether it was written: unless `replace`, one that exists is not.
    pub fn write<'a>(
        &self,
        records: impl IntoIterator<Item = (&'a [u8], &'a Stored)>,
        replace: bool,
    ) -> Vec<Result<bool>> {
        let mut commands = Commands::writing();
        for (key, stored) in records {
            push_write(&mut commands, key, stored, replace);
        }
        let written = |outcome: Result<Value>| match outcome {
            Err(error) if error.kind() == ErrorKind::KeyExists => Ok(false),
            outcome => outcome.map(|_| true),
        };
        self.run(&commands).into_iter().map(written).collect()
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

pub(super) fn push_write(commands: &mut Commands, key: &[u8], stored: &Stored, replace: bool) {
    // To RESTORE, 0 is no deadline.
    let deadline = stored.deadline.map_or(0, |deadline| deadline.clamp(1, i64::MAX as u64));
    let options = ("ABSTTL", replace.then_some("REPLACE"));
    commands.push(Slot::of(key), ("RESTORE", key, deadline, &stored.payload[..], options));
}

/// The time in Unix milliseconds.
pub fn unix_now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
