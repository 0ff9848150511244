//! Servers that restart, leave, refuse for a moment, or change while they are read.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use slotwise_core::{Cursor, ErrorKind, Ttl, Update, raw::payload};
use slotwise_redis::remote::Options;
use slotwise_router::{Client, SlotSet};
use test_servers::{Outcome, Proxy, Server, Setup, redis::Value, wait_until};

use super::{
    assert_filled, attached, fill, impatient, joined, kind,
    restricted::allow_only_the_released_commands, size,
};

/// Restarts the server from its own file when the second page of keys is asked for.
fn restart_in_the_middle_of_a_listing(proxy: &Proxy, server: &Arc<Mutex<Server>>) {
    let (server, scans) = (server.clone(), AtomicUsize::new(0));
    proxy.rule(move |request, forward| {
        if request.is("SCAN") && scans.fetch_add(1, SeqCst) == 1 {
            let mut server = server.lock().unwrap();
            server.save();
            server.restart();
        }
        forward(&request)
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_listing_starts_again_when_its_server_restarts() {
    let server = Arc::new(Mutex::new(Server::start()));
    let proxy = Proxy::to(&server.lock().unwrap());
    let (cluster, remote) = joined(proxy.url());
    let client = cluster.client();
    cluster.attach(SlotSet::all(), remote).unwrap();
    fill(&attached(server.lock().unwrap().url()), 10_000);

    restart_in_the_middle_of_a_listing(&proxy, &server);
    assert_eq!(HashSet::<Vec<u8>>::from_iter(scan(&client)).len(), 10_000);
    restart_in_the_middle_of_a_listing(&proxy, &server);
    cluster.drain(remote).unwrap();
    assert_filled(&client, 10_000);
    assert_eq!(size(&server.lock().unwrap()), 0);
}

fn scan(client: &Client<u64>) -> Vec<Vec<u8>> {
    let (mut next, mut keys) = (Some(Cursor::START), Vec::new());
    while let Some(cursor) = next {
        let page = client.scan(cursor, 100).unwrap();
        keys.extend(page.keys.iter().map(|key| key.to_vec()));
        next = page.next;
    }
    keys
}

#[test]
#[ignore = "needs redis-server"]
fn a_listing_goes_on_after_a_cut_only_if_the_server_shows_that_it_is_the_same() {
    let server = Server::start();
    allow_only_the_released_commands(&server);
    fill(&attached(server.url()), 10_000);
    for (user, goes_on) in [("default", true), ("app", false)] {
        let (proxy, scans) = (Proxy::to(&server), AtomicUsize::new(0));
        proxy.rule(move |request, forward| {
            match request.is("SCAN") && scans.fetch_add(1, SeqCst) == 1 {
                true => Outcome::Cut,
                false => forward(&request),
            }
        });
        let keys = scan(&attached(Options::new(proxy.url()).user(user).password("pw")));
        assert_eq!(keys.len() == 10_000, goes_on);
        assert_eq!(HashSet::<Vec<u8>>::from_iter(keys).len(), 10_000);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_value_is_read_with_its_own_deadline() {
    let server = Server::start();
    let (proxy, writer) = (Proxy::to(&server), attached(server.url()));
    writer.insert("k", 1).unwrap();
    let (cluster, remote) = joined(proxy.url());
    cluster.attach(SlotSet::all(), remote).unwrap();
    let dumps = AtomicUsize::new(0);
    proxy.rule(move |request, forward| {
        if request.is("DUMP") && dumps.fetch_add(1, SeqCst) == 0 {
            writer.insert_with_ttl("k", 2, Duration::from_secs(600)).unwrap();
        }
        forward(&request)
    });
    cluster.drain(remote).unwrap();
    assert_eq!(cluster.client().get("k").unwrap(), Some(2));
    assert!(matches!(cluster.client().ttl("k").unwrap(), Some(Ttl::Left(_))));
}

#[test]
#[ignore = "needs redis-server"]
fn a_payload_with_a_newer_version_number_is_read() {
    let server = Server::start();
    let proxy = Proxy::to(&server);
    proxy.rule(|request, forward| match forward(&request) {
        Outcome::Reply(Value::BulkString(dump)) if request.is("DUMP") => {
            let mut newer = payload::open(&dump).unwrap().to_vec();
            payload::seal(&mut newer, 0, 81);
            Outcome::Reply(Value::BulkString(newer))
        }
        outcome => outcome,
    });
    let client = attached(proxy.url());
    fill(&client, 10);
    assert_filled(&client, 10);
}

#[test]
#[ignore = "needs redis-server"]
fn a_passing_refusal_is_waited_out_and_a_lasting_one_is_named() {
    let server = Server::start();
    let (proxy, requests) = (Proxy::to(&server), AtomicUsize::new(0));
    proxy.rule(move |request, forward| match requests.fetch_add(1, SeqCst) {
        0..3 => Outcome::refusal("ERR max number of clients reached"),
        _ => forward(&request),
    });
    let client = attached(proxy.url());
    let need_replicas = |count: u8| server.run(("CONFIG", "SET", "min-replicas-to-write", count));
    need_replicas(1);

    let hasty = attached(impatient(server.url()));
    for failure in [hasty.insert("a", 1), hasty.update("a", |_| Update::Insert(1))] {
        let failure = failure.unwrap_err();
        assert!(
            failure.kind() == ErrorKind::Unreachable && failure.to_string().contains("NOREPLICAS"),
            "{failure}"
        );
    }
    server.run(("CONFIG", "RESETSTAT"));
    std::thread::scope(|scope| {
        scope.spawn(|| client.insert("a", 1).unwrap());
        scope.spawn(|| client.update("b", |_| Update::Insert(2)).unwrap());
        let errors = || server.query::<String>(("INFO", "errorstats"));
        wait_until("the transaction was refused", || errors().contains("EXECABORT"));
        need_replicas(0);
    });
    assert_eq!(client.get_many(&["a", "b"]).unwrap(), [Some(1), Some(2)]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_that_goes_silent_fails_the_call() {
    let server = Server::start();
    let proxy = Proxy::to(&server);
    let client = attached(impatient(proxy.url()).timeout(Duration::from_secs(3)));
    proxy.rule(|request, forward| match request.is("SET") || request.is("DUMP") {
        true => Outcome::Stall,
        false => forward(&request),
    });
    assert_eq!(kind(client.insert("k", 1)), ErrorKind::OutcomeUnknown);
    assert_eq!(kind(client.get("k")), ErrorKind::Unreachable);
}

#[test]
#[ignore = "needs redis-server"]
fn a_seed_that_has_left_the_cluster_does_not_hide_a_failover() {
    let mut servers = Setup::new().cluster(1, 2);
    attached(servers.nodes[0].url()).insert("k", 1).unwrap();
    wait_until("the seed lists both replicas", || {
        let ranges: Vec<Vec<Value>> = servers.nodes[2].query(("CLUSTER", "SLOTS"));
        ranges[0].len() == 5 && size(&servers.nodes[1]) == 1
    });
    let client = attached(servers.nodes[2].url());
    let leaver = servers.id(2);
    servers.nodes[..2].iter().for_each(|node| node.run(("CLUSTER", "FORGET", &leaver)));
    servers.nodes[2].run(("CLUSTER", "RESET", "SOFT"));
    servers.nodes[0].kill();
    servers.nodes[1].run(("CLUSTER", "FAILOVER", "TAKEOVER"));
    assert_eq!(client.get("k").unwrap(), Some(1));
}

#[test]
#[ignore = "needs redis-server"]
fn a_drain_that_leaves_unreadable_keys_is_no_plain_success() {
    let server = Server::start();
    server.run(("DEBUG", "POPULATE", 10));
    let (cluster, remote) = joined(server.url());
    cluster.attach(SlotSet::all(), remote).unwrap();
    assert_eq!(cluster.drain(remote).unwrap().keys_unreadable, 10);
    assert!(cluster.check().to_string().contains("10 keys stayed"), "{}", cluster.check());
}

#[test]
#[ignore = "needs redis-server"]
fn a_values_drop_may_call_the_client_on_remote_slots_and_in_moves() {
    static CLIENT: std::sync::OnceLock<Client<Caller>> = std::sync::OnceLock::new();
    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Caller;
    impl Drop for Caller {
        fn drop(&mut self) {
            assert!(!CLIENT.get().unwrap().contains_key("{k}absent").unwrap());
        }
    }
    let (server, cluster) = (Server::start(), slotwise_router::Cluster::builder().build().unwrap());
    let remote = cluster
        .add_remote(slotwise_redis::remote::RemoteShard::connect(server.url()).unwrap())
        .unwrap();
    let client = CLIENT.get_or_init(|| cluster.client());
    client.insert("k", Caller).unwrap();
    cluster.move_slots(SlotSet::all(), remote).unwrap();
    client.insert("k", Caller).unwrap();
    client.update("k", |_| Update::Replace(Caller)).unwrap();
    assert!(client.get("k").unwrap().is_some());
    cluster.drain(remote).unwrap();
    assert!(client.remove("k").unwrap().is_some());
}
