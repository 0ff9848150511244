//! Refresh-ahead, idle times, subscriptions, counters, old values and the tag index, on a server.

use std::time::Duration;

use slotwise_core::{Cause, ErrorKind, Event, Filter, ManualClock, Result, Text, Ttl};
use slotwise_redis::remote::{Options, RemoteShard};
use slotwise_router::{Client, Cluster, SlotSet};
use test_servers::{Server, Setup, wait_until};

use super::{info, kind, service, size};

const MINUTE: Duration = Duration::from_secs(60);

fn near(server: &Server) -> Options {
    Options::new(server.url()).near_cache(100)
}

fn counters(server: &Server) -> Result<Client<String, Text>> {
    Cluster::builder().codec(Text).time_to_live(MINUTE).connect(near(server))
}

#[test]
#[ignore = "needs redis-server"]
fn one_process_refreshes_and_a_write_by_another_voids_that() -> Result<()> {
    let server = Server::start();
    let connect = |age| Cluster::builder().refresh_after(age).connect(near(&server));
    let (ours, theirs): (Client<u64>, _) = (connect(MINUTE)?, connect(MINUTE)?);
    let duty = |client: &Client<u64>| client.get_or_refresh("k").unwrap().unwrap().1;
    connect(Duration::ZERO)?.insert("k", 1)?;

    let refresh = duty(&ours).unwrap();
    assert!(duty(&ours).is_none() && duty(&theirs).is_none());
    assert!(refresh.complete(2)?);
    wait_until("the new value is seen", || theirs.get("k").unwrap() == Some(2));
    assert!(duty(&ours).is_none() && duty(&theirs).is_none());

    connect(Duration::ZERO)?.insert("k", 3)?;
    super::catch_up(&ours, "k");
    let refresh = duty(&ours).unwrap();
    theirs.remove("k")?;
    assert_eq!((refresh.complete(4)?, ours.get("k")?, size(&server)), (false, None, 0));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn reads_extend_an_idle_key_a_few_times_and_never_past_its_deadline() -> Result<()> {
    let (server, clock) = (Server::start(), ManualClock::new());
    let client: Client<u64> =
        Cluster::builder().clock(clock.clone()).time_to_idle(MINUTE).connect(near(&server))?;
    client.insert("open", 1)?;
    client.insert_with_ttl("fixed", 1, MINUTE * 3 / 2)?;
    for second in 1..=120 {
        clock.advance(Duration::from_secs(1));
        assert_eq!(
            client.get_many(&["open", "fixed"])?,
            [Some(1), (second < 90).then_some(1)],
            "{second}"
        );
    }
    // Eight touches of the first key and its side key, and two of the second.
    assert_eq!(info(&server, "cmdstat_pexpireat"), 18);
    clock.advance(MINUTE);
    assert_eq!(client.get("open")?, None);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_touch_reaches_the_server_but_not_a_value_of_another_client() -> Result<()> {
    let server = Server::start();
    let client: Client<String, Text> =
        Cluster::builder().codec(Text).time_to_idle(MINUTE).connect(near(&server))?;
    client.insert_many(["ours", "theirs"].map(|key| (key, "a".to_owned())))?;
    server.run(("EXPIRE", "ours", 30));
    server.run(("SET", "theirs", "b", "EX", 30));
    client.get_many(&["ours", "theirs"])?;
    assert_eq!(["ours", "theirs"].map(|key| server.query::<u64>(("TTL", key)) > 30), [true, false]);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_move_keeps_idle_times_and_deadlines_apart() -> Result<()> {
    let (server, clock) = (Server::start(), ManualClock::new());
    let builder = Cluster::<u64>::builder().clock(clock.clone());
    let cluster = builder.time_to_idle(MINUTE).refresh_after(10 * MINUTE).build()?;
    let (client, remote) =
        (cluster.client(), cluster.add_remote(RemoteShard::connect(server.url())?)?);
    client.insert_with_ttl("k", 1, 2 * MINUTE)?;
    for to in [remote, cluster.shards()[0]] {
        cluster.move_slots(SlotSet::all(), to)?;
        clock.advance(MINUTE * 3 / 4);
        assert!(matches!(client.get_or_refresh("k")?, Some((1, None))));
    }
    assert_eq!(client.ttl("k")?, Some(Ttl::Left(MINUTE / 2)));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_subscription_hears_every_client_and_every_gap() -> Result<()> {
    let (server, servers) = (Server::start(), test_servers::Cluster::start(2));
    for nodes in [std::slice::from_ref(&server), &servers.nodes[..]] {
        let [ours, theirs] =
            [(); 2].map(|()| service(Options::new(nodes[0].url()).namespace("app:")));
        let mut events = ours.subscribe(Filter::prefix("{"), 100)?;
        let mut next = || events.recv_timeout(MINUTE).unwrap();
        for key in ["{hello}", "{foo}"] {
            theirs.insert("unwanted", 1)?;
            theirs.get_or_insert_with(key, || 1)?;
            assert_eq!(next(), Event::Written(key.into()));
            ours.remove(key)?;
            assert_eq!(next(), Event::Removed(key.into(), Cause::Removed));
        }
        nodes[0].run(("CLIENT", "KILL", "TYPE", "normal"));
        // One when the connection is lost, and one when it is back.
        let mut gaps = 0;
        while gaps < 2 {
            let Event::Missed(count) = next() else { panic!("a gap comes first") };
            gaps += count;
        }
        theirs.insert("{hello}", 2)?;
        assert_eq!(next(), Event::Written("{hello}".into()));
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn an_increment_is_one_round_trip_and_agrees_with_a_local_one() -> Result<()> {
    let server = Server::start();
    let local = Cluster::builder().codec(Text).time_to_live(MINUTE).build()?.client();
    for client in [counters(&server)?, local] {
        client.insert_with_ttl("old", "40".into(), 10 * MINUTE)?;
        client.insert_many(
            [("word", "one"), ("padded", "01")].map(|(key, text)| (key, text.into())),
        )?;
        assert_eq!(client.get("new")?, None);
        let requests = client.remote_stats().requests;
        assert_eq!([client.increment("new", -3)?, client.increment("old", 2)?], [-3, 42]);
        assert!(client.remote_stats().requests - requests <= 2);
        assert_eq!(client.get("new")?.as_deref(), Some("-3"));
        let outlasts =
            |key| matches!(client.ttl(key), Ok(Some(Ttl::Left(left))) if left > 2 * MINUTE);
        assert!(outlasts("old") && !outlasts("new") && client.ttl("new")? != Some(Ttl::Forever));
        assert_eq!(
            ["word", "padded"].map(|key| kind(client.increment(key, 1))),
            [ErrorKind::Codec; 2]
        );
        assert_eq!(kind(client.increment("old", i64::MAX)), ErrorKind::InvalidArgument);
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_value_of_another_version_is_loaded_again_and_can_be_removed() -> Result<()> {
    let server = Server::start();
    let (old, new) = (counters(&server)?, service(server.url()));
    old.insert_many(["a", "b", "c"].map(|key| (key, "from the last deploy".into())))?;
    assert_eq!(kind(new.get("a")), ErrorKind::Codec);
    assert_eq!((new.get_or_insert_with("a", || 1)?, new.get("a")?), (1, Some(1)));
    assert_eq!((new.remove("b")?, new.invalidate_prefix("c")?, size(&server)), (None, 1, 1));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn with_an_index_no_tag_call_scans_until_the_server_has_evicted() -> Result<()> {
    let server = Setup::new().set("maxmemory-policy", "allkeys-random").server();
    let client = service(Options::new(server.url()).index_tags(true));
    client.insert_many([("{t}a", 1), ("{t}gone", 1), ("{u}a", 1)])?;
    client.insert_with_ttl("{t}a", 2, MINUTE)?;
    client.get_or_insert_with("{t}b", || 3)?;
    client.tag_transaction("t", |tx| tx.insert("{t}c", 4))?;
    server.run(("DEL", "{t}gone"));
    assert_eq!((client.invalidate_tag("t")?, client.keys_of_tag("u")?.len()), (3, 1));
    assert_eq!(info(&server, "cmdstat_scan"), 0);

    ["1", "0"].iter().for_each(|limit| server.run(("CONFIG", "SET", "maxmemory", limit)));
    wait_until("it has evicted", || info(&server, "evicted_keys") > 0);
    server.run(("SET", "{t}unindexed", 1));
    assert_eq!(client.invalidate_tag("t")?, 1);
    Ok(())
}
