//! What stands behind a port: a cache or a node, of `Value`s or of a type shown through its codec.
//!
//! The two choices are a [`Gate`] and a [`Lens`]. [`Backend`] hides both, and the type of the
//! values with them, so the commands are compiled once.

mod gate;
mod lens;
mod member;
mod served;

use std::sync::Arc;

use gate::Gate;
use lens::{Direct, Encoded, Lens};
pub use member::Member;
use served::Served;
use slotwise_core::raw::{Ticket, Timestamp};
use slotwise_core::{Codec, Slot, Stats};
pub use slotwise_router::Refusal as Detour;
use slotwise_router::raw::Mode;
use slotwise_router::{Life, Node};

use super::{Parts, Servable};
use crate::Value;
use crate::command::{Reader, Result, Writer};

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
    /// Counted only under a bound.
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

    /// Reclaims what has expired, which Redis does in the background.
    fn maintain(&self);

    /// Removes the keys of every slot that it serves.
    fn clear(&self) -> Routed<()>;
}

pub type Routed<T> = std::result::Result<T, Detour>;

pub fn of_values(data: &impl Servable<Value = Value>) -> Nodes {
    nodes(data.parts(), Direct)
}

pub fn through_codec<S: Servable<Codec: Codec<S::Value>>>(data: &S) -> Nodes {
    let parts = data.parts();
    let codec = match &parts {
        Parts::Cache(_, codec) => Arc::clone(codec),
        Parts::Cluster(cluster) => Arc::clone(slotwise_router::raw::codec(cluster)),
    };
    nodes(parts, Encoded(codec))
}

fn nodes<V: Send + Sync + 'static, C: Send + Sync + 'static>(
    parts: Parts<V, C>,
    lens: impl Lens<V>,
) -> Nodes {
    Box::new(move || match &parts {
        Parts::Cache(store, _) => vec![Served::boxed(Arc::clone(store), lens.clone())],
        Parts::Cluster(cluster) => {
            cluster.nodes().into_iter().map(|node| Served::boxed(node, lens.clone())).collect()
        }
    })
}
