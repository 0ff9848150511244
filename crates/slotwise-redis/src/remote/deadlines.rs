//! Converts deadlines to and from a server's clock, which it reads with whatever the user may run.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use redis::Value;
use slotwise_core::{Result, Slot};
use slotwise_router::raw::remote::steady_millis;

use super::{
    failure::{self, understand},
    node::Link,
    servers::Servers,
};

/// A deadline in the terms of a server. Neither is 0, which to a server is no deadline.
#[derive(Clone, Copy)]
pub enum Expiry {
    /// Unix milliseconds on its clock.
    At(u64),
    /// Milliseconds from now, for a server whose clock cannot be read.
    In(u64),
}

const PROBE_LIFETIME_MILLIS: i64 = 60_000;

impl Servers {
    pub(super) fn expiry_of(&self, key: &[u8], deadline: u64) -> Result<Expiry> {
        let valid = |millis: u64| millis.clamp(1, i64::MAX as u64);
        Ok(match self.clock_offset(key, false)? {
            Some(offset) => Expiry::At(valid(deadline.saturating_add_signed(offset))),
            // Half the range leaves the server room to add its date.
            None => Expiry::In(valid(deadline.saturating_sub(steady_millis()).min(1 << 62))),
        })
    }

    /// The steady deadline of a key that expires at `unix_millis` on its server's clock.
    pub(super) fn deadline_of(&self, key: &[u8], unix_millis: u64) -> Result<u64> {
        let offset = self.clock_offset(key, true)?.unwrap_or(0);
        Ok(unix_millis.saturating_add_signed(offset.saturating_neg()))
    }

    /// The offset of the server that has `key`. If it is `needed` and cannot be measured, the
    /// server's calendar is taken to be ours.
    fn clock_offset(&self, key: &[u8], needed: bool) -> Result<Option<i64>> {
        self.persist(|| {
            let node = self.owner(Slot::of(key));
            let (known, start) = (*node.clock.lock(), steady_millis());
            if known.is_fresh(start) && (known.offset.is_some() || !needed) {
                return Ok(known.offset);
            }
            let shown = match node.link().and_then(|mut link| self.read_clock(&mut link, key)) {
                Ok(None) if needed && known.offset.is_none() => Some(unix_millis()),
                // The call itself will find that the server is down.
                Err(_) if known.offset.is_some() => None,
                shown => shown?,
            };
            let mut clock = node.clock.lock();
            clock.record(start..=steady_millis(), shown);
            Ok(clock.offset)
        })
    }

    fn read_clock(&self, link: &mut Link, key: &[u8]) -> Result<Option<i64>> {
        let time = link.ask_one("TIME")?;
        if !failure::is_forbidden(&time) {
            let (seconds, micros): (i64, i64) = understand(failure::accepted(&link.node, time)?)?;
            return Ok(Some(seconds.saturating_mul(1000).saturating_add(micros / 1000)));
        }
        match read_clock_from_key(link, key)? {
            None if self.may_write_probes => self.read_clock_from_probe(link, key),
            shown => Ok(shown),
        }
    }

    /// Gives a lifetime to a key that lives only within a transaction, and reads its deadline.
    /// The key starts with `near`, so that the user's key patterns allow it.
    fn read_clock_from_probe(&self, link: &mut Link, near: &[u8]) -> Result<Option<i64>> {
        let name = |_| [near, format!(":clock:{:x}", fastrand::u128(..)).as_bytes()].concat();
        let is_here = |name: &Vec<u8>| Arc::ptr_eq(&self.owner(Slot::of(name)), &link.node);
        let Some(probe) = (0..Slot::COUNT).map(name).find(is_here) else { return Ok(None) };
        let mut commands = redis::pipe();
        commands.cmd("UNWATCH").cmd("MULTI");
        commands.cmd("SET").arg((&probe, "", "PX", PROBE_LIFETIME_MILLIS));
        commands.cmd("PEXPIRETIME").arg(&probe).cmd("UNLINK").arg(&probe).cmd("EXEC");
        let executed = link.ask(&commands)?.pop();
        Ok(match executed.as_ref().and_then(Value::as_sequence) {
            Some([_, Value::Int(deadline), _]) => deadline.checked_sub(PROBE_LIFETIME_MILLIS),
            _ => None,
        })
    }
}

/// A key's deadline minus its lifetime is the server's date.
fn read_clock_from_key(link: &mut Link, key: &[u8]) -> Result<Option<i64>> {
    let mut commands = redis::pipe();
    commands.cmd("PEXPIRETIME").arg(key).cmd("PTTL").arg(key).cmd("PEXPIRETIME").arg(key);
    Ok(match link.ask(&commands)?[..] {
        [Value::Int(deadline @ 0..), Value::Int(left @ 1..), Value::Int(again)]
            if again == deadline =>
        {
            Some(deadline - left)
        }
        _ => None,
    })
}

fn unix_millis() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}
