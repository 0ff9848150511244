//! Programs that we did not write drive the cluster.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use redis::Commands;
use redis::cluster::ClusterClient;
use slotwise_core::Slot;
use slotwise_router::Life;
use test_servers::wait_until;

use crate::rig::Rig;
use crate::wire::{Frame, Wire};

/// How many slots a reshard moves. redis-cli takes the lowest.
const MOVED: usize = 200;

/// Runs `redis-cli --cluster VERB seed ARGUMENTS`, and gives its output or its failure's.
fn cli(rig: &Rig, command: &str) -> Result<String, String> {
    let mut words = command.split(' ');
    let output = Command::new("redis-cli")
        .args(["--cluster", words.next().unwrap(), &rig.endpoint.addresses()[0].to_string()])
        .args(words)
        .arg("--cluster-yes")
        .stdin(Stdio::null())
        .output()
        .expect("redis-cli should be on PATH");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(text) } else { Err(text) }
}

fn reshard(rig: &Rig) {
    let (from, to) = (rig.master_of("bar"), rig.master_of("foo"));
    let command =
        format!("reshard --cluster-from {from} --cluster-to {to} --cluster-slots {MOVED}");
    cli(rig, &command).unwrap();
}

/// Calls `round` over and over while `work` runs, and once more after it.
fn during(round: &mut impl FnMut(), work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            round();
        }
    });
    round();
}

/// Has a client count through a reshard, a manual failover and the death of a master.
fn count_through_changes(rig: &Rig, mut round: impl FnMut()) {
    round();
    during(&mut round, || reshard(rig));
    let heir = rig.replica_of("foo");
    during(&mut round, || {
        rig.connect(heir).expect(&[("CLUSTER FAILOVER", "+OK")]);
        wait_until("the replica is master", || rig.master_of("foo") == heir);
    });
    let mut master = rig.connect(heir);
    master.write(b"WAIT 1 0\nSHUTDOWN\n");
    assert_eq!(master.rest(), ":1\r\n");
    round();
    assert_ne!(rig.master_of("foo"), heir);
}

/// Keys to count in: half of them in the slots that a reshard moves, and half anywhere.
fn counters() -> Vec<String> {
    let keys = (0..).map(|number| format!("counter:{number}"));
    let moving = keys.clone().skip(20).filter(|key| usize::from(Slot::of(key).index()) < MOVED);
    keys.take(20).chain(moving.take(20)).collect()
}

