//! A client with every slot on the servers.

use slotwise_core::{Bincode, Codec, ErrorKind, Result};
use slotwise_router::{Client, Cluster, raw::remote::Connect};

use super::RemoteShard;
use crate::remote::Options;

/// A [`Client`] with every slot on a Valkey or Redis, which the instances of a service share.
///
/// It takes a URL, or [`Options`]. Leases, the breaker and the replacing of old values are on,
/// unless the options turn them off. `Cluster::builder().connect(options)` is the long form, with a
/// codec, lifetimes and the other options of a cache.
///
/// It waits for the server to answer, for the options' timeout at most. A server that is down is no
/// error: the client connects once it is up.
///
/// # Errors
/// [`ErrorKind::InvalidArgument`] for a malformed URL or option. If the server answers,
/// [`ErrorKind::Denied`] for a wrong login, and [`ErrorKind::Unsupported`] if it is older than
/// Redis 7.0 or cannot keep a near cache current.
pub fn connect<V: Send + Sync + 'static>(options: impl Into<Options>) -> Result<Client<V>>
where
    Bincode: Codec<V>,
{
    Cluster::builder().connect(options.into())
}

macro_rules! connects {
    ($($options:ty),*) => {$(
        #[doc(hidden)]
        impl Connect<RemoteShard> for $options {
            fn connect(self) -> Result<RemoteShard> {
                for_a_service(self.into())
            }
        }
    )*};
}

connects!(Options, &str, &String, String);

fn for_a_service(options: Options) -> Result<RemoteShard> {
    let shard = RemoteShard::new(options.for_a_service())?;
    match shard.reach() {
        Err(error) if error.kind() == ErrorKind::Unreachable && shard.features.has_breaker => {}
        reached => reached?,
    }
    Ok(shard)
}
