//! Transactions, as WATCH and MULTI.

use std::sync::Arc;

use redis::Value;
use slotwise_core::{Error, ErrorKind, Result, Slot};
use slotwise_router::raw::remote::{Change, KeyChange, Stored, steady_millis};

use super::{
    commands::Commands,
    failure::{self, understand},
    node::{Link, Node},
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
    /// What each key held, to compare with when the watch has to begin again.
    seen: Vec<Option<Summary>>,
}

/// The checksum that a payload ends in, and the deadline.
type Summary = (Option<[u8; 8]>, Option<u64>);

fn summary(stored: &Option<Stored>) -> Option<Summary> {
    stored.as_ref().map(|stored| (stored.payload.last_chunk().copied(), stored.deadline))
}

/// A try that failed, and the node to ask instead if it named one.
type Missed = (Error, Option<Arc<Node>>);

impl Servers {
    /// Watches `keys`, of which there must be one, and reads them at one moment.
    pub(super) fn watch(&self, keys: &[Vec<u8>]) -> Result<(Vec<Option<Stored>>, Watched)> {
        self.persist(|| self.try_watching(keys))
    }

    fn try_watching(&self, keys: &[Vec<u8>]) -> Result<(Vec<Option<Stored>>, Watched)> {
        let watched = match self.watch_at(&self.owner(Slot::of(&keys[0])), false, keys) {
            Err((_, Some(target))) => self.watch_at(&target, true, keys),
            watched => watched,
        };
        watched.map_err(|(error, _)| error)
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
        let (mut link, sent_at) = (node.link().map_err(plain)?, steady_millis());
        let replies = if let [key] = keys {
            self.push_read(&mut watch, key);
            self.exchange(&mut link, &watch, |_| asking)?.split_off(2)
        } else {
            self.exchange(&mut link, &watch, |_| asking)?;
            self.read_together(&mut node.link().map_err(plain)?, asking, keys)?
        };
        let mut replies = replies.into_iter();
        let mut next = || replies.next().ok_or_else(failure::unexpected);
        let changed =
            || Error::new(ErrorKind::Unreachable, format!("keys on {node} kept changing"));
        let stored = |key: &Vec<u8>| {
            self.stored(key, [next()?, next()?, next()?], sent_at)?.ok_or_else(changed)
        };
        let stored: Vec<_> = keys.iter().map(stored).collect::<Result<_>>().map_err(plain)?;
        let seen = stored.iter().map(summary).collect();
        Ok((stored, Watched { link, asking, keys: keys.to_vec(), seen }))
    }

    /// Only MULTI reads several keys at one moment, and its EXEC would end the watch. So they are
    /// read on a second connection, once the watch has begun.
    fn read_together(
        &self,
        link: &mut Link,
        asking: bool,
        keys: &[Vec<u8>],
    ) -> Result<Vec<Value>, Missed> {
        let (slot, mut reads) = (Slot::of(&keys[0]), Commands::default());
        reads.push(slot, "UNWATCH").push(slot, "MULTI");
        keys.iter().for_each(|key| self.push_read(&mut reads, key));
        match self.execute(link, reads, 1, asking) {
            // A full Redis 7.0 queues nothing. It takes no new values either, so plain reads do.
            Err((error, _)) if error.kind() == ErrorKind::ServerFull => {
                let mut reads = Commands::default();
                keys.iter().for_each(|key| self.push_read(&mut reads, key));
                self.exchange(link, &reads, |_| asking)
            }
            replies => Ok(replies?.unwrap_or_default()),
        }
    }

    /// Makes the changes, unless a watched key has changed. Tells which.
    pub(super) fn commit(&self, watched: Watched, changes: &[KeyChange]) -> Result<bool> {
        let Watched { link, asking, keys, seen } = watched;
        // A refused transaction ends its watch. A new one serves if the keys still hold the same.
        let watch_again = || {
            let (_, watched) = self.try_watching(&keys)?;
            Ok::<_, Error>((watched.seen == seen).then_some((watched.link, watched.asking)))
        };
        let mut first_watch = Some((link, asking));
        self.persist(|| {
            let watch = first_watch.take().map_or_else(watch_again, |watch| Ok(Some(watch)))?;
            let Some((mut link, asking)) = watch else { return Ok(false) };
            let only_removes =
                || changes.iter().all(|(_, change)| matches!(change, Change::Remove));
            match self.try_committing(&mut link, asking, &keys, changes) {
                // A full Redis 7.0 refuses UNLINK inside MULTI, and runs it alone.
                Err((error, _)) if error.kind() == ErrorKind::ServerFull && only_removes() => {
                    let Some((mut link, asking)) = watch_again()? else { return Ok(false) };
                    let (removed, mut unlink) =
                        (changes.iter().map(|(key, _)| key), Commands::writing());
                    unlink.push(Slot::of(&keys[0]), ("UNLINK", Vec::from_iter(removed)));
                    self.exchange(&mut link, &unlink, |_| asking).map(|_| true)
                }
                outcome => outcome,
            }
            .map_err(|(error, _)| error)
        })
    }

    fn try_committing(
        &self,
        link: &mut Link,
        asking: bool,
        keys: &[Vec<u8>],
        changes: &[KeyChange],
    ) -> Result<bool, Missed> {
        let (slot, mut writes) = (Slot::of(&keys[0]), Commands::writing());
        let added = changes.iter().filter(|(_, change)| matches!(change, Change::Add(_)));
        let added: Vec<_> = added.map(|(key, _)| key).collect();
        if !added.is_empty() {
            let mut absence = Commands::default();
            absence.push(slot, ("WATCH", &added)).push(slot, ("EXISTS", &added));
            if self.exchange(link, &absence, |_| asking)?[1] != Value::Int(0) {
                return Ok(false);
            }
        }
        // A key that was only read may have been created at the target of a slot's migration,
        // where the watch does not see it. Naming it makes the server notice that it is elsewhere.
        writes.push(slot, "MULTI").push(slot, ("EXISTS", keys));
        self.push_changes(&mut writes, changes).map_err(|error| (error, None))?;
        Ok(self.execute(link, writes, 0, asking)?.is_some())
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
