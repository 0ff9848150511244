//! What the differential test cannot see: time, bounds, randomness, big values and the Rust side.

use std::collections::HashSet;
use std::time::Duration;

use slotwise_core::raw::{Effects, Journal};
use slotwise_core::{ManualClock, Slot};
use slotwise_redis::{List, Value};
use slotwise_router::Cluster;

use crate::rig::Rig;
use crate::vectors;
use crate::wire::{Frame, Wire};

#[test]
fn rust_and_redis_clients_share_the_data() {
    let rig = Rig::new(3, 0);
    let (client, mut wire) = (rig.cluster.client(), rig.at("queue"));
    client.insert("queue", List::from_iter(["a", "b"]).into()).unwrap();
    wire.expect(&[("RPUSH queue c", ":3"), ("LPOP queue", "$a")]);
    assert_eq!(client.get("queue").unwrap(), Some(List::from_iter(["b", "c"]).into()));
}

#[test]
fn deadlines_follow_the_clusters_clock() {
    let clock = ManualClock::new();
    let rig = Rig::of(Cluster::builder().shards(1).clock(clock.clone()));
    let mut wire = rig.at("k");
    wire.expect(&[
        ("SET k 1 PX 1500", "+OK"),
        ("INCR k", ":2"),
        ("APPEND k 0", ":2"),
        ("RENAME k {k}2", "+OK"),
        ("PEXPIRETIME {k}2", ":1893456001500"),
        ("TTL {k}2", ":2"),
        ("WATCH {k}2", "+OK"),
    ]);
    clock.advance(Duration::from_millis(1499));
    wire.expect(&[("PTTL {k}2", ":1"), ("GET {k}2", "$20")]);
    clock.advance(Duration::from_millis(1));
    wire.expect(&[
        ("GET {k}2", "nil"),
        ("TTL {k}2", ":-2"),
        ("MULTI", "+OK"),
        ("EXEC", "nil-array"),
    ]);
    test_servers::wait_until("the key is reclaimed", || wire.run("DBSIZE") == ":0");
}

#[test]
fn a_write_that_can_never_fit_is_refused_whole() {
    let bounded = Cluster::builder().shards(1).max_bytes(10_000, |_, value: &Value| value.weight());
    let rig = Rig::of(bounded);
    let (mut wire, big) = (rig.at("k"), "x".repeat(6000));
    wire.expect(&[(&format!("RPUSH k {big}"), ":1"), ("SET {k}a old", "+OK")]);
    for command in [
        format!("RPUSH k {big}"),
        format!("SET k {big}{big}"),
        format!("MSET {{k}}a {big} {{k}}b {big}"),
        "SETRANGE {k}a 500000000 x".into(),
    ] {
        assert!(wire.run(&command).starts_with("-OOM "), "{command:.20}");
    }
    wire.expect(&[
        (&format!("LSET k 0 {big}"), "+OK"),
        ("LLEN k", ":1"),
        ("MGET {k}a {k}b", "*[$old, nil]"),
    ]);
    wire.expect(&[(&format!("SET other {big}"), "+OK"), ("EXISTS k", ":0")]);
    wire.expect(&[(&format!("HSET h f {big}"), ":1"), (&format!("HSET h f {big}"), ":0")]);
}

#[test]
fn a_default_lifetime_does_not_come_back_to_a_persistent_key() {
    let builder = Cluster::builder().shards(1).clock(ManualClock::new());
    let rig = Rig::of(builder.time_to_live(Duration::from_secs(60)));
    rig.at("k").expect(&[
        ("SET k v", "+OK"),
        ("TTL k", ":60"),
        ("PERSIST k", ":1"),
        ("SET k w KEEPTTL", "+OK"),
        ("COPY k {k}2", ":1"),
        ("TTL k", ":-1"),
        ("TTL {k}2", ":-1"),
    ]);
}

fn fill(wire: &mut Wire, command: &str, item: impl Fn(usize) -> String) {
    let items: Vec<_> = (0..1000).map(item).collect();
    assert!(!wire.query(&format!("{command} {}", items.join(" "))).is_error());
}

#[test]
fn scans_come_in_pages_and_miss_nothing() {
    let rig = Rig::new(1, 0);
    let mut wire = rig.at("k");
    fill(&mut wire, "MSET", |n| format!("{{k}}m{n} 1"));
    fill(&mut wire, "HSET hash", |n| format!("{{k}}m{n} 1"));
    fill(&mut wire, "SADD set", |n| format!("{{k}}m{n}"));
    fill(&mut wire, "ZADD zset", |n| format!("1 {{k}}m{n}"));
    for scan in ["SCAN", "HSCAN hash", "SSCAN set", "ZSCAN zset"] {
        let (mut cursor, mut seen, mut pages) = ("0".to_owned(), HashSet::new(), 0);
        while pages == 0 || cursor != "0" {
            let page = wire.query(&format!("{scan} {cursor} COUNT 50 MATCH *m*7"));
            seen.extend(page.items[1].items.iter().map(Frame::text).filter(|item| item != "1"));
            (cursor, pages) = (page.items[0].text(), pages + 1);
        }
        assert_eq!(seen, (0..100).map(|n| format!("{{k}}m{}", n * 10 + 7)).collect(), "{scan}");
        assert!(pages >= 10, "{scan} took {pages} pages");
    }
}

