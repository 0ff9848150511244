use std::{fmt, sync::Arc};

use smallvec::SmallVec;

use super::{Options, backlog::Backlog, ledger::Departures};
use crate::{
    Filter, Key, KeyBuf, Subscription,
    events::Subscribers,
    key::{HashedKey, KeyHasher},
    sync::CacheId,
    time::{Lifetime, Time, Timestamp, WallOffset},
};

/// What sibling stores share, so that entries can move between them unchanged: the hash seed, the
/// clock, the user's closures and the subscribers. A plain cache is a family of one.
pub struct StoreConfig<V> {
    pub(crate) id: CacheId,
    pub(crate) hasher: KeyHasher,
    pub(crate) time: Time,
    pub(crate) options: Options<V>,
    /// Whether any option gives entries a time.
    pub(crate) has_lifetimes: bool,
    /// Whether no option has a say in a write: no time, no weigher and no listener.
    pub(super) is_plain: bool,
    pub(crate) subscribers: Subscribers,
    pub(super) backlog: Backlog<Departures<V>>,
}

impl<V> StoreConfig<V> {
    /// A family with no store yet.
    pub fn new(options: Options<V>) -> Arc<Self> {
        let seed = options.seed.unwrap_or_else(crate::random::seed);
        let has_lifetimes = options.expire_after.is_some()
            || options.time_to_live.or(options.time_to_idle).or(options.refresh_after).is_some();
        Arc::new(Self {
            id: CacheId::unique(),
            hasher: KeyHasher::new(seed),
            time: Time::new(options.clock.clone()),
            has_lifetimes,
            is_plain: !has_lifetimes && options.weigher.is_none() && options.listener.is_none(),
            options,
            subscribers: Subscribers::default(),
            backlog: Backlog::new(),
        })
    }

    /// The options it was built with.
    pub fn options(&self) -> &Options<V> {
        &self.options
    }

    /// The present, by the family's clock.
    pub fn now(&self) -> Timestamp {
        self.time.now()
    }

    /// Converts between [`now`](Self::now)'s steady time and dates. Do not keep it: clocks step.
    pub fn wall_offset(&self) -> WallOffset {
        self.time.wall_offset()
    }

    /// The deadline of a value that is written now.
    #[inline(never)]
    pub fn deadline(&self, key: &[u8], value: &V, lifetime: Lifetime) -> Option<Timestamp> {
        match lifetime {
            Lifetime::Default => {
                let computed = self.options.expire_after.as_ref().and_then(|of| of(key, value));
                computed.or(self.options.time_to_live).map(|lifetime| self.time.after(lifetime))
            }
            Lifetime::Forever => None,
            Lifetime::For(lifetime) => Some(self.time.after(lifetime)),
            Lifetime::Until(deadline) => Some(deadline),
        }
    }

    /// Hashes the bytes of a key.
    #[inline(always)]
    pub fn key<'a>(&self, bytes: &'a [u8]) -> HashedKey<'a> {
        self.hasher.key(bytes)
    }

    /// Runs `f` on a user's key, hashed.
    #[inline(always)]
    pub fn with_key<R>(&self, key: &(impl Key + ?Sized), f: impl FnOnce(HashedKey<'_>) -> R) -> R {
        let scratch;
        let bytes = if let Some(bytes) = key.borrow_key() {
            bytes
        } else {
            scratch = KeyBuf::of(key);
            &scratch
        };
        f(self.key(bytes))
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

    /// Subscribes to the changes of every store in the family.
    pub fn subscribe(&self, filter: Filter, capacity: usize) -> Subscription {
        self.subscribers.add(filter, capacity)
    }
}

impl<V> fmt::Debug for StoreConfig<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreConfig").field(&self.options).finish()
    }
}
