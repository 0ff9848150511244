//! A service whose server is down, or silent.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
    time::Duration,
};

use slotwise_core::{ErrorKind, Result};
use slotwise_redis::remote::{Options, connect};
use test_servers::{Relay, Server, Setup, wait_until};

use super::{attached, catch_up, kind, service};

/// A call that waited for these would hang its test.
fn patient(url: String) -> Options {
    Options::new(url).retry_for(Duration::from_secs(3600))
}

#[test]
#[ignore = "needs redis-server"]
fn an_app_starts_without_its_server_and_finds_it_later() -> Result<()> {
    let mut server = Server::start();
    server.kill();
    let (client, loads) = (service(patient(server.url())), AtomicU32::new(0));
    for failure in [
        client.get("k").map(drop),
        client.remove("k").map(drop),
        client.clear(),
        client.invalidate_tag("t").map(drop),
    ] {
        assert_eq!(kind(failure), ErrorKind::Unreachable);
    }
    assert_eq!(client.remote_stats().open_breakers, 1);

    let guard = client.get_or_guard("k")?.unwrap_err();
    thread::scope(|scope| {
        let load = || client.get_or_insert_with("k", || (loads.fetch_add(1, SeqCst) + 2).into());
        let callers = [(); 4].map(|()| scope.spawn(load));
        wait_until("all have missed", || client.stats().unwrap().misses == 5);
        drop(guard);
        assert!(callers.into_iter().all(|caller| caller.join().unwrap().unwrap() >= 2));
    });

    server.restart();
    wait_until("the breaker has closed", || client.remote_stats().open_breakers == 0);
    assert_eq!(
        (client.get_or_insert_with("k", || 9)?, attached(server.url()).get("k")?),
        (9, Some(9))
    );
    let strict = connect::<u64>(
        Options::new({
            server.kill();
            server.url()
        })
        .breaker(false),
    );
    assert_eq!(kind(strict), ErrorKind::Unreachable);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn silence_ends_the_near_copies_and_then_opens_the_breaker() -> Result<()> {
    let server = Server::start();
    let (relay, moment) = (Relay::to(&server), Duration::from_millis(400));
    let client = service(patient(relay.url()).max_staleness(moment).timeout(8 * moment));
    client.insert("k", 1)?;
    client.get("k")?;
    relay.stall(true);
    attached(server.url()).insert("k", 2)?;
    wait_until("the copy is not served", || client.get("k").is_err());
    assert_eq!(
        (client.remote_stats().open_breakers, kind(client.insert("k", 3))),
        (1, ErrorKind::Unreachable)
    );
    relay.stall(false);
    wait_until("the calls recover", || client.get("k").is_ok_and(|value| value == Some(2)));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn in_an_outage_copies_are_served_for_the_stated_time_unless_they_are_outdated() -> Result<()> {
    let mut server = Server::start();
    let [long, short] = [3600, 1]
        .map(|time| service(patient(server.url()).serve_in_outage(Duration::from_secs(time))));
    let (writer, keys) = (attached(server.url()), ["kept", "changed", "removed"]);
    writer.insert_many(keys.map(|key| (key, 1)))?;
    [&long, &short].iter().try_for_each(|client| client.get_many(&keys).map(drop))?;
    writer.insert("changed", 2)?;
    catch_up(&long, "any");
    server.kill();
    wait_until("the outage is known", || long.get("unread").is_err());

    assert_eq!((long.get("kept")?, long.get_or_insert_with("kept", || 5)?), (Some(1), 1));
    assert_eq!(kind(long.remove("removed")), ErrorKind::Unreachable);
    assert!(long.get("changed").is_err() && long.get("removed").is_err());
    wait_until("the time is over", || short.get("kept").is_err());
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_dead_master_fails_only_its_own_slots_until_its_replica_takes_over() -> Result<()> {
    let mut servers = Setup::new().set("cluster-require-full-coverage", "no").cluster(3, 1);
    let client = service(patient(servers.nodes[0].url()));
    client.insert_many([("hello", 1), ("foo", 2)])?;
    servers.nodes[0].kill();
    wait_until("its calls fail", || client.get("hello").is_err());
    assert_eq!((client.get("foo")?, client.get_or_insert_with("{hello}new", || 3)?), (Some(2), 3));
    wait_until("the replica serves", || client.insert("hello", 4).is_ok());
    assert_eq!((client.get("hello")?, client.remote_stats().open_breakers), (Some(4), 0));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn every_kind_of_read_gets_the_near_copy_in_an_outage() -> Result<()> {
    let mut server = Server::start();
    let client = service(Options::new(server.url()).serve_in_outage(Duration::from_secs(3600)));
    attached(server.url()).insert("k", 1)?;
    assert_eq!(client.get("k")?, Some(1));
    server.kill();
    wait_until("the loss is noticed", || client.ttl("k").is_err());
    assert_eq!((client.contains_key("k")?, client.read("k", |it| *it)?), (true, Some(1)));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_standalone_server_that_becomes_a_replica_loses_its_near_copies() -> Result<()> {
    let (server, mut successor) = (Server::start(), Server::start());
    let client = service(server.url());
    attached(server.url()).insert("k", 1)?;
    client.get("k")?;
    // With its master gone it keeps its keys, so no invalidation comes.
    successor.kill();
    server.run(("REPLICAOF", "127.0.0.1", successor.port()));
    wait_until("the key is read again", || {
        client.get("k").is_ok() && client.remote_stats().server_hits > 1
    });
    Ok(())
}
