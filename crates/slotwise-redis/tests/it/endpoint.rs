//! Ports, passwords, and clients that misbehave.

use std::net::{Ipv4Addr, TcpListener, TcpStream};

use slotwise_core::{ErrorKind, Text};
use slotwise_redis::{Endpoint, Value};
use slotwise_router::Cluster;

use crate::rig::Rig;
use crate::wire::Wire;

fn one_shard() -> Cluster<Value> {
    Cluster::builder().shards(1).build().unwrap()
}

#[test]
fn pipelines_mix_inline_commands_and_both_protocols() {
    let rig = Rig::new(1, 0);
    let mut wire = rig.at("k");
    wire.write(
        b"ZADD k 1.5 \"a b\"\r\n\r\n*3\r\n$6\r\nZSCORE\r\n$1\r\nk\r\n$3\r\na b\r\nHELLO 3\n",
    );
    wire.write(b"ZSCORE k 'a b'\nGET none\nQUIT\nPING\n");
    let replies = wire.rest();
    assert!(replies.starts_with(":1\r\n$3\r\n1.5\r\n%7\r\n"), "{replies}");
    assert!(replies.ends_with(",1.5\r\n_\r\n+OK\r\n"), "{replies}");
}

#[test]
fn dropping_the_endpoint_closes_its_ports_and_connections() {
    let Rig { endpoint, cluster } = Rig::new(2, 1);
    let addresses = endpoint.addresses();
    let mut wire = Wire::to(addresses[0]);
    wire.expect(&[("PING", "+PONG")]);
    wire.send(&["WAIT", "9", "0"]);
    drop(endpoint);
    assert_eq!((addresses.len(), wire.rest().as_str()), (4, ""));
    let again = Endpoint::builder().port(addresses[0].port()).start(&one_shard());
    assert_eq!(again.unwrap().addresses(), addresses[..1]);
    cluster.client().insert("still", "works".into()).unwrap();
}

#[test]
fn a_port_in_use_is_named() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = taken.local_addr().unwrap();
    let error = Endpoint::builder().port(address.port()).start(&one_shard()).unwrap_err();
    assert!(error.to_string().contains(&format!("{address}: the port is in use")), "{error}");
    let two = Cluster::<Value>::builder().shards(2).build().unwrap();
    let error = Endpoint::builder().port(u16::MAX).start(&two).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
}

