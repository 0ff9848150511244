//! Servers as a shard of a cluster: keys behind a namespace, in the router's terms.

use std::sync::{Arc, atomic::Ordering};

use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{hash_tag, quoted},
};
use slotwise_router::{
    SlotSet,
    raw::remote::{KeyChange, ListCursor, Page, Remote, Stored, Watch, Watching, Written},
};

use super::{
    Options, commands::Commands, servers::Servers, value_hash::value_hash, watch::Watched,
};

/// A connection to a real Valkey or Redis, cluster or standalone, to give to
/// [`Cluster::add_remote`](slotwise_router::Cluster::add_remote).
#[derive(Clone, Debug)]
pub struct RemoteShard {
    servers: Arc<Servers>,
    namespace: Arc<[u8]>,
}

impl RemoteShard {
    /// Connects, logs in, and reads the servers' slot map. It takes a URL, or [`Options`].
    ///
    /// # Errors
    /// [`ErrorKind::Unreachable`] if no seed answers, [`ErrorKind::Denied`] for a wrong login,
    /// and [`ErrorKind::Unsupported`] for a server older than Redis 7.0.
    pub fn connect(options: impl Into<Options>) -> Result<Self> {
        let options = options.into();
        let namespace: Arc<[u8]> = options.namespace.as_slice().into();
        if namespace.iter().any(|byte| b"{}".contains(byte)) {
            let message = "a namespace cannot hold a brace: it would change every key's hash tag";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let mut servers = Servers::connect(options)?;
        servers.may_write_probes = true;
        if servers.is_old.load(Ordering::Relaxed) {
            let message = format!(
                "{} is too old for a shard: use Valkey or Redis 7.0 or later",
                servers.name()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(Self { servers: Arc::new(servers), namespace })
    }

    fn outer(&self, key: &[u8]) -> Vec<u8> {
        [&self.namespace, key].concat()
    }

    fn outer_changes(&self, changes: Vec<KeyChange>) -> Vec<KeyChange> {
        if self.namespace.is_empty() {
            return changes;
        }
        changes.into_iter().map(|(key, change)| (self.outer(&key), change)).collect()
    }
}

impl Remote for RemoteShard {
    fn read(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Stored>>> {
        let keys: Vec<_> = keys.iter().map(|key| self.outer(key)).collect();
        let mut found = vec![None; keys.len()];
        self.servers.read(&keys, |index, stored| stored.map(|stored| found[index] = stored))?;
        Ok(found)
    }

    fn write(&self, changes: Vec<KeyChange>) -> Vec<Result<bool>> {
        self.servers.write(&self.outer_changes(changes))
    }

    fn write_durably(&self, changes: Vec<KeyChange>) -> Vec<Result<Written>> {
        self.servers.write_as(&self.outer_changes(changes), Commands::writing_durably())
    }

    fn watch(&self, keys: &[Vec<u8>]) -> Result<Watching> {
        let outer: Vec<_> = keys.iter().map(|key| self.outer(key)).collect();
        // Refused on a standalone server too, so that the app can go on to a cluster.
        if let Some(stray) = outer.iter().position(|key| Slot::of(key) != Slot::of(&outer[0])) {
            let message = format!(
                "CROSSSLOT behind a namespace, {} and {} are in different slots of the server: \
                 give them the same hash tag",
                quoted(&keys[0]),
                quoted(&keys[stray]),
            );
            return Err(Error::new(ErrorKind::CrossSlot, message));
        }
        let (stored, watched) = self.servers.watch(&outer)?;
        Ok((stored, Box::new(ShardWatch { shard: self.clone(), watched })))
    }

    fn list(&self, slots: &SlotSet, tag: Option<&[u8]>, cursor: ListCursor) -> Result<Page> {
        let mut pattern = literal(&self.namespace);
        pattern
            .extend(tag.map(|tag| [b"*{", &literal(tag)[..], b"}"].concat()).unwrap_or_default());
        pattern.push(b'*');
        // A namespace scatters the keys that have no tag over all the server's slots.
        let anywhere = tag.is_none() && !self.namespace.is_empty();
        let mut page =
            self.servers.list(cursor, &|slot| anywhere || slots.contains(slot), &pattern)?;
        page.keys.retain(|key| {
            key.strip_prefix(&*self.namespace).is_some_and(|key| {
                slots.contains(Slot::of(key)) && (tag.is_none() || hash_tag(key) == tag)
            })
        });
        if self.servers.is_cluster() {
            self.servers.retain_existing(&mut page.keys)?;
        }
        page.keys.iter_mut().for_each(|key| drop(key.drain(..self.namespace.len())));
        Ok(page)
    }

    fn count(&self, slots: &SlotSet) -> Result<usize> {
        // A user may not be allowed DBSIZE.
        if let (true, Slot::COUNT) = (self.namespace.is_empty(), slots.len())
            && let Ok(count) = self.servers.key_count()
        {
            return Ok(count as usize);
        }
        let (mut next, mut count) = (Some(ListCursor::START), 0);
        while let Some(cursor) = next {
            let page = self.list(slots, None, cursor)?;
            (next, count) = (page.next, count + page.keys.len());
        }
        Ok(count)
    }

    fn value_hash(&self, payload: &[u8]) -> u64 {
        value_hash(payload)
    }
}

struct ShardWatch {
    shard: RemoteShard,
    watched: Watched,
}

impl Watch for ShardWatch {
    fn commit(self: Box<Self>, changes: Vec<KeyChange>) -> Result<bool> {
        let Self { shard, watched } = *self;
        shard.servers.commit(watched, &shard.outer_changes(changes))
    }
}

/// A glob pattern that matches exactly `text`.
fn literal(text: &[u8]) -> Vec<u8> {
    text.iter().flat_map(|&byte| [b'\\', byte]).collect()
}
