//! Who takes part.

use std::fmt;

use clap::ValueEnum;
use slotwise_bench_peers::{Contender, Peer, Setup};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Name {
    Slotwise,
    /// The first release, in a build by the script `against-first-release`.
    #[cfg(released)]
    Released,
    QuickCache,
    Moka,
    Dashmap,
    Papaya,
    SccMap,
    SccIndex,
}

/// What every contender takes as a key.
#[cfg(not(released))]
pub use slotwise::Key;

/// What every contender takes as a key.
#[cfg(released)]
pub trait Key: slotwise::Key + released::Key {}
#[cfg(released)]
impl<K: slotwise::Key + released::Key> Key for K {}

/// One of [`Peer`]'s constructors, which chooses the types of keys and values.
pub type BuildPeer<K, V> = fn(Peer, Setup) -> Box<dyn Contender<K, V>>;

impl Name {
    /// The contenders that evict.
    pub const BOUNDED: &[Self] = &[
        Self::Slotwise,
        #[cfg(released)]
        Self::Released,
        Self::QuickCache,
        Self::Moka,
    ];

    /// Whether it is another project's.
    pub fn is_peer(self) -> bool {
        #[cfg(released)]
        if self == Self::Released {
            return false;
        }
        self != Self::Slotwise
    }

    pub fn all() -> &'static [Self] {
        Self::value_variants()
    }

    /// An empty contender with text keys and integer values.
    pub fn build(self, setup: Setup) -> Box<dyn Contender<String, u64>> {
        self.build_with(Peer::with_text_keys, setup)
    }

    pub fn build_with<K, V>(self, peer: BuildPeer<K, V>, setup: Setup) -> Box<dyn Contender<K, V>>
    where
        K: Key,
        V: Clone + Send + Sync + 'static,
    {
        match self {
            Self::Slotwise => Box::new(Slotwise::new(setup)),
            #[cfg(released)]
            Self::Released => Box::new(Released::new(setup)),
            Self::QuickCache => peer(Peer::QuickCache, setup),
            Self::Moka => peer(Peer::Moka, setup),
            Self::Dashmap => peer(Peer::DashMap, setup),
            Self::Papaya => peer(Peer::Papaya, setup),
            Self::SccMap => peer(Peer::SccMap, setup),
            Self::SccIndex => peer(Peer::SccIndex, setup),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no name is skipped").get_name())
    }
}

macro_rules! contender {
    ($name:ident, $library:ident $(, $lru:expr)?) => {
        /// slotwise as an app gets it: bounded, counting its hits, and not tuned.
        struct $name<V>($library::Cache<V>);

        impl<V: Send + Sync + 'static> $name<V> {
            fn new(setup: Setup) -> Self {
                let mut builder = $library::Cache::builder().max_entries(setup.capacity);
                if let Some(lifetime) = setup.time_to_live {
                    builder = builder.time_to_live(lifetime);
                }
                $(if setup.is_lru {
                    builder = builder.eviction($lru);
                })?
                Self(builder.build())
            }
        }

        impl<K: Key, V: Clone + Send + Sync + 'static> Contender<K, V> for $name<V> {
            #[inline]
            fn get(&self, key: &K) -> Option<V> {
                self.0.get(key)
            }

            #[inline]
            fn insert(&self, key: &K, value: V) {
                self.0.insert(key, value).expect("any entry fits a cache bounded by entries");
            }

            fn remove(&self, key: &K) {
                self.0.remove(key);
            }

            fn settle(&self) -> usize {
                self.0.len()
            }

            fn get_many(&self, keys: &[K]) -> Vec<Option<V>> {
                self.0.get_many(keys)
            }
        }
    };
}
contender!(Slotwise, slotwise, slotwise::Eviction::Lru);
#[cfg(released)]
contender!(Released, released);
