//! Slots on a real Valkey or Redis, cluster or standalone. It needs the feature `remote`.
//!
//! ```no_run
//! use slotwise::{Cluster, cluster::SlotSet, remote::RemoteShard};
//!
//! let cluster: Cluster<u64> = Cluster::builder().build()?;
//! let valkey = cluster.add_remote(RemoteShard::connect("redis://127.0.0.1:6379")?)?;
//! cluster.move_slots(SlotSet::all(), valkey)?;
//! cluster.client().insert("visits", 1)?;
//! # Ok::<(), slotwise::Error>(())
//! ```

pub use slotwise_redis::remote::{Options, RemoteShard};
pub use slotwise_router::{AsyncClient, WeakAsyncClient};
