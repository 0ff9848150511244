//! Redis's value types, and an [`Endpoint`] that serves a cache or a cluster to Redis clients.
//! It needs the feature `redis`.
//!
//! ```
//! use slotwise::{Cluster, redis::{Endpoint, Value}};
//!
//! let cluster = Cluster::<Value>::builder().shards(3).replicas(1).build()?;
//! let endpoint = Endpoint::start(&cluster)?;
//! assert_eq!(endpoint.addresses().len(), 6);
//! # Ok::<_, slotwise::Error>(())
//! ```

pub use slotwise_redis::{
    Endpoint, EndpointBuilder, Hash, List, Rdb, Score, Servable, Set, SortedSet, Stream, StreamId,
    Value, rdb,
};
#[cfg(feature = "remote")]
pub use slotwise_redis::{Follower, FollowerStatus};
