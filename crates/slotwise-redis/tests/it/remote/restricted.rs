//! Servers that lack commands, forbid them, or limit what they take.

use std::time::Duration;

use slotwise_core::{ErrorKind, RawBytes, Update};
use slotwise_redis::remote::{Options, RemoteShard};
use slotwise_router::{Cluster, SlotSet};
use test_servers::{Certificates, Server, Setup, wait_until};

use super::{assert_filled, attached, fill, joined, kind, size};

/// Adds the user `app`, with the commands that the first release's manual lists. Apps have such
/// users, so this list never grows.
pub fn allow_only_the_released_commands(server: &Server) {
    let rules = "on >pw ~* +set +dump +pexpiretime +unlink +exists +watch +unwatch +multi +exec \
                 +scan +ping +asking +wait +cluster|slots +cluster|nodes \
                 +cluster|countkeysinslot +cluster|getkeysinslot";
    server.run(("ACL", "SETUSER", "app", Vec::from_iter(rules.split(' '))));
}

#[test]
#[ignore = "needs redis-server"]
fn a_user_with_only_the_released_commands_can_do_everything() {
    let (standalone, servers) = (Server::start(), Setup::new().cluster(2, 1));
    servers.nodes.iter().chain([&standalone]).for_each(allow_only_the_released_commands);
    for url in [standalone.url(), servers.nodes[0].url()] {
        let (cluster, remote) = joined(Options::new(url).user("app").password("pw"));
        let (client, minute) = (cluster.client(), Duration::from_secs(60));
        fill(&client, 5000);
        client.insert_with_ttl("{t}a", 1, minute).unwrap();
        assert_eq!(cluster.move_slots(SlotSet::all(), remote).unwrap().keys_unconfirmed, 0);

        assert_eq!(client.get_or_insert_with("{t}b", || 2).unwrap(), 2);
        client.update("{t}a", |old| Update::Replace(old.unwrap() + 10)).unwrap();
        client
            .transaction(&["{t}a", "{t}c"], |tx| tx.insert("{t}c", *tx.get("{t}a")?.unwrap()))
            .unwrap();
        assert!(client.expire("{t}c", minute).unwrap() && client.ttl("{t}c").unwrap().is_some());
        assert_eq!(client.remove("{t}c").unwrap(), Some(11));
        assert_eq!(
            (client.len().unwrap(), client.iter().map(Result::unwrap).count()),
            (5002, 5002)
        );
        assert_eq!(client.invalidate_tag("t").unwrap(), 2);

        cluster.drain(remote).unwrap();
        assert_filled(&client, 5000);
        cluster.move_slots(SlotSet::all(), remote).unwrap();
        client.clear().unwrap();
    }
    assert_eq!(size(&standalone) + servers.key_count(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn a_move_to_a_cluster_without_wait_says_what_was_not_confirmed() {
    let servers = Setup::new().set("rename-command", "WAIT \"\"").cluster(1, 1);
    let (cluster, remote) = joined(servers.nodes[0].url());
    fill(&cluster.client(), 100);
    let progress = cluster.move_slots(SlotSet::all(), remote).unwrap();
    assert_eq!((progress.keys_unconfirmed, servers.key_count()), (100, 100));
}

#[test]
#[ignore = "needs redis-server"]
fn a_cluster_node_without_its_cluster_command_is_not_taken_for_the_whole() {
    let setup = Setup::new().set("rename-command", "CLUSTER \"\"");
    RemoteShard::connect(setup.clone().server().url()).unwrap();
    let setup = setup.set("cluster-enabled", "yes");
    for node in [setup.clone().server(), setup.set("rename-command", "HELLO \"\"").server()] {
        assert_eq!(kind(RemoteShard::connect(node.url())), ErrorKind::Unsupported);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn keys_can_be_removed_from_a_full_server() {
    let server = Server::start();
    let client = attached(server.url());
    client.insert_many([("a", 1), ("b", 2), ("{t}1", 3), ("{t}2", 4)]).unwrap();
    server.run(("CONFIG", "SET", "maxmemory", 1));
    assert_eq!(client.remove("a").unwrap(), Some(1));
    client.update("b", |_| Update::Remove).unwrap();
    assert_eq!(client.invalidate_tag("t").unwrap(), 2);
    assert_eq!(size(&server), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn a_value_over_the_servers_limit_fails_alone() {
    let server = Setup::new().set("proto-max-bulk-len", "1mb").server();
    let cluster = Cluster::<Vec<u8>>::builder().codec(RawBytes).build().unwrap();
    let remote = cluster.add_remote(RemoteShard::connect(server.url()).unwrap()).unwrap();
    cluster.attach(SlotSet::all(), remote).unwrap();
    for big in [2 << 20, 40 << 20] {
        let value = |key| vec![b'x'; if key == 500 { big } else { 1 }];
        let inserted = cluster.client().insert_many((0..1000).map(|key| (key, value(key))));
        assert_eq!((kind(inserted), size(&server)), (ErrorKind::TooLarge, 999));
        let updated = cluster.client().update(7, |_| Update::Replace(value(500)));
        assert_eq!(
            (kind(updated), cluster.client().get(7).unwrap()),
            (ErrorKind::TooLarge, Some(value(7)))
        );
    }
}

#[test]
#[ignore = "needs redis-server"]
fn nodes_that_announce_addresses_are_verified_by_the_name_given() {
    let files = Certificates::naming("DNS:cache.test");
    let servers = Setup::new().tls(&files).cluster(2, 0);
    let options = Options::new(servers.nodes[0].url())
        .certificate_authority(std::fs::read(files.authority()).unwrap());
    for wrong in [options.clone(), options.clone().tls_name("other.test")] {
        let refusal = RemoteShard::connect(wrong).unwrap_err();
        assert!(refusal.to_string().contains("certificate"), "{refusal}");
    }
    fill(&attached(options.tls_name("cache.test")), 100);
    assert_eq!(servers.key_count(), 100);
}

#[test]
#[ignore = "needs redis-server"]
fn a_scan_of_a_cluster_hides_keys_that_have_expired() {
    let servers = test_servers::Cluster::start(1);
    let node = &servers.nodes[0];
    node.run(("DEBUG", "SET-ACTIVE-EXPIRE", 0));
    node.run(("SET", "stays", 1));
    ["gone", "timer"].iter().for_each(|key| node.run(("SET", key, 1, "PX", 1)));
    wait_until("both have expired", || !node.query::<bool>(("EXISTS", "timer")));
    let (client, mut keys) = (attached(node.url()), Vec::new());
    let mut next = Some(slotwise_core::Cursor::START);
    while let Some(cursor) = next {
        let page = client.scan(cursor, 100).unwrap();
        keys.extend(page.keys.iter().map(|key| key.to_vec()));
        next = page.next;
    }
    assert_eq!(keys, [b"stays"]);
}
