//! The caches and concurrent maps that slotwise is measured against, behind one trait.
//!
//! They are compiled in a crate of their own so that a change to slotwise does not rebuild them.
//!
//! Every peer hashes with `foldhash::fast`, owns `String` or `u64` keys as its documentation does,
//! and overwrites a value without allocating a key where it has a call for that. `caches` and
//! `maps` give the rest of each one's tuning.

#![forbid(unsafe_code)]

mod caches;
mod contender;
mod deadline;
mod maps;
pub mod policies;

use std::{hash::Hash, sync::Arc, time::Duration};

pub use contender::{BATCH, Contender, Request};
use deadline::Stamped;

/// What a peer asks of its keys and values.
trait Datum: Clone + Eq + Hash + Send + Sync + 'static {}
impl<T: Clone + Eq + Hash + Send + Sync + 'static> Datum for T {}

/// How to set a contender up.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The most entries that a cache may hold. Maps ignore it, and nothing is allocated ahead.
    pub capacity: usize,
    /// How long an entry lives, if not for ever.
    pub time_to_live: Option<Duration>,
    /// The shards of quick_cache and DashMap, if not their default of four a core.
    pub shards: Option<usize>,
    /// Whether slotwise and moka evict the least recently used entry.
    pub is_lru: bool,
}

impl Setup {
    /// A cache of this capacity, with its defaults otherwise.
    pub fn bounded(capacity: usize) -> Self {
        Self { capacity, time_to_live: None, shards: None, is_lru: false }
    }
}

/// Another project's cache or map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// `quick_cache::sync::Cache`
    QuickCache,
    /// `moka::sync::Cache`
    Moka,
    /// `dashmap::DashMap`
    DashMap,
    /// `papaya::HashMap`
    Papaya,
    /// `scc::HashMap`
    SccMap,
    /// `scc::HashIndex`, which trades slower writes for reads that take no lock.
    SccIndex,
}

impl Peer {
    /// This peer with text keys and integer values.
    pub fn with_text_keys(self, setup: Setup) -> Box<dyn Contender<String, u64>> {
        let Some(lifetime) = setup.time_to_live else { return self.build(setup) };
        match self {
            Self::QuickCache => Stamped::boxed(caches::quick_cache(setup), lifetime),
            Self::Moka => self.build(setup),
            Self::DashMap => Stamped::boxed(maps::dashmap(setup), lifetime),
            Self::Papaya => Stamped::boxed(maps::Papaya::default(), lifetime),
            Self::SccMap => Stamped::boxed(maps::SccMap::default(), lifetime),
            Self::SccIndex => Stamped::boxed(maps::SccIndex::default(), lifetime),
        }
    }

    /// This peer with integer keys and values, which never expire.
    pub fn with_integer_keys(self, setup: Setup) -> Box<dyn Contender<u64, u64>> {
        self.build(setup)
    }

    /// This peer with text keys and shared values, which never expire.
    pub fn with_shared_values(self, setup: Setup) -> Box<dyn Contender<String, Arc<[u8]>>> {
        self.build(setup)
    }

    fn build<K: Datum, V: Datum>(self, setup: Setup) -> Box<dyn Contender<K, V>> {
        match self {
            Self::QuickCache => Box::new(caches::quick_cache(setup)),
            Self::Moka => Box::new(caches::moka(setup)),
            Self::DashMap => Box::new(maps::dashmap(setup)),
            Self::Papaya => Box::new(maps::Papaya::default()),
            Self::SccMap => Box::new(maps::SccMap::default()),
            Self::SccIndex => Box::new(maps::SccIndex::default()),
        }
    }
}
