//! A new user's first program. `.ci/use-from-outside` builds it outside the checkout.

use std::time::Duration;

use slotwise::{Cache, Cluster, Error, Slot};

fn main() -> Result<(), Error> {
    assert_eq!(Slot::of("foo").index(), 12182);

    let cache =
        Cache::<u64>::builder().max_entries(100_000).time_to_live(Duration::from_secs(600)).build();

    cache.insert("{acct:7}:checking", 100)?;
    cache.insert_with_ttl("otp:7", 1234, Duration::from_secs(30))?;
    let one: Option<u64> = cache.get("otp:7");
    let many: Vec<Option<u64>> = cache.get_many(&["a", "b"]);
    let loaded: u64 = cache.get_or_insert_with("rate:eur", || 108);
    let old: Option<u64> = cache.remove("otp:7");
    let entries: usize = cache.len();
    assert_eq!((one, many, loaded, old, entries), (Some(1234), vec![None; 2], 108, Some(1234), 2));

    cache.transaction(&["{acct:7}:checking", "{acct:7}:savings"], |tx| {
        let checking = tx.get("{acct:7}:checking")?.copied().unwrap_or(0);
        let moved = checking.min(10);
        tx.insert("{acct:7}:checking", checking - moved)?;
        tx.insert("{acct:7}:savings", moved)?;
        Ok::<_, Error>(())
    })?;
    let dropped: usize = cache.invalidate_tag("acct:7");
    assert_eq!(dropped, 2);

    let payload: Option<Vec<u8>> = cache.dump("rate:eur")?;
    cache.restore("rate:copy", &payload.unwrap())?;
    cache.save("cache.snapshot")?;
    assert_eq!(cache.load("cache.snapshot")?.already_present, 2);

    let cluster: Cluster<u64> = Cluster::builder().shards(3).replicas(1).build()?;
    let client = cluster.client();
    client.insert("k", 1)?;
    let shard = cluster.add_shard()?;
    cluster.rebalance()?;
    cluster.drain(shard)?;
    cluster.remove_shard(shard)?;
    assert!(cluster.check().is_healthy());
    assert_eq!(client.get("k")?, Some(1));
    Ok(())
}
