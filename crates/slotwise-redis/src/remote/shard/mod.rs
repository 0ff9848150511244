//! Servers as a shard of a cluster: keys behind a namespace, in the router's terms.

mod announcer;
mod connect;
mod turns;
mod value_hash;

use std::{
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    time::Duration,
};

pub use connect::connect;
use slotwise_core::{
    Error, ErrorKind, Result, Slot,
    raw::{hash_tag, quoted},
};
use slotwise_router::{
    SlotSet,
    raw::remote::{
        Announcements, Answer, Detail, Executor, Features, Found, KeyChange, ListCursor, Listener,
        Page, Remote, ServerStats, Side, Stored, Subscriber, Wanted, Watch, Watching, Written,
    },
};

use self::{
    announcer::Announcer,
    turns::{Turn, Turns},
    value_hash::value_hash,
};
use super::{
    Options,
    names::Names,
    net::runtime,
    servers::{Servers, Watched},
};

/// A connection to a real Valkey or Redis, cluster or standalone, to give to
/// [`Cluster::add_remote`](slotwise_router::Cluster::add_remote).
#[derive(Clone, Debug)]
pub struct RemoteShard {
    servers: Arc<Servers>,
    names: Names,
    features: Features,
    fingerprint: u64,
    turns: Arc<Turns>,
}

impl RemoteShard {
    /// Connects, logs in, and reads the servers' slot map. It takes a URL, or [`Options`].
    ///
    /// Leases, the breaker and the replacing of old values are off unless the options ask for them.
    ///
    /// # Errors
    /// [`ErrorKind::Unreachable`] if no seed answers, [`ErrorKind::Denied`] for a wrong login,
    /// and [`ErrorKind::Unsupported`] for a server older than Redis 7.0, or one that cannot keep a
    /// near cache current.
    pub fn connect(options: impl Into<Options>) -> Result<Self> {
        let shard = Self::new(options.into())?;
        shard.reach().map(|()| shard)
    }

    fn new(options: Options) -> Result<Self> {
        let (names, features) = (options.names()?, options.features()?);
        let turns = Arc::new(Turns::new(options.timeout.saturating_add(options.retry_for)));
        let seed = options.seeds()?.swap_remove(0);
        let address = format!("{}:{}/{}/", seed.host, seed.port, seed.database);
        let fingerprint =
            slotwise_core::raw::crc64(0, &[address.as_bytes(), names.namespace()].concat());
        Ok(Self {
            servers: Arc::new(Servers::new(options, true)?),
            names,
            features,
            fingerprint,
            turns,
        })
    }

    /// Finds out now what the first call would: whether the servers can do what is asked of them.
    fn reach(&self) -> Result<()> {
        runtime::block_on(async {
            self.servers.wait_for_map().await?;
            if self.features.near.is_none() && self.features.lease_time.is_none() {
                return Ok(());
            }
            let key = self.features.lease_time.map(|_| Side::Lease.of(b"")).unwrap_or_default();
            match self.servers.exist(&[self.names.outer(&key)]).await {
                Err(error) if error.kind() == ErrorKind::Denied && !key.is_empty() => {
                    let advice = "Leases need the keys that start with __slotwise:";
                    Err(Error::new(error.kind(), format!("{error}. {advice}")))
                }
                // A master that is down does not keep the others from serving.
                Err(error) if error.kind() != ErrorKind::Unreachable => Err(error),
                _ => Ok(()),
            }
        })
    }

    fn outer(&self, keys: &[Vec<u8>]) -> Vec<Vec<u8>> {
        keys.iter().map(|key| self.names.outer(key)).collect()
    }

    fn outer_changes(&self, changes: Vec<KeyChange>) -> Vec<KeyChange> {
        changes.into_iter().map(|(key, change)| (self.names.outer(&key), change)).collect()
    }

    /// Refuses on a standalone server too, so that the app can go on to a cluster.
    fn outer_in_one_slot(&self, keys: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
        let outer = self.outer(keys);
        let Some(stray) = outer.iter().position(|key| Slot::of(key) != Slot::of(&outer[0])) else {
            return Ok(outer);
        };
        let message = format!(
            "CROSSSLOT behind a namespace, {} and {} are in different slots of the server: \
             give them the same hash tag",
            quoted(&keys[0]),
            quoted(&keys[stray]),
        );
        Err(Error::new(ErrorKind::CrossSlot, message))
    }

    async fn page(&self, wanted: Wanted<'_>, cursor: ListCursor) -> Result<Page> {
        let Wanted { slots, tag, side } = wanted;
        let indexed = match tag {
            Some(tag) => self.servers.indexed_keys(tag).await?,
            None => None,
        };
        let is_indexed = indexed.is_some();
        // A namespace scatters the keys that have no tag over all the server's slots.
        let anywhere = tag.is_none() && !self.names.namespace().is_empty();
        let (is_listed, pattern) =
            (|slot| anywhere || slots.contains(slot), self.names.pattern(side, tag));
        let mut page = match indexed {
            Some(keys) => Page { keys, next: None },
            None => self.servers.list(cursor, &is_listed, &pattern).await?,
        };
        let inner = |name: &Vec<u8>| {
            let name = self.names.inner(name)?;
            let (kind, key) =
                Side::split(&name).map_or((None, &*name), |(it, key)| (Some(it), key));
            let is_wanted =
                slots.contains(Slot::of(key)) && (tag.is_none() || hash_tag(key) == tag);
            (kind == side && is_wanted).then(|| key.to_vec())
        };
        page.keys.retain(|name| inner(name).is_some());
        // These list a key that has expired, until it is reclaimed.
        if is_indexed || self.servers.is_cluster() {
            let mut exists = self.servers.exist(&page.keys).await?.into_iter();
            page.keys.retain(|_| exists.next() == Some(true));
        }
        Ok(Page { keys: page.keys.iter().filter_map(inner).collect(), next: page.next })
    }
}

