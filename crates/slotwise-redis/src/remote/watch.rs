//! Transactions, as WATCH and MULTI.

use std::sync::Arc;

use redis::Value;
use slotwise_core::{Result, Slot};
use slotwise_router::raw::remote::{Change, KeyChange, Stored};

use super::{
    commands::Commands,
    failure::{self, understand},
    node::{Link, Node},
    records,
    servers::{Redirect, Servers},
};

/// Keys of one slot, watched on a connection that is kept until the commit.
///
/// A watch that is dropped stays on its connection, where it affects nothing but a MULTI. So
/// whatever leads to a MULTI starts with UNWATCH.
pub struct Watched {
    link: Link,
    /// Whether the connection leads to a node that is only importing the slot.
    asking: bool,
    keys: Vec<Vec<u8>>,
}

/// A try that failed, and the node to ask instead if it named one.
type Missed = (slotwise_core::Error, Option<Arc<Node>>);

impl Servers {
    /// Watches `keys`, of which there must be one, and reads them at one moment.
    pub(super) fn watch(&self, keys: &[Vec<u8>]) -> Result<(Vec<Option<Stored>>, Watched)> {
        self.persist(|| {
            let watched = match self.watch_at(&self.owner(Slot::of(&keys[0])), false, keys) {
                Err((_, Some(target))) => self.watch_at(&target, true, keys),
                watched => watched,
            };
            watched.map_err(|(error, _)| error)
        })
    }

    fn watch_at(
        &self,
        node: &Arc<Node>,
        asking: bool,
        keys: &[Vec<u8>],
    ) -> Result<(Vec<Option<Stored>>, Watched), Missed> {
        let (slot, plain) = (Slot::of(&keys[0]), |error| (error, None));
        let mut watch = Commands::default();
        watch.push(slot, "UNWATCH").push(slot, ("WATCH", keys));
        let mut link = node.link().map_err(plain)?;
        let replies = if let [key] = keys {
            records::push_read(&mut watch, key, false);
            self.exchange(&mut link, &watch, |_| asking)?.split_off(2)
        } else {
            // Only MULTI reads several keys at one moment, and its EXEC would end the watch.
            // So they are read on a second connection, once the watch has begun.
            self.exchange(&mut link, &watch, |_| asking)?;
            let mut reads = Commands::default();
            reads.push(slot, "UNWATCH").push(slot, "MULTI");
            keys.iter().for_each(|key| records::push_read(&mut reads, key, false));
            self.execute(&mut node.link().map_err(plain)?, reads, 1, asking)?.unwrap_or_default()
        };
        let mut replies = replies.into_iter();
        let mut next = || replies.next().ok_or_else(failure::unexpected);
        let stored = keys.iter().map(|_| records::stored(next()?, next()?, false));
        let stored = stored.collect::<Result<_>>().map_err(plain)?;
        Ok((stored, Watched { link, asking, keys: keys.to_vec() }))
    }

    /// Makes the changes, unless a watched key has changed or the slot has moved. Tells which.
    pub(super) fn commit(&self, watched: Watched, changes: &[KeyChange]) -> Result<bool> {
        let Watched { mut link, asking, keys } = watched;
        let (slot, mut writes) = (Slot::of(&keys[0]), Commands::writing());
        let added = changes.iter().filter(|(_, change)| matches!(change, Change::Add(_)));
        let added: Vec<_> = added.map(|(key, _)| key).collect();
        if !added.is_empty() {
            let mut absence = Commands::default();
            absence.push(slot, ("WATCH", &added)).push(slot, ("EXISTS", &added));
            match self.exchange(&mut link, &absence, |_| asking) {
                Ok(replies) if replies[1] == Value::Int(0) => {}
                Err((error, _)) if !failure::may_pass(&error) => return Err(error),
                _ => return Ok(false),
            }
        }
        // A key that was only read may have been created at the target of a slot's migration,
        // where the watch does not see it. Naming it makes the server notice that it is elsewhere.
        writes.push(slot, "MULTI").push(slot, ("EXISTS", &keys));
        changes
            .iter()
            .for_each(|(key, change)| records::push_change(&mut writes, key, change, false));
        match self.execute(&mut link, writes, 0, asking) {
            Ok(replies) => Ok(replies.is_some()),
            Err((error, _)) if failure::may_pass(&error) => Ok(false),
            Err((error, _)) => Err(error),
        }
    }

    /// Ends commands whose MULTI is at `multi` with EXEC. Gives nothing if a watch stopped it.
    fn execute(
        &self,
        link: &mut Link,
        mut commands: Commands,
        multi: usize,
        asking: bool,
    ) -> Result<Option<Vec<Value>>, Missed> {
        commands.push(commands.slot(0), "EXEC");
        // One ASKING in front of MULTI covers the whole transaction.
        let executed = self.exchange(link, &commands, |index| asking && index == multi)?.pop();
        let accepted = |replies: Vec<Value>| -> Result<Vec<Value>> {
            replies.into_iter().map(|reply| failure::accepted(&link.node, reply)).collect()
        };
        let replies = match executed {
            Some(Value::Array(replies)) => accepted(replies).map(Some),
            other => understand::<Option<()>>(other.unwrap_or(Value::Nil)).map(|_| None),
        };
        replies.map_err(|error| (error, None))
    }

    /// Sends all the commands on one connection, and fails with the first refusal.
    fn exchange(
        &self,
        link: &mut Link,
        commands: &Commands,
        asking: impl Fn(usize) -> bool,
    ) -> Result<Vec<Value>, Missed> {
        let replies = link
            .send_commands(commands, (0..commands.len()).map(|index| (index, asking(index))))
            .and_then(|()| (0..commands.len()).map(|index| link.reply(asking(index))).collect());
        let replies: Vec<Value> = replies.map_err(|lost| (commands.after_losing(&lost), None))?;
        for reply in &replies {
            if let Value::ServerError(refusal) = reply {
                let target = match self.redirect(&link.node, refusal) {
                    Some(Redirect::Ask(target)) => Some(target),
                    _ => None,
                };
                return Err((failure::of_refusal(&link.node, refusal), target));
            }
        }
        Ok(replies)
    }
}
