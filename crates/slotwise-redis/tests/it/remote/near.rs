//! The near cache.

use std::{sync::mpsc, time::Duration};

use slotwise_core::{ErrorKind, ManualClock, Result, Slot, Text, Update};
use slotwise_redis::remote::{Options, connect};
use slotwise_router::{Client, Cluster, SlotSet};
use test_servers::{Relay, Server, Setup, wait_until};

use super::{attached, catch_up, info, joined, kind, move_slot, service};

/// Reads a key until its near copy answers.
#[track_caller]
fn keep(client: &Client<u64>, key: &str, expected: Option<u64>) {
    wait_until("it has a near copy", || {
        let before = client.remote_stats().near_hits;
        assert_eq!(client.get(key).unwrap(), expected);
        client.remote_stats().near_hits > before
    });
}

#[test]
#[ignore = "needs redis-server"]
fn values_and_absences_are_served_near_until_any_client_changes_them() -> Result<()> {
    let server = Server::start();
    let options = Options::new(server.url()).namespace("shop:").near_cache(100);
    let options = options.max_staleness(Duration::from_secs(3600));
    let client: Client<String, Text> = Cluster::builder().codec(Text).connect(options)?;
    server.run(("SET", "shop:tea", "green"));
    for _ in 0..10 {
        assert_eq!(client.get_many(&["tea", "milk"])?, [Some("green".into()), None]);
    }
    let (remote, all) = (client.remote_stats(), client.stats()?);
    assert_eq!((remote.near_hits, remote.server_hits, remote.server_misses), (18, 1, 1));
    assert_eq!((all.hits, all.misses, info(&server, "cmdstat_dump")), (10, 10, 2));
    assert!(remote.near_entries == 2 && remote.mean_latency() > Duration::ZERO);

    server.run(("DEL", "shop:tea"));
    server.run(("SET", "shop:milk", "oat"));
    catch_up(&client, "any");
    assert_eq!((client.get("tea")?, client.read("milk", String::len)?), (None, Some(3)));
    assert_eq!(client.remote_stats().invalidations, 2);
    server.run("FLUSHALL");
    catch_up(&client, "any");
    assert!(!client.contains_key("milk")?);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_process_reads_its_own_writes_with_no_invalidation() -> Result<()> {
    let server = Server::start();
    let relay = Relay::to(&server);
    relay.turn_tracking_off();
    let (client, key) = (service(relay.url()), "{t}k");
    let writes: [(&dyn Fn() -> Result<()>, _); 10] = [
        (&|| client.insert(key, 1), Some(1)),
        (&|| client.update(key, |_| Update::Replace(2)), Some(2)),
        (&|| client.invalidate_tag("t").map(drop), None),
        (&|| client.get_or_insert_with(key, || 3).map(drop), Some(3)),
        (&|| client.insert_many([(key, 4)]), Some(4)),
        (&|| client.clear(), None),
        (&|| client.tag_transaction("t", |tx| tx.insert(key, 5)), Some(5)),
        (&|| client.retain(|_, _| false), None),
        (
            &|| {
                attached(server.url()).insert(key, 6).and(client.insert_if_absent(key, 7).map(drop))
            },
            Some(6),
        ),
        (&|| attached(server.url()).remove(key).and(client.remove(key)).map(drop), None),
    ];
    for (write, after) in writes {
        write()?;
        keep(&client, key, after);
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_fill_that_races_a_write_never_lands() -> Result<()> {
    // A value that is overwritten between its read and its fill.
    static RACE: std::sync::Mutex<Option<Box<dyn FnOnce() + Send>>> = std::sync::Mutex::new(None);
    #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    #[serde(from = "u64")]
    struct Raced(u64);
    impl From<u64> for Raced {
        fn from(value: u64) -> Self {
            let race = RACE.lock().unwrap().take();
            race.into_iter().for_each(|race| std::thread::spawn(race).join().unwrap());
            Self(value)
        }
    }
    let server = Server::start();
    let client: Client<Raced> = connect(Options::new(server.url()).near_cache(10))?;
    let (writer, reader) = (attached(server.url()), client.clone());
    writer.insert("k", 1)?;
    *RACE.lock().unwrap() = Some(Box::new(move || {
        writer.insert("k", 2).unwrap();
        catch_up(&reader, "any");
    }));
    assert_eq!([client.get("k")?, client.get("k")?], [Some(Raced(1)), Some(Raced(2))]);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn no_copy_outlives_its_deadline() -> Result<()> {
    let server = Server::start();
    let (relay, clock) = (Relay::to(&server), ManualClock::new());
    relay.turn_tracking_off();
    let client = service(relay.url());
    wait_until("it has a near copy", || {
        client.insert_with_ttl("brief", 1, Duration::from_millis(700)).unwrap();
        client.get("brief").unwrap();
        let before = client.remote_stats().near_hits;
        client.get("brief").unwrap() == Some(1) && client.remote_stats().near_hits > before
    });
    wait_until("it has expired", || !server.query::<bool>(("EXISTS", "brief")));
    assert_eq!(client.get("brief")?, None);

    let client =
        Cluster::builder().clock(clock.clone()).connect(Options::new(relay.url()).near_cache(9))?;
    client.insert_with_ttl("long", 1, Duration::from_secs(600))?;
    keep(&client, "long", Some(1));
    clock.advance(Duration::from_secs(600));
    assert_eq!(client.get("long")?, None);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn the_near_cache_keeps_its_bounds() -> Result<()> {
    let server = Server::start();
    let options = || Options::new(server.url());
    for options in [options().near_cache(50), options().near_cache_bytes(50_000)] {
        let client: Client<Vec<u8>> = connect(options)?;
        let noise = |seed| {
            Vec::from_iter((0..1000).scan(fastrand::Rng::with_seed(seed), |it, _| Some(it.u8(..))))
        };
        client.insert_many((0..500).map(|key| (key, noise(key))))?;
        client.get_many(&Vec::from_iter(0..500))?;
        assert!((40..=50).contains(&client.remote_stats().near_entries));
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_lost_connection_drops_its_copies() -> Result<()> {
    let server = Server::start();
    let client = service(Options::new(server.url()).max_staleness(Duration::from_secs(3600)));
    keep(&client, "k", None);
    server.run(("CLIENT", "KILL", "TYPE", "normal"));
    attached(server.url()).insert("k", 1)?;
    wait_until("the write is seen", || client.get("k").unwrap() == Some(1));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn an_absence_does_not_survive_the_move_of_its_slot() -> Result<()> {
    let servers = test_servers::Cluster::start(2);
    let client =
        service(Options::new(servers.nodes[0].url()).max_staleness(Duration::from_millis(400)));
    keep(&client, "hello", None);
    move_slot(&servers, "hello", 0, 1);
    attached(servers.nodes[1].url()).insert("hello", 1)?;
    wait_until("the write is seen", || client.get("hello").unwrap() == Some(1));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_slot_that_comes_back_leaves_no_copy() -> Result<()> {
    let server = Server::start();
    let (cluster, remote) = joined(Options::new(server.url()).near_cache(10));
    let client = cluster.client();
    cluster.attach(SlotSet::from(Slot::of("k")), remote)?;
    keep(&client, "k", None);
    cluster.drain(remote)?;
    client.insert("k", 1)?;
    assert_eq!(client.get("k")?, Some(1));
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_without_tracking_is_refused_unless_a_maximum_age_will_do() -> Result<()> {
    for command in ["CLIENT", "HELLO"] {
        let server = Setup::new()
            .password("hunter2")
            .set("rename-command", &format!("{command} \"\""))
            .server();
        let options = Options::new(server.url()).near_cache(10);
        let refusal = connect::<u64>(options.clone()).unwrap_err();
        let words = refusal.to_string();
        assert!(words.contains("CLIENT TRACKING") && !words.contains("hunter"), "{words}");
        assert_eq!(refusal.kind(), ErrorKind::Unsupported);

        let client = connect(options.max_age_without_tracking(Duration::from_millis(500)))?;
        keep(&client, "k", None);
        attached(server.url()).insert("k", 1)?;
        wait_until("the copy is too old", || client.get("k").unwrap() == Some(1));
        let wrong = Options::new(server.url()).password("wrong").near_cache(10);
        assert_eq!(kind(connect::<u64>(wrong)), ErrorKind::Denied);
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_slow_closure_holds_up_no_invalidation() -> Result<()> {
    let server = Server::start();
    let (client, (sender, receiver)) = (service(server.url()), mpsc::channel());
    client.insert("k", 1)?;
    keep(&client, "k", Some(1));
    std::thread::scope(|scope| {
        client.read("k", |_| {
            scope.spawn(|| {
                attached(server.url()).insert("k", 2).unwrap();
                catch_up(&client, "k");
                sender.send(client.get("k").unwrap())
            });
            assert_eq!(receiver.recv_timeout(Duration::from_secs(60)), Ok(Some(2)));
        })
    })
    .map(drop)
}

#[test]
fn it_works_against_our_own_endpoint_and_hears_the_apps_writes() -> Result<()> {
    let cluster = Cluster::<u64>::builder().shards(2).build()?;
    let endpoint = slotwise_redis::Endpoint::start_read_only(&cluster)?;
    let near: Client<u64> =
        connect(Options::new(format!("redis://{}", endpoint.addresses()[0])).near_cache(100))?;
    for value in 1..4 {
        cluster.client().insert("k", value)?;
        wait_until("it sees the write", || near.get("k").unwrap() == Some(value));
        keep(&near, "k", Some(value));
    }
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_peek_counts_as_no_hit_or_miss_whether_near_or_not() -> Result<()> {
    let server = Server::start();
    let client = service(server.url());
    client.insert("k", 1)?;
    for _ in 0..3 {
        assert_eq!((client.peek("k")?, client.peek("other")?), (Some(1), None));
    }
    assert_eq!((client.stats()?.hits, client.stats()?.misses), (0, 0));
    Ok(())
}
