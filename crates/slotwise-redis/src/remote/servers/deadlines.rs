//! Converts deadlines to and from a server's clock, which it reads with whatever the user may run.

use std::{
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use redis::Value;
use slotwise_core::{Result, Slot};
use slotwise_router::raw::remote::steady_millis;

use super::Servers;
use crate::remote::{
    failure::{self, understand},
    net::Link,
};

/// A deadline in the terms of a server. Neither is 0, which to a server is no deadline.
#[derive(Clone, Copy)]
pub enum Expiry {
    /// Unix milliseconds on its clock.
    At(u64),
    /// Milliseconds from now, for a server whose clock cannot be read.
    In(u64),
}

impl Expiry {
    /// As options of SET.
    pub fn for_set(self) -> (&'static str, u64) {
        match self {
            Self::At(millis) => ("PXAT", millis),
            Self::In(millis) => ("PX", millis),
        }
    }
}

const PROBE_LIFETIME_MILLIS: i64 = 60_000;

impl Servers {
    pub(super) async fn expiry_of(&self, key: &[u8], deadline: u64) -> Result<Expiry> {
        let valid = |millis: u64| millis.clamp(1, i64::MAX as u64);
        Ok(match self.clock_offset(key, false).await? {
            Some(offset) => Expiry::At(valid(deadline.saturating_add_signed(offset))),
            // Half the range leaves the server room to add its date.
            None => Expiry::In(valid(deadline.saturating_sub(steady_millis()).min(1 << 62))),
        })
    }

    /// A steady deadline as Unix milliseconds on the clock of the server that has `key`.
    pub(super) async fn date_of(&self, key: &[u8], deadline: u64) -> Result<u64> {
        let offset = self.clock_offset(key, true).await?.unwrap_or(0);
        Ok(deadline.saturating_add_signed(offset).clamp(1, i64::MAX as u64))
    }

    /// The steady deadline of a key that expires at `unix_millis` on its server's clock.
    pub(super) async fn deadline_of(&self, key: &[u8], unix_millis: u64) -> Result<u64> {
        let offset = self.clock_offset(key, true).await?.unwrap_or(0);
        Ok(unix_millis.saturating_add_signed(offset.saturating_neg()))
    }

    /// The offset of the server that has `key`. If it is `needed` and cannot be measured, the
    /// server's calendar is taken to be ours.
    async fn clock_offset(&self, key: &[u8], needed: bool) -> Result<Option<i64>> {
        let known = *self.map.owner(Slot::of(key)).clock.lock();
        if known.is_fresh(steady_millis()) && (known.offset.is_some() || !needed) {
            return Ok(known.offset);
        }
        Box::pin(self.persist(|| self.measure_clock(key, needed))).await
    }

    async fn measure_clock(&self, key: &[u8], needed: bool) -> Result<Option<i64>> {
        let (node, mut start) = (self.map.owner(Slot::of(key)), steady_millis());
        let is_known = node.clock.lock().offset.is_some();
        let read = async {
            let mut link = Link::shared(&node, false).await?;
            // The time taken to connect would only blur the reading.
            start = steady_millis();
            self.read_clock(&mut link, key).await
        };
        let shown = match read.await {
            Ok(None) if needed && !is_known => Some(unix_millis()),
            // The call itself will find that the server is down.
            Err(_) if is_known => None,
            shown => shown?,
        };
        let mut clock = node.clock.lock();
        clock.record(start..=steady_millis(), shown);
        Ok(clock.offset)
    }

    async fn read_clock(&self, link: &mut Link, key: &[u8]) -> Result<Option<i64>> {
        let time = link.ask_one("TIME").await?;
        if !failure::is_forbidden(&time) {
            let (seconds, micros): (i64, i64) = understand(failure::accepted(&link.node, time)?)?;
            return Ok(Some(seconds.saturating_mul(1000).saturating_add(micros / 1000)));
        }
        match read_clock_from_key(link, key).await? {
            None if self.is_shard => self.read_clock_from_probe(link, key).await,
            shown => Ok(shown),
        }
    }

    /// Gives a lifetime to a key that lives only within a transaction, and reads its deadline.
    /// The key starts with `near`, so that the user's key patterns allow it.
    async fn read_clock_from_probe(&self, link: &mut Link, near: &[u8]) -> Result<Option<i64>> {
        let name = |_| [near, format!(":clock:{:x}", fastrand::u128(..)).as_bytes()].concat();
        let is_here = |name: &Vec<u8>| Arc::ptr_eq(&self.map.owner(Slot::of(name)), &link.node);
        let Some(probe) = (0..Slot::COUNT).map(name).find(is_here) else { return Ok(None) };
        let mut commands = redis::pipe();
        commands.cmd("MULTI");
        commands.cmd("SET").arg((&probe, "", "PX", PROBE_LIFETIME_MILLIS));
        commands.cmd("PEXPIRETIME").arg(&probe).cmd("UNLINK").arg(&probe).cmd("EXEC");
        let executed = link.ask(&commands).await?.pop();
        Ok(match executed.as_ref().and_then(Value::as_sequence) {
            Some([_, Value::Int(deadline), _]) => deadline.checked_sub(PROBE_LIFETIME_MILLIS),
            _ => None,
        })
    }
}

/// A key's deadline minus its lifetime is the server's date.
async fn read_clock_from_key(link: &mut Link, key: &[u8]) -> Result<Option<i64>> {
    let mut commands = redis::pipe();
    commands.cmd("PEXPIRETIME").arg(key).cmd("PTTL").arg(key).cmd("PEXPIRETIME").arg(key);
    Ok(match link.ask(&commands).await?[..] {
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
