//! Promises that no signature shows: auto traits, and the bounds that calls do not ask for.

use std::{
    fmt::Debug,
    panic::{RefUnwindSafe, UnwindSafe},
};

use slotwise::*;

/// Neither `Clone`, `Debug` nor serializable.
struct Opaque(u8);

const _: () = {
    const fn crosses_threads<T: Send + Sync + Debug>() {}
    const fn is_a_handle<T: Clone + Unpin + UnwindSafe + RefUnwindSafe>() {}
    const fn is_an_error<T: std::error::Error + Clone + Send + Sync + 'static>() {}

    crosses_threads::<(Cache<Opaque>, CacheBuilder<Opaque>, Iter<'_, Opaque>, SlotExport<Opaque>)>(
    );
    crosses_threads::<(Watch, Refresh<Opaque>, Subscription, Filter, Event, ManualClock)>();
    crosses_threads::<(KeyBuf, Tag<u64>, Slot, Cursor, ScanPage, Batch, BatchItem<'_>)>();
    crosses_threads::<(RestoreOptions, SaveReport, LoadReport, Stats, Bounds, Ttl)>();
    crosses_threads::<(WeakCache<Opaque>, LoadGuard<Opaque>, Item<u64>, Upkeep, Eviction)>();
    crosses_threads::<(EventStream, Removals<u64>, Removal<u64>)>();
    crosses_threads::<(FolderOptions, FolderStatus, OpenReport, Durability)>();
    is_a_handle::<Cache<Opaque>>();
    is_an_error::<Error>();

    use cluster::{ClientIter, Node, Plan, Request, SlotMove, Topology};
    crosses_threads::<(Cluster<Opaque>, ClusterBuilder<Opaque>, Client<Opaque>, Node<Opaque>)>();
    crosses_threads::<(Request<'_, Opaque>, ClientIter<'_, Opaque>, SlotMove<Opaque>)>();
    crosses_threads::<(Plan, Topology, WeakClient<Opaque>, cluster::RemoteStats)>();
    is_a_handle::<(Cluster<Opaque>, Client<Opaque>)>();
    #[cfg(feature = "redis")]
    crosses_threads::<(redis::Value, redis::Endpoint, redis::EndpointBuilder, redis::StreamId)>();
    #[cfg(all(feature = "redis", feature = "remote"))]
    crosses_threads::<(redis::Follower, redis::FollowerStatus, remote::WeakAsyncClient<Opaque>)>();
    #[cfg(feature = "remote")]
    crosses_threads::<(remote::AsyncClient<Opaque>, remote::RemoteShard, remote::Options)>();
};

/// It runs under every feature, so none may add a bound.
#[test]
fn a_value_needs_to_be_no_more_than_send_and_sync() -> Result<()> {
    let cache = Cache::new(10);
    cache.insert("{t}a", Opaque(1))?;
    cache.modify("{t}a", |value| value.0 += 1)?;
    cache.tag_transaction("t", |tx| tx.rename("{t}a", "{t}b"))?;
    assert_eq!(cache.read("{t}b", |value| value.0), Some(2));

    let cluster = Cluster::builder().shards(1).build()?;
    cluster.client().insert("k", cache.remove("{t}b").unwrap())?;
    cluster.move_slots(Slot::of("k"), cluster.add_shard()?)?;
    assert_eq!(cluster.client().read("k", |value| value.0)?, Some(2));
    Ok(())
}