impl Remote for RemoteShard {
    fn features(&self) -> Features {
        self.features
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    fn executor(&self) -> &'static dyn Executor {
        &runtime::Runtime
    }

    fn read<'a>(&'a self, keys: &'a [Vec<u8>], detail: Detail) -> Answer<'a, Vec<Result<Found>>> {
        Box::pin(async move { self.servers.read(&self.outer(keys), detail).await })
    }

    fn read_together<'a>(&'a self, keys: &'a [Vec<u8>]) -> Answer<'a, Result<Vec<Option<Stored>>>> {
        Box::pin(async move { self.servers.read_together(&self.outer_in_one_slot(keys)?).await })
    }

    fn write(&self, changes: Vec<KeyChange>) -> Answer<'_, Vec<Result<bool>>> {
        Box::pin(async move { self.servers.write(&self.outer_changes(changes)).await })
    }

    fn write_durably(&self, changes: Vec<KeyChange>) -> Answer<'_, Vec<Result<Written>>> {
        Box::pin(async move { self.servers.write_durably(&self.outer_changes(changes)).await })
    }

    fn watch<'a>(&'a self, keys: &'a [Vec<u8>], is_atomic: bool) -> Answer<'a, Result<Watching>> {
        Box::pin(async move {
            let outer = self.outer_in_one_slot(keys)?;
            let _turn = self.turns.take(Slot::of(&outer[0])).await?;
            let (stored, watched) = self.servers.watch(&outer, is_atomic).await?;
            let watch: Box<dyn Watch> =
                Box::new(ShardWatch { shard: self.clone(), watched, _turn });
            Ok((stored, watch))
        })
    }

    fn increment<'a>(
        &'a self,
        key: &'a [u8],
        by: i64,
        lifetime_millis: Option<u64>,
    ) -> Answer<'a, Result<i64>> {
        Box::pin(async move {
            let lease = self.features.lease_time.map(|_| self.names.outer(&Side::Lease.of(key)));
            self.servers
                .increment((&self.names.outer(key), lease.as_deref()), by, lifetime_millis)
                .await
        })
    }

    fn list<'a>(&'a self, wanted: Wanted<'a>, cursor: ListCursor) -> Answer<'a, Result<Page>> {
        Box::pin(self.page(wanted, cursor))
    }

    fn count_all<'a>(&'a self, slots: &'a SlotSet) -> Answer<'a, Option<usize>> {
        Box::pin(async move {
            let is_all = self.names.namespace().is_empty() && slots.len() == Slot::COUNT;
            // A user may not be allowed DBSIZE.
            if is_all { self.servers.key_count().await.ok().map(|it| it as usize) } else { None }
        })
    }

    fn listen(&self, listener: Weak<dyn Listener>) {
        let (names, mut listeners) =
            (self.names.clone(), self.servers.map.common.listeners.write());
        listeners.retain(|is_in_use| is_in_use(None));
        listeners.push(Box::new(move |name| {
            // A copy that was read before its key had an idle marker would never be touched.
            let key = name.and_then(|name| names.inner(name));
            let key = key.as_deref().and_then(|name| match Side::split(name) {
                None => Some(name),
                Some((side, key)) => (side == Side::Idle).then_some(key),
            });
            listener.upgrade().inspect(|it| key.iter().for_each(|key| it.invalidate(key))).is_some()
        }));
    }

    fn announce(&self, subscriber: Box<dyn Subscriber>) -> Box<dyn Announcements> {
        Announcer::start(self.servers.clone(), self.names.clone(), subscriber)
    }

    fn stats(&self) -> ServerStats {
        let (map, masters) = (&self.servers.map, self.servers.map.masters());
        ServerStats {
            requests: map.common.requests.load(Relaxed),
            request_time: Duration::from_nanos(map.common.request_nanos.load(Relaxed)),
            open_breakers: masters.iter().filter(|(_, it)| it.check_breaker().is_err()).count(),
        }
    }

    fn value_hash(&self, payload: &[u8]) -> u64 {
        value_hash(payload)
    }
}

struct ShardWatch {
    shard: RemoteShard,
    watched: Watched,
    _turn: Turn,
}

impl Watch for ShardWatch {
    fn commit(self: Box<Self>, changes: Vec<KeyChange>) -> Answer<'static, Result<bool>> {
        Box::pin(async move {
            let Self { shard, watched, _turn } = *self;
            shard.servers.commit(watched, &shard.outer_changes(changes)).await
        })
    }
}
