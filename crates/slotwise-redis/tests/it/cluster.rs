//! Redirects, moves, replicas and failures, as a Redis client sees them.

use std::net::TcpListener;

use slotwise_redis::Value;
use slotwise_router::Cluster;
use test_servers::wait_until;

use crate::rig::Rig;

// With two shards, `bar` is in slot 5061 of the first, and `foo` in slot 12182 of the second.

#[test]
fn a_slot_moves_by_rediss_protocol() {
    let rig = Rig::new(2, 0);
    let (from, to) = (rig.master_of("bar"), rig.master_of("foo"));
    let (mut source, mut target) = (rig.connect(from), rig.connect(to));
    let (moved, ask) =
        (format!("-MOVED 5061 {}", rig.address(from)), format!("-ASK 5061 {}", rig.address(to)));
    let migrate = |rest: &str| format!("MIGRATE 127.0.0.1 {} {rest}", rig.address(to).port());
    let assign = format!("CLUSTER SETSLOT 5061 NODE {to}");

    source.expect(&[
        ("SET {bar}a 1 PXAT 4102444800000", "+OK"),
        ("RPUSH {bar}b 2", ":1"),
        ("MGET foo bar", "-CROSSSLOT Keys in request don't hash to the same slot"),
    ]);
    target.expect(&[
        (
            &format!("CLUSTER SETSLOT 5061 MIGRATING {from}"),
            "-ERR I'm not the owner of hash slot 5061",
        ),
        (&format!("CLUSTER SETSLOT 5061 IMPORTING {from}"), "+OK"),
        ("GET {bar}a", &moved),
    ]);
    source.expect(&[
        (&format!("CLUSTER SETSLOT 5061 MIGRATING {to}"), "+OK"),
        (&migrate("{bar}a 0 1000"), "+OK"),
        (&migrate("{bar}a 0 1000"), "+NOKEY"),
        ("GET {bar}a", &ask),
        ("EXISTS {bar}a {bar}b", "-TRYAGAIN Multiple keys request during rehashing of slot"),
        ("CLUSTER GETKEYSINSLOT 5061 10", "*[${bar}b]"),
        (&assign, "-ERR Can't assign hashslot 5061 to a different node while I still hold keys for this hash slot."),
    ]);
    assert!(source.run("CLUSTER NODES").contains(&format!(" 0-8191 [5061->-{to}]\n")));
    target.expect(&[
        ("ASKING", "+OK"),
        ("PEXPIRETIME {bar}a", ":4102444800000"),
        ("GET {bar}a", &moved),
        ("ASKING", "+OK"),
        ("MULTI", "+OK"),
        ("SET {bar}b stale", "+QUEUED"),
        ("GET {bar}b", "+QUEUED"),
        ("EXEC", "*[+OK, $stale]"),
        ("GET {bar}b", &moved),
    ]);
    source.expect(&[
        (
            &migrate(" 0 1000 KEYS {bar}b"),
            "-ERR Target instance replied with error: BUSYKEY Target key name already exists.",
        ),
        (&migrate(" 0 1000 COPY REPLACE KEYS {bar}b"), "+OK"),
        ("CLUSTER COUNTKEYSINSLOT 5061", ":1"),
        (&migrate(" 0 1000 REPLACE KEYS {bar}a {bar}b"), "+OK"),
    ]);
    target.expect(&[(&assign, "+OK"), ("LPOP {bar}b", "$2")]);
    source.expect(&[(&assign, "+OK"), ("GET {bar}a", &ask.replace("ASK", "MOVED"))]);
    assert!(rig.cluster.check().is_healthy());
}

#[test]
fn migrate_and_meet_reach_only_this_clusters_nodes() {
    let rig = Rig::new(2, 0);
    let outsider = TcpListener::bind("127.0.0.1:0").unwrap();
    outsider.set_nonblocking(true).unwrap();
    let (port, mut wire) = (outsider.local_addr().unwrap().port(), rig.at("bar"));
    let refused =
        format!("-ERR 127.0.0.1:{port} is not a node of this cluster, and no other is reached");
    let peer = rig.address(rig.master_of("foo")).port();
    wire.expect(&[
        ("SET bar 1", "+OK"),
        (&format!("MIGRATE 127.0.0.1 {port} bar 0 1000"), &refused),
        (&format!("CLUSTER MEET 127.0.0.1 {port}"), &refused),
        (&format!("CLUSTER MEET 127.0.0.1 {peer}"), "+OK"),
    ]);
    // A node that is not importing the slot refuses the key, which stays.
    assert!(
        wire.run(&format!("MIGRATE localhost {peer} bar 0 1000"))
            .contains("Target instance replied with error: MOVED")
    );
    wire.expect(&[("GET bar", "$1")]);
    assert!(outsider.accept().is_err());
}

