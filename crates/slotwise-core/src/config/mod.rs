//! What sibling stores share, so that entries can move between them unchanged.

mod folder;
mod options;
pub(crate) mod undelivered;

use std::{
    any::Any,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    task::Waker,
};

pub(crate) use folder::{Encoder, Folder};
pub use options::Options;
use smallvec::SmallVec;
use undelivered::Undelivered;

use crate::{
    Event, Filter, Key, KeyBuf, Stats, Subscription,
    events::Subscribers,
    key::{HashedKey, KeyHasher},
    label::{LabelIndex, LabelList, Labels},
    stats::LoadCounters,
    sync::{CacheId, Inside},
    table::{Entry, Meta, fits_inline},
    time::{Lifetime, Time, Timestamp, WallOffset},
};

/// About what an allocator adds to an allocation, for its header and for rounding up.
const ALLOCATION_OVERHEAD: u64 = 16;

/// The hash seed, clock, closures, subscribers and labels of a cache, or of all a cluster's nodes.
pub struct StoreConfig<V> {
    pub(crate) id: CacheId,
    pub(crate) hasher: KeyHasher,
    pub(crate) time: Time,
    pub(crate) options: Options<V>,
    /// Whether an option gives entries a time or a weight, or has them encoded for a log.
    pub(crate) needs_prepare: bool,
    pub(crate) subscribers: Subscribers,
    pub(crate) undelivered: Undelivered<V>,
    pub(crate) loads: LoadCounters,
    labels: OnceLock<Arc<LabelIndex>>,
    folder: OnceLock<Box<Folder<V>>>,
}

impl<V> StoreConfig<V> {
    /// A configuration with no store yet.
    pub fn new(options: Options<V>) -> Arc<Self> {
        let seed = options.seed.unwrap_or_else(crate::random::seed);
        let time = options.time_to_live.or(options.time_to_idle).or(options.refresh_after);
        Arc::new(Self {
            id: CacheId::unique(),
            hasher: KeyHasher::new(seed),
            time: Time::new(options.clock.clone()),
            needs_prepare: time.is_some()
                || options.expire_after.is_some()
                || options.weigher.is_some()
                || options.has_folder,
            options,
            subscribers: Subscribers::default(),
            undelivered: Undelivered::new(),
            loads: LoadCounters::default(),
            labels: OnceLock::new(),
            folder: OnceLock::new(),
        })
    }

    /// The options it was built with.
    pub fn options(&self) -> &Options<V> {
        &self.options
    }

    /// The present, by the cache's clock.
    pub fn now(&self) -> Timestamp {
        self.time.now()
    }

    /// Converts between [`now`](Self::now)'s steady time and dates. Do not keep it: clocks step.
    pub fn wall_offset(&self) -> WallOffset {
        self.time.wall_offset()
    }

    /// The deadline of a value that is written now. A lifetime of zero gives the earliest there is.
    #[inline]
    pub fn deadline(&self, key: &[u8], value: &V, lifetime: Lifetime) -> Option<Timestamp> {
        let lifetime = match lifetime {
            Lifetime::Default => {
                let computed = self.options.expire_after.as_ref().and_then(|of| of(key, value));
                computed.or(self.options.time_to_live)?
            }
            Lifetime::Forever => return None,
            Lifetime::For(lifetime) => lifetime,
            Lifetime::Until(deadline) => return Some(deadline),
        };
        Some(if lifetime.is_zero() { Timestamp::MIN } else { self.time.after(lifetime) })
    }

    /// What an entry with these times counts against a bound on bytes, beyond its size and its key.
    #[inline]
    pub(crate) fn heap_bytes(
        &self,
        key: &[u8],
        value: &V,
        times: Meta,
        labels: Option<&Labels>,
    ) -> u64 {
        let weighed = self.options.weigher.as_ref().map_or(0, |weigh| weigh(key, value) as u64);
        let bytes = weighed.saturating_add(labels.map_or(0, Labels::bytes));
        if !self.options.counts_memory {
            return bytes;
        }
        let value_overhead = if weighed > 0 { ALLOCATION_OVERHEAD } else { 0 };
        let bytes = bytes.saturating_add(value_overhead + self.options.eviction.bytes_per_entry());
        if fits_inline(key.len(), Meta { heap_bytes: bytes, ..times }) {
            // The key is charged, and yet takes no memory of its own.
            bytes.saturating_sub(key.len() as u64)
        } else {
            bytes.saturating_add(ALLOCATION_OVERHEAD + size_of::<[u64; 2]>() as u64)
        }
    }

