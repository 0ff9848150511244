//! Reading keys under WATCH, and committing if they have not changed.

use std::sync::Arc;

use redis::Value;
use slotwise_core::{ErrorKind, Result, Slot};
use slotwise_router::raw::remote::{Change, KeyChange, Stored, steady_millis};

use super::{Servers, commands::Commands, transaction::Missed};
use crate::remote::{
    failure::{self, Reason},
    net::{Link, Node},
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

type Values = Vec<Option<Stored>>;

impl Servers {
    /// Watches `keys`, of which there must be one, and reads them: at one moment, if `is_atomic`.
    pub(in crate::remote) async fn watch(
        &self,
        keys: &[Vec<u8>],
        is_atomic: bool,
    ) -> Result<(Values, Watched)> {
        self.persist(|| self.try_watching(keys, is_atomic)).await
    }

    /// Reads keys of one slot at one moment.
    pub(in crate::remote) async fn read_together(&self, keys: &[Vec<u8>]) -> Result<Values> {
        let read = |node, asking| self.read_together_at(node, asking, keys);
        self.persist(|| self.at_owner(Slot::of(&keys[0]), read)).await
    }

    async fn try_watching(&self, keys: &[Vec<u8>], is_atomic: bool) -> Result<(Values, Watched)> {
        let watch = |node, asking| self.watch_at(node, asking, keys, is_atomic);
        self.at_owner(Slot::of(&keys[0]), watch).await
    }

    async fn watch_at(
        &self,
        node: Arc<Node>,
        asking: bool,
        keys: &[Vec<u8>],
        is_atomic: bool,
    ) -> Result<(Values, Watched), Missed> {
        let (slot, mut watch) = (Slot::of(&keys[0]), Commands::default());
        watch.push(slot, "UNWATCH").push(slot, ("WATCH", keys));
        let (mut link, sent_at) = (Link::pooled(&node).await?, steady_millis());
        let held = if is_atomic {
            // Only MULTI reads several keys at one moment, and its EXEC would end the watch. So
            // they are read on the shared connection, once the watch has begun.
            self.exchange(&mut link, &watch, |_| asking).await?;
            self.read_together_at(node, asking, keys).await?
        } else {
            keys.iter().for_each(|key| self.push_read(&mut watch, key));
            let replies = self.exchange(&mut link, &watch, |_| asking).await?.split_off(2);
            self.held(&node, keys, replies, sent_at).await?
        };
        let seen = held.iter().map(summary).collect();
        Ok((held, Watched { link, asking, keys: keys.to_vec(), seen }))
    }

    async fn read_together_at(
        &self,
        node: Arc<Node>,
        asking: bool,
        keys: &[Vec<u8>],
    ) -> Result<Values, Missed> {
        let (mut link, sent_at) = (Link::shared(&node, false).await?, steady_millis());
        let reads = |mut reads: Commands| {
            keys.iter().for_each(|key| self.push_read(&mut reads, key));
            reads
        };
        let mut multi = Commands::default();
        multi.push(Slot::of(&keys[0]), "MULTI");
        let replies = match self.execute(&mut link, reads(multi), asking).await {
            // A full Redis 7.0 queues nothing. It takes no new values either, so plain reads do.
            Err(missed) if missed.0.kind() == ErrorKind::ServerFull => {
                self.exchange(&mut link, &reads(Commands::default()), |_| asking).await?
            }
            replies => replies?.unwrap_or_default(),
        };
        Ok(self.held(&node, keys, replies, sent_at).await?)
    }

    async fn held(
        &self,
        node: &Node,
        keys: &[Vec<u8>],
        replies: Vec<Value>,
        sent_at: u64,
    ) -> Result<Values> {
        let (mut replies, mut held) = (replies.into_iter(), Vec::new());
        for key in keys {
            let mut next =
                || failure::accepted(node, replies.next().ok_or_else(failure::unexpected)?);
            let stored = self.stored(key, [next()?, next()?, next()?], sent_at).await?;
            held.push(
                stored
                    .ok_or_else(|| Reason::Moving.error(format!("keys on {node} kept changing")))?,
            );
        }
        Ok(held)
    }

    /// Makes the changes, unless a watched key has changed. Tells which.
    pub(in crate::remote) async fn commit(
        &self,
        watched: Watched,
        changes: &[KeyChange],
    ) -> Result<bool> {
        let Watched { link, asking, keys, seen } = watched;
        let mut watch = link.connection().is_open().then_some((link, asking));
        let (keys, seen) = (&keys[..], &seen[..]);
        self.persist(move || self.try_committing(watch.take(), (keys, seen), changes)).await
    }

    async fn try_committing(
        &self,
        watch: Option<(Link, bool)>,
        (keys, seen): (&[Vec<u8>], &[Option<Summary>]),
        changes: &[KeyChange],
    ) -> Result<bool> {
        // A refused transaction ends its watch. A new one serves if the keys still hold the same.
        let watch_again = || async {
            let (_, watched) = Box::pin(self.try_watching(keys, false)).await?;
            Result::<_>::Ok((watched.seen == seen).then_some((watched.link, watched.asking)))
        };
        let watch = if watch.is_some() { watch } else { watch_again().await? };
        let Some((mut link, asking)) = watch else { return Ok(false) };
        let only_removes = changes.iter().all(|(_, change)| matches!(change, Change::Remove));
        match self.commit_at(&mut link, asking, keys, changes).await {
            // A full Redis 7.0 refuses UNLINK inside MULTI, and runs it alone.
            Err(missed) if missed.0.kind() == ErrorKind::ServerFull && only_removes => {
                drop(link);
                let Some((mut link, asking)) = watch_again().await? else { return Ok(false) };
                let (removed, mut unlink) =
                    (changes.iter().map(|(key, _)| key), Commands::writing());
                unlink.push(Slot::of(&keys[0]), ("UNLINK", Vec::from_iter(removed)));
                self.exchange(&mut link, &unlink, |_| asking).await.map(|_| true)
            }
            outcome => outcome,
        }
        .map_err(|missed| missed.0)
    }

    async fn commit_at(
        &self,
        link: &mut Link,
        asking: bool,
        keys: &[Vec<u8>],
        changes: &[KeyChange],
    ) -> Result<bool, Missed> {
        let (slot, mut writes) = (Slot::of(&keys[0]), Commands::writing());
        let added: Vec<_> =
            changes.iter().filter(|it| matches!(it.1, Change::Add(_))).map(|it| &it.0).collect();
        if !added.is_empty() {
            let mut absence = Commands::default();
            absence.push(slot, ("WATCH", &added)).push(slot, ("EXISTS", &added));
            if self.exchange(link, &absence, |_| asking).await?[1] != Value::Int(0) {
                return Ok(false);
            }
        }
        // A key that was only read may have been created at the target of a slot's migration,
        // where the watch does not see it. Naming it makes the server notice that it is elsewhere.
        writes.push(slot, "MULTI").push(slot, ("EXISTS", keys));
        self.push_changes(&mut writes, changes).await?;
        let Some(replies) = self.execute(link, writes, asking).await? else { return Ok(false) };
        replies.into_iter().try_for_each(|reply| failure::accepted(&link.node, reply).map(drop))?;
        Ok(true)
    }
}
