//! The keys of each hash tag, for a standalone server, which cannot list a slot.
//!
//! A tag has two sorted sets: its keys without a deadline, and the others by their deadlines. The
//! second expires with its last key. A key leaves a set before it is written and enters one
//! afterwards, so however two writers interleave, a set may have too many keys but never too few.

use slotwise_core::{Result, Slot, raw::hash_tag};
use slotwise_router::raw::remote::{Change, Side, steady_millis};

use super::{Servers, commands::Commands};
use crate::remote::{
    failure::understand,
    names::Names,
    net::{Info, Link},
};

/// How long a key stays in its set after its deadline, in case two clocks differ.
const SLACK_MILLIS: u64 = 10_000;

pub struct TagIndex(Names);

impl TagIndex {
    pub fn new(names: Names) -> Self {
        Self(names)
    }

    fn sets(&self, tag: &[u8]) -> [Vec<u8>; 2] {
        let tag = [b"{", tag, b"}"].concat();
        [Side::Tag, Side::TimedTag].map(|side| self.0.outer(&side.of(&tag)))
    }

    /// The app's name for a value or a lease that has a tag, and its sets. That name stays right if
    /// the sets are copied to another namespace.
    fn place_of(&self, name: &[u8]) -> Option<(Vec<u8>, [Vec<u8>; 2])> {
        let name = self.0.inner(name)?;
        let key = match Side::split(&name) {
            None => &name,
            Some((Side::Lease, key)) => key,
            Some(_) => return None,
        };
        let sets = self.sets(hash_tag(key)?);
        Some((name, sets))
    }
}

/// What one change does to the index.
pub struct IndexEntry<'a> {
    member: Vec<u8>,
    change: &'a Change,
    sets: [Vec<u8>; 2],
    /// The present and the key's deadline, on the server's clock, if it has one.
    dates: Option<(u64, u64)>,
}

impl IndexEntry<'_> {
    pub fn push_before(&self, commands: &mut Commands) {
        let left = match self.change {
            Change::Remove => &self.sets[..],
            Change::Put(_) if self.dates.is_some() => &self.sets[..1],
            _ => &[],
        };
        left.iter().for_each(|set| _ = commands.push(Slot::of(set), ("ZREM", set, &self.member)));
    }

    pub fn push_after(&self, commands: &mut Commands) {
        let ([lasting, timed], slot) = (&self.sets, Slot::of(&self.sets[0]));
        if let Some((now, deadline)) = self.dates {
            let end = deadline.saturating_add(SLACK_MILLIS).min(i64::MAX as u64);
            commands.push(slot, ("ZADD", timed, "GT", end, &self.member));
            commands.push(slot, ("ZREMRANGEBYSCORE", timed, 0, now));
            commands.push(slot, ("PEXPIREAT", timed, end, "NX"));
            commands.push(slot, ("PEXPIREAT", timed, end, "GT"));
        } else if !matches!(self.change, Change::Remove) {
            commands.push(slot, ("ZADD", lasting, 0, &self.member));
        }
    }
}

impl Servers {
    fn tag_index(&self) -> Option<&TagIndex> {
        self.tag_index.as_ref().filter(|_| !self.is_cluster())
    }

    pub(super) async fn index_entry<'a>(
        &self,
        key: &[u8],
        change: &'a Change,
    ) -> Result<Option<IndexEntry<'a>>> {
        let Some((member, sets)) = self.tag_index().and_then(|it| it.place_of(key)) else {
            return Ok(None);
        };
        let dates = match change.deadline() {
            Some(at) => {
                Some((self.date_of(key, steady_millis()).await?, self.date_of(key, at).await?))
            }
            None => None,
        };
        Ok(Some(IndexEntry { member, change, sets, dates }))
    }

    /// The values and leases of a tag, and perhaps some that are gone. `None` without an index, or
    /// if the server may have evicted part of it.
    pub(in crate::remote) async fn indexed_keys(&self, tag: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
        self.map.discover().await?;
        let Some(index) = self.tag_index() else { return Ok(None) };
        let (mut reads, mut keys) = (Commands::default(), Vec::new());
        index
            .sets(tag)
            .iter()
            .for_each(|set| _ = reads.push(Slot::of(set), ("ZRANGE", set, 0, -1)));
        for reply in self.run(&reads).await {
            keys.extend(
                understand::<Vec<Vec<u8>>>(reply?.value)?.iter().map(|it| index.0.outer(it)),
            );
        }
        keys.sort_unstable();
        keys.dedup();
        let node = self.map.owner(Slot::of(""));
        let memory =
            || async { Info::ask(&mut Link::shared(&node, false).await?, "default").await };
        let info = self.persist(memory).await?;
        // A restart resets the count of evictions, so the settings must rule them out too.
        let keeps_all = info.get("maxmemory") == Some("0")
            || info.get("maxmemory_policy") == Some("noeviction");
        Ok((keeps_all && info.get("evicted_keys") == Some("0")).then_some(keys))
    }
}
