use std::time::Duration;

use slotwise::{Cache, Error, Slot};

#[test]
fn the_first_calls_of_a_new_user() -> Result<(), Error> {
    assert_eq!(Slot::of("foo").index(), 12182);
    let cache =
        Cache::<u64>::builder().max_entries(100_000).time_to_live(Duration::from_secs(600)).build();

    cache.insert("{acct:7}:checking", 100)?;
    cache.insert_with_ttl("otp:7", 1234, Duration::from_secs(30))?;
    assert_eq!(cache.get("otp:7"), Some(1234));
    assert_eq!(cache.get_many(&["a", "otp:7"]), [None, Some(1234)]);
    assert_eq!(cache.get_or_insert_with("rate:eur", || 108), 108);
    assert_eq!(cache.remove("otp:7"), Some(1234));
    assert_eq!(cache.len(), 2);

    cache.transaction(&["{acct:7}:checking", "{acct:7}:savings"], |tx| {
        let checking = tx.get("{acct:7}:checking")?.copied().unwrap_or(0);
        let moved = checking.min(10);
        tx.insert("{acct:7}:checking", checking - moved)?;
        tx.insert("{acct:7}:savings", moved)?;
        Ok::<_, Error>(())
    })?;
    assert_eq!(cache.get("{acct:7}:savings"), Some(10));
    assert_eq!(cache.invalidate_tag("acct:7"), 2);

    cache.insert_many((0..150_000).map(|n| (n, n)))?;
    assert_eq!(cache.len(), 100_000);
    cache.raw_store().audit();
    Ok(())
}

#[test]
fn the_first_calls_on_a_cluster() -> Result<(), Error> {
    let cluster: slotwise::Cluster<u64> =
        slotwise::Cluster::builder().shards(3).replicas(1).build()?;
    let client = cluster.client();
    client.insert("k", 1)?;
    let shard = cluster.add_shard()?;
    cluster.rebalance()?;
    assert!(cluster.remove_shard(shard).is_err());
    cluster.drain(shard)?;
    cluster.remove_shard(shard)?;
    assert!(cluster.check().is_healthy());
    assert_eq!(client.get("k")?, Some(1));
    Ok(())
}