#[test]
fn only_loopback_is_served_without_a_password() {
    let open = || Endpoint::builder().bind(Ipv4Addr::UNSPECIFIED);
    for (builder, cause) in [(open(), "set a password"), (open().password(""), "is empty")] {
        let error = builder.start(&one_shard()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert!(Rig::new(1, 0).endpoint.addresses()[0].ip().is_loopback());
    assert!(!format!("{:?}", open().password("hunter2")).contains("hunter2"));
}

#[test]
fn nothing_runs_before_the_password() {
    let endpoint = Endpoint::builder().password("sesame").start(&one_shard()).unwrap();
    let connect = || Wire::to(endpoint.addresses()[0]);
    let wrong = "-WRONGPASS invalid username-password pair or user is disabled.";
    connect().expect(&[
        ("SET k v", "-NOAUTH Authentication required."),
        ("SHUTDOWN", "-NOAUTH Authentication required."),
        ("AUTH sesam", wrong),
        ("AUTH root sesame", wrong),
        ("HELLO 3 AUTH default open", wrong),
        ("GET k", "-NOAUTH Authentication required."),
        ("AUTH sesame", "+OK"),
        ("GET k", "nil"),
    ]);
    let mut wire = connect();
    assert!(wire.run("HELLO 3").starts_with("-NOAUTH"));
    assert!(wire.run("HELLO 3 AUTH default sesame SETNAME me").contains("$proto, :3"));
    wire.expect(&[("CLIENT GETNAME", "$me"), (&format!("SET k {}", "x".repeat(20_000)), "+OK")]);

    let mut stranger = connect();
    stranger.write(b"*2\r\n$4\r\nAUTH\r\n$20000\r\n");
    assert_eq!(stranger.rest(), "-ERR Protocol error: the request is larger than 16384 bytes\r\n");
}

#[test]
fn a_stranger_that_never_reads_is_cut_off() {
    let endpoint = Endpoint::builder().password("sesame").start(&one_shard()).unwrap();
    let mut stream = TcpStream::connect(endpoint.addresses()[0]).unwrap();
    // Enough to fill the sockets' buffers, and far short of the limit for a known client.
    let requests = "x\n".repeat(32 << 10);
    assert!((0..300).any(|_| std::io::Write::write_all(&mut stream, requests.as_bytes()).is_err()));
}

#[test]
fn http_is_cut_off_before_anything_runs() {
    let rig = Rig::new(1, 0);
    rig.at("k").expect(&[("SET /k v", "+OK")]);
    for start in ["POST / HTTP/1.1", "GET / HTTP/1.1", "DEL /k HTTP/1.0", "Host: localhost"] {
        let mut browser = rig.at("k");
        browser.write(format!("{start}\r\n\r\nFLUSHALL\r\n").as_bytes());
        assert_eq!(browser.rest(), "-ERR Protocol error: this port does not speak HTTP\r\n");
    }
    let mut wire = rig.at("k");
    wire.write(b"SET version HTTP/1.1\n");
    assert_eq!(wire.receive().to_string(), "+OK");
    wire.expect(&[("DBSIZE", ":2")]);
}

#[test]
fn a_clients_text_stays_inside_its_reply() {
    let rig = Rig::new(1, 0);
    let (mut wire, text) = (rig.at("k"), "x\r\n+OK");
    for command in [
        "_",
        "NOPE _",
        "CLUSTER _",
        "CLUSTER FORGET _",
        "CLUSTER MEET _ _",
        "EXPIRE k 1 _",
        "HELLO 3 _",
        "CONFIG SET _ 1",
        "CLIENT SETNAME _",
        "CLIENT SETINFO lib-name _",
    ] {
        assert!(wire.query(&command.replace('_', text)).is_error(), "{command}");
        wire.expect(&[("PING", "+PONG")]);
    }
}

#[test]
fn a_stalled_client_holds_up_nobody() {
    let rig = Rig::new(1, 0);
    let (mut slow_reader, mut slow_writer, mut other) = (rig.at("k"), rig.at("k"), rig.at("k"));
    other.expect(&[("SETRANGE k 999999 x", ":1000000")]);
    slow_writer.write(b"MULTI\nSET k v\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\nab");
    slow_reader.write(format!("INCR step\n{}INCR step\n", "GET k\n".repeat(100)).as_bytes());
    test_servers::wait_until("its pipeline has begun", || other.run("GET step") != "nil");
    rig.cluster.client().insert("{k}2", "new".into()).unwrap();
    // The rest of the pipeline waits, rather than its replies piling up.
    other.expect(&[("GET {k}2", "$new"), ("GET step", "$1")]);
    assert_eq!(slow_reader.receive().to_string(), ":1");
    (0..100).for_each(|_| assert_eq!(slow_reader.receive().bytes.len(), 1_000_000));
    assert_eq!(slow_reader.receive().to_string(), ":2");
}

#[test]
fn a_client_that_has_finished_writing_still_gets_its_replies() {
    let rig = Rig::new(1, 0);
    let mut stream = TcpStream::connect(rig.endpoint.addresses()[0]).unwrap();
    let requests =
        format!("SETRANGE big 999999 x\n{}{}", "GET big\n".repeat(30), "INCR k\n".repeat(5000));
    std::io::Write::write_all(&mut stream, requests.as_bytes()).unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    assert!(std::io::read_to_string(stream).unwrap().ends_with(":5000\r\n"));
    let mut wire = rig.at("k");
    test_servers::wait_until("it is forgotten", || wire.run("CLIENT LIST").lines().count() == 1);
}

#[test]
fn a_typed_cluster_is_shown_through_its_codec_and_cannot_be_changed() {
    let cluster = Cluster::<String>::builder().shards(1).codec(Text).build().unwrap();
    cluster.client().insert("name", "Ada".to_owned()).unwrap();
    let endpoint = Endpoint::start_read_only(&cluster).unwrap();
    let mut wire = Wire::to(endpoint.addresses()[0]);
    wire.expect(&[
        ("GET name", "$Ada"),
        ("TYPE name", "+string"),
        ("TTL name", ":-1"),
        ("SCAN 0 TYPE string", "*[$0, *[$name]]"),
        ("MULTI", "+OK"),
        ("STRLEN name", "+QUEUED"),
        ("EXEC", "*[:3]"),
    ]);
    assert_eq!(Some(wire.query("DUMP name").bytes), cluster.client().dump("name").unwrap());
    for command in [
        "DEL name",
        "GETEX name",
        "FLUSHALL",
        "SHUTDOWN",
        "CLUSTER DELSLOTS 1",
        "MIGRATE h 1 name 0 0",
    ] {
        assert!(wire.run(command).starts_with("-READONLY"), "{command}");
    }
    assert!(wire.run("INFO stats").contains("keyspace_hits:0\r\n"));
}

#[test]
fn settings_are_shown_and_never_pretend_to_change() {
    let rig = Rig::new(1, 0);
    let mut wire = rig.at("k");
    wire.expect(&[
        ("CONFIG GET cluster-node-* SAVE", "*[$save, $, $cluster-node-timeout, $1000]"),
        ("CONFIG SET appendonly no", "+OK"),
        ("SELECT 0", "+OK"),
        ("LOLWUT k 0", "-ERR unknown command 'LOLWUT', with args beginning with: 'k' '0' "),
        ("CLIENT NO-TOUCH on", "-ERR unknown subcommand 'NO-TOUCH'. Try CLIENT HELP."),
        ("COMMAND GETKEYS ZUNIONSTORE a 2 b c WEIGHTS 1 2", "*[$a, $b, $c]"),
        ("INFO cluster", "$# Cluster\r\ncluster_enabled:1\r\n"),
    ]);
    assert!(wire.run("CONFIG SET appendonly yes").contains("immutable"));
    assert!(wire.query("SHUTDOWN SAVE").is_error());
}

#[test]
fn flushing_does_not_spoil_a_watch_of_an_absent_key() {
    crate::rig::Rig::new(1, 0).at("k").expect(&[
        ("WATCH k", "+OK"),
        ("FLUSHALL", "+OK"),
        ("MULTI", "+OK"),
        ("PING", "+QUEUED"),
        ("EXEC", "*[+PONG]"),
    ]);
}

#[test]
fn info_has_every_figure_that_redis_cli_shows() {
    let info = crate::rig::Rig::new(1, 0).at("k").run("INFO");
    for field in ["used_memory", "connected_clients", "blocked_clients", "rdb_bgsave_in_progress"] {
        assert!(info.contains(&format!("\n{field}:")), "{field}");
    }
}

#[test]
fn a_value_whose_drop_calls_the_cache_can_be_shown() {
    static CLIENT: std::sync::OnceLock<slotwise_router::Client<Caller>> =
        std::sync::OnceLock::new();
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Caller {
        // A field that may be left out makes the codec read back what it writes.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        numbers: Vec<u8>,
    }
    impl Drop for Caller {
        fn drop(&mut self) {
            CLIENT.get().unwrap().contains_key("other").unwrap();
        }
    }
    let cluster = slotwise_router::Cluster::builder().shards(1).build().unwrap();
    CLIENT.get_or_init(|| cluster.client()).insert("k", Caller { numbers: vec![1] }).unwrap();
    let endpoint = slotwise_redis::Endpoint::start_read_only(&cluster).unwrap();
    assert_eq!(crate::wire::Wire::to(endpoint.addresses()[0]).run("EXISTS k"), ":1");
}
