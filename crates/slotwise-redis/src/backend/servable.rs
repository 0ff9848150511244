//! What an endpoint can be started on.

use std::sync::Arc;

use slotwise_core::raw::Store;
use slotwise_router::Cluster;

/// A `Cache` or a `Cluster`, which an [`Endpoint`](crate::Endpoint) can serve. It is sealed.
pub trait Servable {
    /// The type of its values.
    type Value: Send + Sync + 'static;
    /// Its codec.
    type Codec: Send + Sync + 'static;

    #[doc(hidden)]
    fn parts(&self) -> Parts<Self::Value, Self::Codec>;
}

impl<V: Send + Sync + 'static, C: Send + Sync + 'static> Servable for Cluster<V, C> {
    type Value = V;
    type Codec = C;

    fn parts(&self) -> Parts<V, C> {
        Parts::Cluster(self.clone())
    }
}

/// What an endpoint keeps of a [`Servable`].
#[derive(Debug)]
pub enum Parts<V, C> {
    /// A cache's store and codec.
    Cache(Arc<Store<V>>, Arc<C>),
    /// A cluster.
    Cluster(Cluster<V, C>),
}
