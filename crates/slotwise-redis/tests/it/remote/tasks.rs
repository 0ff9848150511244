//! The async client, on a runtime with one thread.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use slotwise_core::{Error, Result, Slot, Update};
use slotwise_redis::remote::Options;
use test_servers::{Relay, Server, wait_until};
use tokio::task::{JoinSet, yield_now};

use super::{attached, info, joined, service};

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
    while server.query::<String>(("INFO", "clients")).contains("blocked_clients:0") {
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

#[tokio::test]
#[ignore = "needs redis-server"]
async fn many_tasks_share_few_connections_and_a_stalled_server_holds_up_no_other() -> Result<()> {
    let [healthy, stalled] = [(); 2].map(|()| Server::start());
    let relay = Relay::to(&stalled);
    let patient = |url| service(Options::new(url).timeout(Duration::from_secs(3600))).into_async();
    let [client, stuck] = [healthy.url(), relay.url()].map(patient);
    relay.stall(true);
    let start = |client: &slotwise_router::AsyncClient<u64>| -> JoinSet<Result<u64>> {
        let work = |task: u64| {
            let client = client.clone();
            async move {
                client.update(task % 64, |old| Update::Insert(old.unwrap_or(&0) + 1)).await?;
                client.get_or_insert_with(("loaded", task), || async { task }).await
            }
        };
        (0..600).map(work).collect()
    };
    let (mut waiting, before) = (start(&stuck), info(&healthy, "total_connections_received"));
    start(&client).join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    assert!(info(&healthy, "total_connections_received") - before <= 18);
    assert_eq!(
        client.get_many(&Vec::from_iter(0..64)).await?.into_iter().flatten().sum::<u64>(),
        600
    );
    assert!(waiting.try_join_next().is_none());

    // No call goes on once its future is gone.
    waiting.shutdown().await;
    relay.stall(false);
    assert_eq!(stuck.get_or_insert_with("after", || async { 1 }).await?, 1);
    wait_until("only that key is there", || super::size(&stalled) == 1);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn every_kind_of_call_runs_without_tokio() -> Result<()> {
    let server = Server::start();
    let (client, minute) = (service(server.url()).into_async(), std::time::Duration::from_secs(60));
    slotwise_redis::remote::raw::block_on(async {
        assert!(
            client.insert_if_absent("{t}a", 1).await?
                && !client.insert_if_absent("{t}a", 2).await?
        );
        assert_eq!(client.modify("{t}a", |it| *it += 1).await?, Some(()));
        assert_eq!(
            (client.read("{t}a", |it| it * 10).await?, client.peek("{t}a").await?),
            (Some(20), Some(2))
        );
        assert!(client.expire("{t}a", minute).await? && client.contains_key("{t}a").await?);
        assert!(client.persist("{t}a").await?);
        assert_eq!(client.ttl("{t}a").await?, Some(slotwise_core::Ttl::Forever));
        let watch = client.watch(&["{t}a", "{t}b"]).await?;
        client.commit(watch, |tx| tx.insert("{t}b", 3)).await?;
        client.tag_transaction("t", |tx| tx.insert("{t}c", 4)).await?;
        let read =
            client.read_transaction(&["{t}b", "{t}c"], |tx| tx.get("{t}c").map(|it| it.copied()));
        assert_eq!((read.await?, client.keys_of_tag("t").await?.len()), (Some(4), 3));
        let apart = client.transaction(&["a", "b"], |tx| tx.insert("a", 1)).await;
        assert_eq!(super::kind(apart), slotwise_core::ErrorKind::CrossSlot);
        assert_eq!((client.remove("{t}b").await?, client.invalidate_tag("t").await?), (Some(3), 2));
        assert_eq!(client.get("{t}a").await?, None);
        Ok(())
    })
}
