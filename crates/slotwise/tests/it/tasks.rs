//! `AsyncClient`'s forms of the calls that `conformance` runs on a `Cache` and a `Client`.

use slotwise::{
    Cluster, Event, Filter, Item, Result, Update,
    cluster::SlotSet,
    remote::{AsyncClient, RemoteShard},
};

async fn loads_and_invalidates(client: AsyncClient<u64>) -> Result<()> {
    assert_eq!(client.optionally_get_or_insert_with("a:1", || async { None }).await?, None);
    let found = || async { Ok::<_, ()>(Some(Item::new(1))) };
    assert_eq!(client.try_get_or_insert_item_with("a:1", found).await?, Ok(Some(1)));
    let guard = client.get_or_guard("a:2").await?.unwrap_err();
    assert!(guard.insert_item_async(Item::new(2)).await?);
    let spawned = client.try_get_or_spawn("b", tokio::spawn, || async { Ok::<_, ()>(3) });
    assert_eq!(spawned.await?, Ok(3));
    assert_eq!(client.compute("b", |old| (Update::Replace(4), old.copied())).await?, Some(3));
    assert_eq!(client.invalidate_prefix("a:").await?, 2);
    assert_eq!([client.peek("a:1").await?, client.peek("b").await?], [None, Some(4)]);
    assert_eq!(client.stats()?.loads, 4);
    Ok(())
}

#[tokio::test]
async fn on_local_slots() -> Result<()> {
    let client = Cluster::builder().build()?.client().into_async();
    tokio::spawn(loads_and_invalidates(client.clone())).await.unwrap()?;
    let (mut events, weak) = (client.subscribe(Filter::all(), 8).await?, client.downgrade());
    client.insert_item("k", Item::new(1).label("l")).await?;
    assert_eq!(weak.upgrade().unwrap().invalidate_label("l").await?, 1);
    assert_eq!(events.recv().await, Some(Event::Written(b"k".into())));
    Ok(())
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_remote_slots() -> Result<()> {
    let (server, cluster) = (test_servers::Server::start(), Cluster::builder().build()?);
    cluster.attach(SlotSet::all(), cluster.add_remote(RemoteShard::connect(server.url())?)?)?;
    loads_and_invalidates(cluster.client().into_async()).await
}
