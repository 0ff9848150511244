//! What stands behind a port: a cache or a node, of `Value`s or of a type shown through its codec.
//!
//! The two choices are a [`SlotAccess`] and a [`ValueAccess`]. [`Backend`] hides both, and the type of the
//! values with them, so the commands are compiled once.

mod folder;
mod member;
mod servable;
mod served;
mod slots;
mod values;

use std::sync::Arc;

pub use folder::Folder;
pub use member::Member;
pub use servable::{Parts, Servable};
use served::Served;
use slots::SlotAccess;
use slotwise_core::raw::{Observer, Ticket, Timestamp};
use slotwise_core::{Codec, Slot, Stats};
pub use slotwise_router::Refusal as Redirect;
use slotwise_router::raw::Mode;
use slotwise_router::{Life, Node};
use values::{Direct, Encoded, ValueAccess};

use crate::Value;
use crate::db::{Reader, Result, Writer};

/// Lists the nodes that there are now.
pub type Nodes = Box<dyn Fn() -> Vec<Arc<dyn Backend>> + Send + Sync>;

/// The keys of a command, which share a slot, and what the client said before it.
pub struct Access<'a> {
    pub slot: Slot,
    pub keys: &'a [&'a [u8]],
    pub mode: Mode,
}

/// A key as it was at `WATCH`.
pub struct Watch {
    ticket: Ticket,
    expires_at: Option<Timestamp>,
}

/// How full and how busy a node is.
pub struct Usage {
    pub keys: usize,
    /// Counted only if values are weighed.
    pub bytes: Option<usize>,
    pub max_bytes: Option<usize>,
    pub stats: Stats,
}

/// One node's data.
pub trait Backend: Send + Sync {
    fn life(&self) -> Life;

    /// Its place in a cluster, unless it is a plain cache.
    fn member(&self) -> Option<&dyn Member>;

    /// The same for giving it orders, unless it is only being shown.
    fn node(&self) -> Option<&Node<Value>>;

    fn folder(&self) -> Option<&dyn Folder>;

    /// Whether it would serve these keys now.
    fn check(&self, access: &Access, writes: bool) -> Routed<()>;

    fn read(&self, access: &Access, run: &mut dyn FnMut(Result<&dyn Reader>)) -> Routed<()>;

    fn write(&self, access: &Access, run: &mut dyn FnMut(&mut Writer)) -> Routed<()>;

    fn watch(&self, key: &[u8]) -> Watch;

    /// Whether the key has neither changed nor expired. This takes no slot's lock.
    fn honours(&self, watch: &Watch) -> bool;

    /// Looks at about `count` keys, and gives the next cursor and those that are `wanted` and of
    /// the type, if one is named.
    fn scan(
        &self,
        cursor: u64,
        count: usize,
        type_name: Option<&str>,
        wanted: &dyn Fn(&[u8]) -> bool,
    ) -> (u64, Vec<Vec<u8>>);

    fn keys_in(&self, slot: Slot, limit: usize) -> Vec<Vec<u8>>;

    fn count_in(&self, slot: Slot) -> usize;

    fn usage(&self) -> Usage;

    /// Looks at about this many entries for expired ones. True if more are due.
    fn reclaim_expired(&self, entries: usize) -> bool;

    /// Removes the keys of a slot, if it serves that.
    fn clear(&self, slot: Slot) -> Routed<()>;

    /// Removes keys whatever the type of their values, and returns how many there were.
    fn remove(&self, access: &Access) -> Routed<usize>;

    /// Looks at about `count` keys, and gives the next cursor and the hashes with expired fields.
    fn find_expired_fields(&self, cursor: u64, count: usize) -> (u64, Vec<Vec<u8>>);

    /// How many keys have a deadline. It looks at all of them.
    fn count_deadlines(&self) -> usize;

    fn set_observing(&self, observer: Arc<dyn Observer>, is_on: bool);

    /// False if its values are not weighed.
    fn set_max_bytes(&self, bytes: Option<usize>) -> bool;
}

pub type Routed<T> = std::result::Result<T, Redirect>;

pub fn of_values(data: &impl Servable<Value = Value>) -> Nodes {
    nodes(data.parts(), Direct)
}

pub fn through_codec<S: Servable<Codec: Codec<S::Value>>>(data: &S) -> Nodes {
    let parts = data.parts();
    let codec = match &parts {
        Parts::Cache(_, codec) => Arc::clone(codec),
        Parts::Cluster(cluster) => Arc::clone(slotwise_router::raw::codec(cluster)),
    };
    // A read-back would drop a value under the slot's lock, and its `Drop` may call the cache.
    nodes(parts, Encoded(codec.without_read_back().map_or(codec, Arc::new)))
}

fn nodes<V: Send + Sync + 'static, C: Send + Sync + 'static>(
    parts: Parts<V, C>,
    values: impl ValueAccess<V>,
) -> Nodes {
    Box::new(move || match &parts {
        Parts::Cache(store, _) => vec![Served::boxed(Arc::clone(store), values.clone())],
        Parts::Cluster(cluster) => {
            cluster.nodes().into_iter().map(|node| Served::boxed(node, values.clone())).collect()
        }
    })
}