#[test]
fn samples_are_distinct_unless_asked_to_repeat_and_reach_every_member() {
    let rig = Rig::new(1, 0);
    let mut wire = rig.at("k");
    wire.expect(&[("SADD k a b c d e", ":5")]);
    let mut draw = |count| wire.query(&format!("SRANDMEMBER k {count}")).items;
    let distinct = |items: &[Frame]| items.iter().map(Frame::text).collect::<HashSet<_>>().len();
    let triples: Vec<_> = (0..100).map(|_| draw(3)).collect();
    assert!(triples.iter().all(|triple| distinct(triple) == 3));
    assert_eq!((distinct(&triples.concat()), distinct(&draw(-500))), (5, 5));
    wire.expect(&[("SRANDMEMBER k -4611686018427387904", "-ERR value is out of range")]);
}

#[test]
fn restore_takes_every_real_payload_and_dump_gives_it_back() {
    let rig = Rig::new(1, 0);
    let (client, mut wire) = (rig.cluster.client(), rig.at("k"));
    for line in vectors::lines("dump.jsonl") {
        wire.run("DEL k {k}copy");
        let reply =
            wire.call(&[&b"RESTORE"[..], b"k", b"0", &vectors::bytes(&line["payload_hex"])]);
        let restored = || client.get("k").unwrap().expect("it is restored");
        let expected = vectors::value(&line).or_else(|| vectors::is_unlisted(&line).then(restored));
        assert_eq!(client.get("k").unwrap(), expected, "{}: {reply}", line["name"]);
        if expected.is_none() {
            assert!(reply.text().starts_with("ERR Bad data format: "), "{reply}");
            continue;
        }
        let payload = wire.query("DUMP k").bytes;
        wire.call(&[&b"RESTORE"[..], b"{k}copy", b"0", &payload]);
        assert_eq!(client.get("{k}copy").unwrap(), expected, "{}", line["name"]);
    }
}

#[test]
fn restore_checks_in_rediss_order() {
    let rig = Rig::new(1, 0);
    let mut wire = rig.at("k");
    wire.expect(&[
        ("SET k v", "+OK"),
        ("RESTORE k -1 junk", "-BUSYKEY Target key name already exists."),
        ("RESTORE k -1 junk REPLACE", "-ERR Invalid TTL value, must be >= 0"),
        ("RESTORE k 0 junk REPLACE", "-ERR DUMP payload version or checksum are wrong"),
        ("RESTORE k 0 junk IDLETIME 1 FREQ 1", "-ERR syntax error"),
        ("MEMORY USAGE k", ":26"),
    ]);
    let payload = wire.query("DUMP k").bytes;
    for (time, expected) in [("4102444800000", ":4102444800000"), ("1", ":-2")] {
        wire.call(&[&b"RESTORE"[..], b"k", time.as_bytes(), &payload, b"REPLACE", b"ABSTTL"]);
        wire.expect(&[("PEXPIRETIME k", expected)]);
    }
}

#[test]
fn a_write_from_rust_or_another_client_spoils_a_watch() {
    let rig = Rig::new(1, 0);
    let (mut watcher, mut other) = (rig.at("k"), rig.at("k"));
    let mut commits_after = |change: &mut dyn FnMut()| {
        watcher.expect(&[("WATCH k", "+OK"), ("MULTI", "+OK"), ("INCR elsewhere", "+QUEUED")]);
        change();
        watcher.run("EXEC") != "nil-array"
    };
    assert!(!commits_after(&mut || rig.cluster.client().insert("k", "v".into()).unwrap()));
    assert!(commits_after(&mut || other.expect(&[("SETNX k w", ":0")])));
    assert!(!commits_after(&mut || other.expect(&[("APPEND k w", ":2")])));
    assert!(!commits_after(&mut || other.expect(&[("FLUSHALL", "+OK")])));
}

#[test]
fn rust_never_sees_half_of_a_transaction() {
    let rig = Rig::new(1, 0);
    let (client, mut wire) = (rig.cluster.client(), rig.at("k"));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for _ in 0..300 {
                wire.write(b"MULTI\nINCR {k}a\nPING\nINCR {k}b\nEXEC\n");
                (0..5).for_each(|_| assert!(!wire.receive().is_error()));
            }
        });
        while !writer.is_finished() {
            let equal = client.transaction(&["{k}a", "{k}b"], |tx| {
                Ok::<_, slotwise_core::Error>(tx.get("{k}a")?.cloned() == tx.get("{k}b")?.cloned())
            });
            assert!(equal.unwrap());
        }
    });
    wire.expect(&[("GET {k}b", "$300")]);
}

#[test]
fn editing_an_element_replicates_no_copy_of_the_value() {
    struct NoCopies;
    impl Journal<Value> for NoCopies {
        fn copy(&self, value: &Value) -> Value {
            panic!("a whole {} was copied", value.type_name())
        }
        fn append(&self, _: Slot, _: &mut Effects<Value>) {}
    }
    let rig = Rig::new(1, 0);
    let mut wire = rig.at("k");
    let mut run = |commands: &str| {
        commands
            .split(", ")
            .for_each(|command| assert!(!wire.query(command).is_error(), "{command}"));
    };
    run("SET t a, HSET h a 1 b 2, RPUSH l a b c, SADD s a b c, ZADD z 1 a 2 b 3 c");
    slotwise_router::raw::store(&rig.cluster.nodes()[0]).start_journal(|| Box::new(NoCopies));
    run("APPEND t b, SETRANGE t 0 c, HSET h c 3, HINCRBY h a 1, HDEL h b, EXPIRE h 100");
    run("LPUSH l d, LSET l 0 e, LINSERT l AFTER e f, LREM l 1 a, RPOP l, RPOPLPUSH l l");
    run("LTRIM l 0 1, SADD s d, SREM s a, SPOP s, ZADD z 4 d, ZINCRBY z 1 a, ZREM z b, ZPOPMIN z");
    // The journal is in place: writing a whole value does reach it.
    wire.send(&["SET", "t", "new"]);
    assert_eq!(wire.rest(), "");
}