    /// Whether a live entry is pinned. If the app's closure panics, it is not, and `panic` is set.
    #[inline(never)]
    pub(crate) fn is_pinned(
        &self,
        entry: &Entry<V>,
        panic: &mut Option<Box<dyn Any + Send>>,
    ) -> bool {
        let ask = || {
            self.options.is_pinned.as_ref().is_some_and(|it| it(entry.key(), entry.value()))
                && entry.expires_at().is_none_or(|at| !self.time.has_passed(at, None))
        };
        catch_unwind(AssertUnwindSafe(ask)).map_err(|caught| *panic = Some(caught)).unwrap_or(false)
    }

    /// At the time `now`, entries that expired by the returned time may be reclaimed.
    #[inline]
    pub(crate) fn reclaimable_by(&self, now: Timestamp) -> Timestamp {
        self.options.stale_if_error.map_or(now, |kept| now.saturating_sub(kept))
    }

    /// When an entry with this deadline may be reclaimed.
    pub(crate) fn reclaimable_at(&self, deadline: Timestamp) -> Timestamp {
        self.options.stale_if_error.map_or(deadline, |kept| deadline.saturating_add(kept))
    }

    /// Enters a key's labels in the index, for an entry to hold.
    #[inline]
    pub fn register_labels(&self, key: &[u8], list: LabelList<'_>) -> Option<Labels> {
        (!list.is_empty()).then(|| self.label_index().register(key, list))
    }

    /// [`register_labels`](Self::register_labels), for labels that come from another key.
    pub fn move_labels(&self, key: &[u8], labels: Option<&Labels>) -> Option<Labels> {
        let moved = self.register_labels(key, labels?.list());
        self.label_index().note_rename();
        moved
    }

    pub(crate) fn label_index(&self) -> &Arc<LabelIndex> {
        self.labels.get_or_init(LabelIndex::new)
    }

    /// Whether any entry ever had a label. It takes no lock.
    #[inline]
    pub fn has_had_labels(&self) -> bool {
        self.labels.get().is_some()
    }

    /// Whether any entry has a label.
    pub fn has_labels(&self) -> bool {
        self.labels.get().is_some_and(|index| !index.is_empty())
    }

    /// Hashes the bytes of a key.
    #[inline(always)]
    pub fn key<'a>(&self, bytes: &'a [u8]) -> HashedKey<'a> {
        self.hasher.key(bytes)
    }

    /// Runs `f` on a user's key, hashed.
    #[inline(always)]
    pub fn with_key<R>(&self, key: &(impl Key + ?Sized), f: impl FnOnce(HashedKey<'_>) -> R) -> R {
        let (short_bytes, mut built);
        f(if let Some(bytes) = key.borrow_key() {
            self.key(bytes)
        } else if let Some(short) = key.short_key() {
            short_bytes = short.bytes.to_le_bytes();
            self.hasher.short_key(&short_bytes[..short.len % 16], short.bytes)
        } else {
            built = KeyBuf::new();
            key.write_key(&mut built);
            self.key(&built)
        })
    }

    /// Runs `f` on a user's keys, hashed.
    #[inline]
    pub fn with_keys<K: Key, R>(&self, keys: &[K], f: impl FnOnce(&[HashedKey<'_>]) -> R) -> R {
        let built: Vec<KeyBuf>;
        let mut hashed = SmallVec::<[HashedKey<'_>; 64]>::new();
        for key in keys {
            let Some(bytes) = key.borrow_key() else { break };
            hashed.push(self.key(bytes));
        }
        if hashed.len() < keys.len() {
            built = keys[hashed.len()..].iter().map(KeyBuf::of).collect();
            let hashed: Vec<_> =
                hashed.iter().copied().chain(built.iter().map(|key| self.key(key))).collect();
            return f(&hashed);
        }
        f(&hashed)
    }

    /// Subscribes to the changes of every store that shares this configuration.
    pub fn subscribe(&self, filter: Filter, capacity: usize) -> Subscription {
        self.subscribers.add(filter, capacity)
    }

    /// Whether anyone may be subscribed.
    pub fn has_subscribers(&self) -> bool {
        self.subscribers.are_any()
    }

    /// Tells the subscribers of a change that no store here has made. No lock may be held.
    pub fn publish(&self, key: &[u8], event: impl Fn(Vec<u8>) -> Event) {
        let mut wakers = Vec::new();
        self.subscribers.publish(key, event, |waker| wakers.push(waker));
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Tells the subscribers that some such changes went unheard. No lock may be held.
    pub fn announce_gap(&self) {
        self.subscribers.announce_gap();
    }

    /// Runs an app's closure as if under a lock: it panics if it calls back into the cache, as this
    /// does if the caller is such a closure.
    #[inline(always)]
    pub fn as_if_locked<R>(&self, f: impl FnOnce() -> R) -> R {
        let _inside = Inside::enter(self.id);
        f()
    }

    /// The counters of loads. The others are each store's own.
    pub fn load_stats(&self) -> Stats {
        self.loads.total()
    }
}

impl<V> fmt::Debug for StoreConfig<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreConfig").field(&self.options).finish()
    }
}
