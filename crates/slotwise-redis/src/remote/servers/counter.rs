//! Counting in one round trip.

use redis::Value;
use slotwise_core::{Result, Slot, raw::ops};

use super::{Servers, commands::Commands, transaction::Missed};
use crate::remote::{
    failure::{self, says, understand},
    net::Link,
};

impl Servers {
    /// Adds to a key's number, and removes its lease if one is named. A new key gets the lifetime.
    pub(in crate::remote) async fn increment(
        &self,
        (key, lease): (&[u8], Option<&[u8]>),
        by: i64,
        lifetime_millis: Option<u64>,
    ) -> Result<i64> {
        let slot = Slot::of(key);
        let attempt = |node, asking| async move {
            let mut commands = Commands::writing();
            commands.push(slot, "MULTI");
            if let Some(millis) = lifetime_millis {
                commands.push(slot, ("SET", key, 0, "NX", "PX", millis));
            }
            lease.into_iter().for_each(|lease| _ = commands.push(slot, ("UNLINK", lease)));
            commands.push(slot, ("INCRBY", key, by));
            let replies =
                self.execute(&mut Link::shared(&node, true).await?, commands, asking).await?;
            let sum: Value = replies.and_then(|mut replies| replies.pop()).unwrap_or_default();
            Ok::<_, Missed>(match &sum {
                Value::ServerError(_) if says(&sum, "overflow") => Err(ops::out_of_range(key)),
                Value::ServerError(it)
                    if it.code() == "WRONGTYPE" || says(&sum, "not an integer") =>
                {
                    Err(ops::not_a_counter(key))
                }
                _ => failure::accepted(&node, sum).and_then(understand),
            })
        };
        self.persist(|| self.at_owner(slot, attempt)).await?
    }
}
