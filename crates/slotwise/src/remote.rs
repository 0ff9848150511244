//! One cache for every instance of a service, on a Valkey or Redis. It needs the feature `remote`.
//!
//! ```no_run
//! use slotwise::{Client, remote::{self, Options}};
//!
//! let options = Options::new("redis://127.0.0.1:6379").namespace("shop:").near_cache(100_000);
//! let prices: Client<u64> = remote::connect(options)?;
//! let price = prices.get_or_insert_with("tea", || 250)?;
//! # Ok::<(), slotwise::Error>(())
//! ```
//!
//! A [`RemoteShard`] holds only some of a [`Cluster`](crate::Cluster)'s slots, which move there and
//! back while they are in use.

pub use slotwise_redis::remote::{Options, RemoteShard, connect};
pub use slotwise_router::{AsyncClient, WeakAsyncClient};
