//! A served cluster with a folder.

use std::collections::BTreeMap;

use slotwise_redis::{Endpoint, Rdb, Value};
use slotwise_router::Cluster;
use test_disk::{Fault, TestDisk};

use crate::{differential::grammar, wire::Wire};

fn open(disk: &TestDisk) -> Cluster<Value, Rdb> {
    Cluster::builder().shards(1).codec(Rdb).open_with("folder", disk.options()).unwrap()
}

fn serve(disk: &TestDisk) -> (Wire, Endpoint, Cluster<Value, Rdb>) {
    let cluster = open(disk);
    let endpoint = Endpoint::start(&cluster).unwrap();
    (Wire::to(endpoint.addresses()[0]), endpoint, cluster)
}

fn contents(cluster: &Cluster<Value, Rdb>) -> BTreeMap<Vec<u8>, Value> {
    cluster.client().iter().map(Result::unwrap).collect()
}

#[test]
fn whatever_commands_leave_is_there_after_a_kill() {
    let disk = TestDisk::default();
    let ((mut wire, _endpoint, cluster), rng) = (serve(&disk), &mut fastrand::Rng::with_seed(1));
    for round in 0..40 {
        (0..200).for_each(|_| _ = wire.call(&grammar::command(rng)));
        assert_eq!(contents(&open(&disk.after_kill())), contents(&cluster), "round {round}");
        if round % 8 == 7 {
            cluster.compact().unwrap();
        }
    }
}

#[test]
fn an_edit_logs_only_its_element() {
    let (mut wire, _endpoint, cluster) = serve(&TestDisk::default());
    for start in ["RPUSH list", "SADD set", "HSET hash f", "ZADD zset 1", "APPEND text"] {
        wire.run(&format!("{start} {}", "x".repeat(10_000)));
        let before = cluster.folder_status().unwrap().bytes;
        wire.run(&format!("{start} y"));
        assert!((17..60).contains(&(cluster.folder_status().unwrap().bytes - before)), "{start}");
    }
}

#[test]
fn save_waits_for_the_disk_and_a_failing_disk_refuses_writes() {
    let disk = TestDisk::default();
    let (mut wire, _endpoint, cluster) = serve(&disk);
    assert_eq!([wire.run("SET k v"), wire.run("SAVE"), wire.run("CLUSTER SAVECONFIG")], ["+OK"; 3]);
    assert_eq!(contents(&open(&disk.after_power_cut(0))).len(), 1);
    let info = wire.run("INFO persistence");
    assert!(info.contains("aof_enabled:1") && info.contains("aof_last_write_status:ok"), "{info}");

    wire.run("SET k w");
    disk.fail_after(0, Fault::ForGood, &[]);
    assert!(cluster.sync().is_err());
    assert!(wire.run("SET k x").starts_with("-MISCONF") && wire.query("SAVE").is_error());
    assert_eq!(wire.query("GET k").text(), "w");
    assert!(wire.run("INFO persistence").contains("aof_last_write_status:err"));
}

#[test]
fn a_move_by_hand_leaves_the_folder_with_what_is_served() {
    let disk = TestDisk::default();
    let cluster =
        Cluster::builder().shards(2).codec(Rdb).open_with("folder", disk.options()).unwrap();
    let endpoint = Endpoint::start(&cluster).unwrap();
    let [mut target, mut source] = [0, 1].map(|at| Wire::to(endpoint.addresses()[at]));
    let [to, from] = [&mut target, &mut source].map(|it| it.query("CLUSTER MYID").text());
    let migrate =
        |rest: &str| format!("MIGRATE 127.0.0.1 {} {rest}", endpoint.addresses()[0].port());
    let stored = || Vec::from_iter(contents(&open(&disk.after_kill())).into_keys());
    let begin = |source: &mut Wire, target: &mut Wire| {
        assert_eq!(target.run(&format!("CLUSTER SETSLOT 12182 IMPORTING {from}")), "+OK");
        assert_eq!(source.run(&format!("CLUSTER SETSLOT 12182 MIGRATING {to}")), "+OK");
    };
    source.run("MSET foo 1 {foo}flushed 1 {foo}stray 1");
    begin(&mut source, &mut target);
    source.run(&migrate("{foo}flushed 0 0"));
    target.run("FLUSHALL");
    assert_eq!(stored(), [&b"foo"[..], b"{foo}stray"]);

    source.run(&migrate("{foo}stray 0 0"));
    _ = [&mut source, &mut target].map(|it| it.run("CLUSTER SETSLOT 12182 STABLE"));
    assert_eq!(source.run("DEL {foo}stray"), ":0");
    assert_eq!(stored(), [b"foo"]);
    cluster.compact().unwrap();
    assert_eq!(stored(), [b"foo"]);

    begin(&mut source, &mut target);
    target.run("FLUSHALL");
    assert_eq!([source.run(&migrate("foo 0 0 COPY")), source.run("DEL foo")], ["+OK", ":1"]);
    _ = [&mut target, &mut source].map(|it| it.run(&format!("CLUSTER SETSLOT 12182 NODE {to}")));
    assert_eq!(stored(), [b"foo"]);
}