/// A round of the `redis` crate's cluster client, in which each counter goes up by exactly one.
fn rust_counter(rig: &Rig, protocol: u8) -> impl FnMut() {
    let url = format!("redis://{}/?protocol=resp{protocol}", rig.endpoint.addresses()[0]);
    let builder = ClusterClient::builder([url]).connection_timeout(Duration::from_secs(30));
    let client = builder.min_retry_wait(10).max_retry_wait(200).build().unwrap();
    let (mut connection, mut rounds, counters) = (client.get_connection().unwrap(), 0, counters());
    move || {
        rounds += 1;
        for counter in &counters {
            wait_until("a counter is served", || match connection.incr::<_, _, u64>(counter, 1) {
                Ok(count) => {
                    assert_eq!(count, rounds, "{counter}");
                    true
                }
                // This client reads the slots again only after a redirect, which a dead master never
                // sends. So its users connect anew.
                Err(error) => {
                    let mut nodes = rig.cluster.nodes().into_iter();
                    assert!(nodes.any(|node| node.life() == Life::Killed), "{error}");
                    client.get_connection().map(|new| connection = new).unwrap_or_default();
                    false
                }
            });
        }
    }
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli_checks_reshards_rebalances_and_fixes_while_a_client_counts() {
    let rig = Rig::new(3, 1);
    let client = rig.cluster.client();
    (0..5000).for_each(|key| client.insert(key, "filler".into()).unwrap());
    let spread = || rig.cluster.topology().shards.iter().map(|it| it.slots.len()).max().unwrap();
    let mut round = rust_counter(&rig, 2);
    round();
    during(&mut round, || {
        assert!(cli(&rig, "check").unwrap().contains("5040 keys in 3 "));
        reshard(&rig);
        assert!(spread() > 5600);
        cli(&rig, "rebalance").unwrap();
        assert!(spread() < 5470);

        // Leave one slot half moved, and another only claimed.
        let (slot, from, to) =
            (Slot::of("counter:0"), rig.master_of("counter:0"), rig.master_of("counter:1"));
        rig.connect(to).expect(&[(&format!("CLUSTER SETSLOT {slot} IMPORTING {from}"), "+OK")]);
        rig.connect(from).expect(&[
            ("SET {counter:0}a 1", "+OK"),
            (&format!("CLUSTER SETSLOT {slot} MIGRATING {to}"), "+OK"),
            (&format!("MIGRATE 127.0.0.1 {} {{counter:0}}a 0 1000", rig.address(to).port()), "+OK"),
            (&format!("CLUSTER SETSLOT {} IMPORTING {to}", Slot::of("counter:1")), "+OK"),
        ]);
        assert!(cli(&rig, "check").unwrap_err().contains("The following slots are open"));
        cli(&rig, "fix").unwrap();
        assert!(cli(&rig, "check").unwrap().contains("5041 keys in 3 "));
    });
    assert!(rig.cluster.check().is_healthy());
    assert!((0..5000).all(|key| client.contains_key(key).unwrap()));
}

#[test]
#[ignore = "needs redis-cli"]
fn the_redis_crate_counts_through_a_reshard_and_failovers() {
    for protocol in [2, 3] {
        let rig = Rig::new(3, 1);
        count_through_changes(&rig, rust_counter(&rig, protocol));
    }
}

#[test]
#[ignore = "needs redis-cli, and python3 with tests/python/requirements.txt"]
fn redis_py_counts_through_a_reshard_and_failovers() {
    for protocol in [2, 3] {
        let rig = Rig::new(3, 1);
        let mut python = Command::new("python3")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/counter.py"))
            .args([rig.endpoint.addresses()[0].port(), protocol].map(|number| number.to_string()))
            .args(counters())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("python3 should be on PATH");
        let mut input = python.stdin.take().unwrap();
        let mut output = BufReader::new(python.stdout.take().unwrap()).lines();
        let mut await_round = move || output.next().expect("the script has failed").unwrap();
        await_round();
        count_through_changes(&rig, move || {
            writeln!(input).unwrap();
            await_round();
        });
        assert!(python.wait().unwrap().success());
    }
}

#[test]
#[cfg(feature = "lua")]
#[ignore = "needs valkey-server"]
fn the_table_is_valkeys_but_for_what_the_docs_leave_out() {
    let (rig, server) =
        (Rig::new(1, 0), test_servers::Setup::new().program(test_servers::NEWEST[0]).server());
    let (mut ours, mut real) = (rig.at("k"), Wire::to(server.address().parse().unwrap()));
    let sorted =
        |list: &Frame| std::collections::BTreeSet::from_iter(list.items.iter().map(Frame::text));
    let summary = |entry: &Frame| {
        let known = "write readonly denyoom admin pubsub noscript blocking asking fast no_auth no_multi movablekeys";
        let flags = Vec::from_iter(
            sorted(&entry.items[2])
                .into_iter()
                .filter(|flag| known.split(' ').any(|it| it == flag)),
        );
        format!(
            "{:?} {flags:?} {:?}",
            [1, 3, 4, 5].map(|at| entry.items[at].text()),
            sorted(&entry.items[6])
        )
    };
    let docs = include_str!("../../../../docs/redis-commands.md").to_lowercase();
    let left_out = docs.lines().find(|line| line.contains("**left out**")).unwrap();
    let mut differences = Vec::new();
    for name in sorted(&real.query("COMMAND LIST")) {
        let [ours, real] = [&mut ours, &mut real]
            .map(|wire| wire.query(&format!("COMMAND INFO {name}")).items.remove(0));
        let is_listed = [&name.replace('|', " "), name.split('|').next().unwrap()]
            .iter()
            .any(|it| left_out.contains(&format!("`{it}`")));
        match ours.kind {
            '_' if is_listed => {}
            '_' => differences.push(format!("{name} is missing")),
            _ if summary(&ours) == summary(&real) => {}
            _ => differences.push(format!("{name}: {} is not {}", summary(&ours), summary(&real))),
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs redis-cli"]
fn redis_cli_downloads_an_rdb_file_of_each_master() {
    let (rig, folder) = (Rig::new(2, 0), tempfile::tempdir().unwrap());
    rig.at("foo").expect(&[("XADD foo 1-1 a b", "$1-1")]);
    rig.at("bar").expect(&[("SET bar 1", "+OK")]);
    cli(&rig, &format!("backup {}", folder.path().display())).unwrap();
    let files = std::fs::read_dir(&folder)
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| it.extension().unwrap() == "rdb");
    let entries = files.flat_map(|file| slotwise_redis::rdb::Reader::open(file).unwrap());
    let keys = std::collections::BTreeSet::from_iter(entries.map(|entry| entry.unwrap().key));
    assert_eq!(Vec::from_iter(keys), [b"bar", b"foo"]);
}

/// Runs a program that does a round of work for each line that it reads, and answers with a line.
#[cfg(feature = "lua")]
fn work_through_a_reshard(interpreter: &str, script: &str) {
    let rig = Rig::new(3, 0);
    let mut child = Command::new(interpreter)
        .arg(format!("{}/tests/{script}", env!("CARGO_MANIFEST_DIR")))
        .arg(rig.endpoint.addresses()[0].port().to_string())
        .args(counters())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("the interpreter should be on PATH");
    let (mut input, mut output) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut round = move || {
        writeln!(input).unwrap();
        output.next().expect("the script has failed").unwrap();
    };
    round();
    during(&mut round, || reshard(&rig));
    drop(round);
    assert!(child.wait().unwrap().success());
}

#[test]
#[cfg(feature = "lua")]
#[ignore = "needs redis-cli, and python3 with tests/python/requirements.txt"]
fn redis_pys_lock_and_the_limits_package_work_through_a_reshard() {
    work_through_a_reshard("python3", "python/locks.py");
}

#[test]
#[cfg(feature = "lua")]
#[ignore = "needs redis-cli, and node with tests/node/package.json"]
fn bullmq_and_socket_io_work_through_a_reshard() {
    work_through_a_reshard("node", "node/queues.mjs");
}