#[test]
fn a_transaction_whose_slot_has_left_runs_nothing() {
    let rig = Rig::new(2, 0);
    let mut wire = rig.at("bar");
    wire.expect(&[("MULTI", "+OK"), ("SET bar 1", "+QUEUED")]);
    let topology = rig.cluster.topology();
    rig.cluster.drain(topology.shards[0].id).unwrap();
    let moved = format!("-MOVED 5061 {}", rig.address(rig.master_of("foo")));
    wire.expect(&[
        ("EXEC", &moved),
        ("MULTI", "+OK"),
        ("SET bar 1", &moved),
        ("EXEC", "-EXECABORT Transaction discarded because of previous errors."),
    ]);
    assert_eq!(rig.cluster.client().get("bar").unwrap(), None);
}

#[test]
fn a_shard_added_from_rust_gets_a_port() {
    let rig = Rig::new(1, 0);
    let mut wire = rig.at("foo");
    wire.expect(&[("SET foo 1", "+OK"), ("SET bar 1", "+OK")]);
    rig.cluster.add_shard().unwrap();
    rig.cluster.rebalance().unwrap();
    let replies = [wire.run("GET foo"), wire.run("GET bar")];
    let moved = replies.iter().find_map(|reply| reply.strip_prefix("-MOVED ")).unwrap();
    assert!(moved.ends_with(&format!(" {}", rig.endpoint.addresses()[1])), "{moved}");
    assert_eq!(
        (rig.at("foo").run("GET foo"), rig.at("bar").run("GET bar")),
        ("$1".into(), "$1".into())
    );
}

#[test]
fn a_removed_node_gives_its_port_back_and_a_killed_one_keeps_it() {
    let rig = Rig::new(1, 2);
    let replicas = rig.cluster.replicas_of(rig.cluster.shards()[0]).unwrap();
    let [killed, removed] = [0, 1].map(|index| rig.address(replicas[index].id()));
    rig.cluster.kill(replicas[0].id()).unwrap();
    rig.cluster.remove_replica(replicas[1].id()).unwrap();
    wait_until("the port is free", || TcpListener::bind(removed).is_ok());
    assert!(TcpListener::bind(killed).is_err());
}

#[test]
fn the_views_name_every_node() {
    let rig = Rig::new(2, 1);
    let (master, replica, mut wire) = (rig.master_of("bar"), rig.replica_of("bar"), rig.at("bar"));
    let [port, replica_port] = [master, replica].map(|node| rig.address(node).port());
    assert_eq!(
        wire.query("CLUSTER SLOTS").items[0].to_string(),
        format!(
            "*[:0, :8191, *[$127.0.0.1, :{port}, ${master}, *[]], *[$127.0.0.1, :{replica_port}, ${replica}, *[]]]"
        )
    );
    let shards = wire.run("CLUSTER SHARDS");
    assert!(shards.starts_with(&format!(
        "*[*[$slots, *[:0, :8191], $nodes, *[*[$id, ${master}, $port, :{port}"
    )));
    let replicas = wire.run(&format!("CLUSTER REPLICAS {master}"));
    assert!(
        replicas.starts_with(&format!("*[${replica} 127.0.0.1:{replica_port}@0 slave {master} "))
    );
    assert!(wire.run("CLUSTER INFO").contains("cluster_known_nodes:4\r\n"));
    assert!(wire.run("ROLE").contains(&format!("*[*[$127.0.0.1, ${replica_port}, ")));
    assert!(
        rig.connect(replica)
            .run("ROLE")
            .starts_with(&format!("*[$slave, $127.0.0.1, :{port}, $connected"))
    );
    wire.expect(&[("CLUSTER MYID", &format!("${master}"))]);
}

#[test]
fn slots_can_be_given_up_and_taken_and_nodes_forgotten_or_followed() {
    let rig = Rig::new(2, 1);
    let (other, replica, mut wire) = (rig.master_of("foo"), rig.replica_of("bar"), rig.at("bar"));
    wire.expect(&[
        ("CLUSTER ADDSLOTS 5061", "-ERR Slot 5061 is already busy"),
        ("CLUSTER DELSLOTS 5061 5061", "-ERR Slot 5061 specified multiple times"),
        ("CLUSTER DELSLOTS 16384", "-ERR Invalid or out of range slot"),
        ("CLUSTER DELSLOTS 5061", "+OK"),
        ("GET bar", "-CLUSTERDOWN Hash slot not served"),
        ("CLUSTER ADDSLOTS 5061", "+OK"),
        ("GET bar", "nil"),
    ]);
    rig.connect(replica).expect(&[(&format!("CLUSTER REPLICATE {other}"), "+OK")]);
    rig.at("foo").expect(&[("SET foo 1", "+OK"), ("WAIT 2 0", ":2")]);
    wire.expect(&[(&format!("CLUSTER FORGET {replica}"), "+OK")]);
    assert!(!wire.run("CLUSTER NODES").contains(&replica.to_string()));
}

