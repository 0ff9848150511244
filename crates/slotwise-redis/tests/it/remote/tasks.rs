//! The async client, on a runtime with one thread.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use slotwise_core::{Error, Result, Slot, Update};
use test_servers::Server;
use tokio::task::{JoinSet, yield_now};

use super::{attached, joined};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_only_worker_goes_on_while_calls_wait_for_a_server() -> Result<()> {
    let server = Server::start();
    let (cluster, remote) = joined(server.url());
    cluster.move_slots(Slot::of("far"), remote)?;
    let client = cluster.client().into_async();
    server.run(("CLIENT", "PAUSE", 60_000, "WRITE"));

    let (mut calls, add_one) =
        (JoinSet::new(), |old: Option<&u64>| Update::Insert(old.unwrap_or(&0) + 1));
    let [a, b, c, d] = [(); 4].map(|()| client.clone());
    calls.spawn(async move { a.insert("{far}a", 1).await });
    calls.spawn(async move { b.insert_many([("{far}b", 2), ("near", 5)]).await });
    calls.spawn(async move { c.get_or_insert_with("{far}c", || async { 3 }).await.map(drop) });
    calls.spawn(async move { d.transaction(&["{far}d"], |tx| tx.insert("{far}d", 4)).await });
    while !server.query::<String>(("INFO", "clients")).contains("blocked_clients:3") {
        client.update("ticks", add_one).await?;
        yield_now().await;
    }
    assert!(calls.try_join_next().is_none());

    server.run(("CLIENT", "UNPAUSE"));
    calls.join_all().await.into_iter().collect::<Result<()>>()?;
    let values = client.get_many(&["{far}a", "{far}b", "{far}c", "{far}d", "near"]).await?;
    assert_eq!(values, [1, 2, 3, 4, 5].map(Some));
    Ok(())
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn tasks_share_one_load_and_a_cancelled_one_passes_on() -> Result<()> {
    let server = Server::start();
    let (client, loads) = (attached(server.url()).into_async(), Arc::new(AtomicU32::new(0)));
    let load = |finishes: bool| {
        let (client, loads) = (client.clone(), loads.clone());
        async move {
            let loader = || async {
                loads.fetch_add(1, SeqCst);
                if finishes { 7 } else { std::future::pending().await }
            };
            client.get_or_insert_with("cold", loader).await
        }
    };
    let stuck = tokio::spawn(load(false));
    while loads.load(SeqCst) == 0 {
        yield_now().await;
    }
    let waiters: JoinSet<_> = (0..32).map(|_| load(true)).collect();
    yield_now().await;
    stuck.abort();
    assert!(waiters.join_all().await.iter().all(|value| matches!(value, Ok(7))));
    assert_eq!(loads.load(SeqCst), 2);

    let bulk =
        client.try_get_many_or_insert_with(&["cold", "found", "absent"], |missing| async move {
            assert_eq!(missing, [&"found", &"absent"]);
            Ok::<_, Error>([("found", 8)])
        });
    assert_eq!(bulk.await?.unwrap(), [Some(7), Some(8), None]);
    let failed = client.try_get_or_insert_with("absent", || async { Err("down") }).await?;
    assert_eq!((failed, client.run(|client| client.len()).await?), (Err(Arc::new("down")), 2));
    Ok(())
}