#[test]
fn a_slot_that_is_seized_brings_its_keys() {
    let rig = Rig::new(2, 0);
    let (mut owner, mut other) = (rig.at("bar"), rig.at("foo"));
    owner.expect(&[("SET bar 1", "+OK")]);
    // The owner answers MEET with its claim, which must wait until the transaction is over.
    let meet = format!("CLUSTER MEET 127.0.0.1 {}", rig.address(rig.master_of("bar")).port());
    other.expect(&[
        ("MULTI", "+OK"),
        ("CLUSTER DELSLOTS 5061", "+QUEUED"),
        (&meet, "+QUEUED"),
        ("CLUSTER ADDSLOTS 5061", "+QUEUED"),
        ("EXEC", "*[+OK, +OK, +OK]"),
        ("GET bar", "$1"),
    ]);
    assert!(owner.run("CLUSTER BUMPEPOCH").starts_with("+BUMPED "));
    assert!(owner.run("CLUSTER BUMPEPOCH").starts_with("+STILL "));
    assert!(rig.cluster.check().is_healthy());
}

#[test]
fn replicas_repeat_every_edit_and_serve_reads_on_request() {
    let rig = Rig::new(1, 1);
    let (mut master, mut replica) = (rig.at("t"), rig.connect(rig.replica_of("t")));
    let moved = format!("-MOVED 15891 {}", rig.address(rig.master_of("t")));
    replica.expect(&[("GET t", &moved), ("READONLY", "+OK"), ("SET t 1", &moved)]);
    let mut rng = fastrand::Rng::with_seed(7);
    for _ in 0..30 {
        (0..100).for_each(|_| _ = master.call(&crate::differential::grammar::command(&mut rng)));
        master.run("EXEC");
        master.expect(&[("WAIT 1 0", ":1")]);
        for key in crate::differential::grammar::keys() {
            for read in [format!("DUMP {key}"), format!("PEXPIRETIME {key}")] {
                assert!(master.query(&read) == replica.query(&read), "{read}");
            }
        }
    }
    master.expect(&[("FLUSHALL", "+OK"), ("WAIT 2 20", ":1")]);
    replica.expect(&[("DBSIZE", ":0"), ("READWRITE", "+OK"), ("GET t", &moved)]);
    assert!(
        replica.run("FLUSHALL").starts_with("-READONLY") && replica.query("WAIT 0 0").is_error()
    );
}

#[test]
fn after_wait_a_shutdown_loses_no_confirmed_write() {
    let rig = Rig::new(3, 1);
    let (master, heir) = (rig.master_of("foo"), rig.replica_of("foo"));
    let (mut wire, bystander) = (rig.connect(master), rig.connect(master));
    wire.write(("INCR foo\n".repeat(2000) + "WAIT 1 0\nSHUTDOWN\n").as_bytes());
    assert!(wire.rest().ends_with(":2000\r\n:1\r\n"));
    assert_eq!(bystander.rest(), "");

    let mut heir = rig.connect(heir);
    wait_until("the replica takes over", || !heir.query("GET foo").is_error());
    heir.expect(&[("GET foo", "$2000")]);
    assert_eq!(rig.connect(master).rest(), "");
    rig.cluster.restart(master).unwrap();
    heir.expect(&[("INCR foo", ":2001"), ("WAIT 1 0", ":1")]);
    assert!(rig.connect(master).run("ROLE").starts_with("*[$slave"));
}

#[test]
fn a_manual_failover_loses_no_write_and_refuses_none() {
    let rig = Rig::new(3, 1);
    let (mut old, mut new) = (rig.at("foo"), rig.connect(rig.replica_of("foo")));
    assert!(old.query("CLUSTER FAILOVER").is_error());
    new.send(&["CLUSTER", "FAILOVER"]);
    let replies = std::iter::repeat_with(|| old.run("INCR foo"));
    let (count, last) = replies.enumerate().find(|(_, reply)| reply.starts_with('-')).unwrap();
    assert!(last.starts_with("-MOVED"), "{last}");
    assert_eq!(new.receive().to_string(), "+OK");
    wait_until("the replica serves", || !new.query("GET foo").is_error());
    new.expect(&[("INCR foo", &format!(":{}", count + 1))]);
    assert_eq!(
        rig.cluster.client().get("foo").unwrap(),
        Some(Value::from((count + 1).to_string()))
    );
}

#[test]
fn gossip_that_waited_for_a_transaction_arrives_after_it() {
    let rig = Rig::of(Cluster::builder().shards(2).manual());
    let owner = rig.address(rig.master_of("bar"));
    rig.at("foo").expect(&[
        ("MULTI", "+OK"),
        ("CLUSTER DELSLOTS 5061", "+QUEUED"),
        (&format!("CLUSTER MEET 127.0.0.1 {}", owner.port()), "+QUEUED"),
        ("EXEC", "*[+OK, +OK]"),
        ("GET bar", &format!("-MOVED 5061 {owner}")),
    ]);
}
