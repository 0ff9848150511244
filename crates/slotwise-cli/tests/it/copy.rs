//! `slotwise copy`.

use std::{collections::BTreeMap, fs, path::Path};

use slotwise_redis::{Value, rdb::Reader};
use tempfile::TempDir;
use test_servers::{Certificates, Cluster, Server, Setup};

use crate::program::{self, fixture, run, text};

fn keys_of(file: impl AsRef<Path>) -> BTreeMap<Vec<u8>, (Value, Option<u64>)> {
    let entries = Reader::open(file).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.key, (entry.value, entry.deadline_unix_ms))).collect()
}

#[test]
fn an_rdb_file_goes_through_a_snapshot_whole() {
    for server in ["redis-7.0.15", "redis-8.8.0", "valkey-9.1.0"] {
        let folder = TempDir::new().unwrap();
        let [snapshot, rdb] = ["a.snapshot", "b.rdb"].map(|name| text(folder.path().join(name)));
        run(["copy", &fixture(server), &snapshot, "--verify"]).ends(0, "22 copied, 22 verified");
        run(["inspect", &snapshot]).ends(0, "snapshot: 22 keys");
        run(["copy", &snapshot, &rdb, "--verify"]).ends(0, "22 copied, 22 verified");
        assert_eq!(keys_of(rdb), keys_of(fixture(server)));
    }
}

#[test]
fn a_file_is_replaced_only_when_told_and_only_by_a_whole_one() {
    let (folder, source) = (TempDir::new().unwrap(), fixture("valkey-9.1.0"));
    let [target, damaged] = ["out.rdb", "damaged"].map(|name| text(folder.path().join(name)));
    fs::write(&damaged, &fs::read(&source).unwrap()[..3000]).unwrap();
    fs::write(&target, "mine").unwrap();

    run(["copy", &source, &target]).ends(2, "--overwrite");
    run(["copy", &damaged, &target, "--overwrite"]).ends(2, "damaged data at byte");
    run(["copy", &source, &target, "--overwrite", "--dry-run"]).ends(0, "22 would be copied");
    assert_eq!(fs::read(&target).unwrap(), b"mine");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    run(["copy", &source, &target, "--overwrite", "--match", "{acct:[01]}*"]).ends(0, "4 copied");
    assert_eq!(keys_of(&target).len(), 4);
    let skipping = ["--overwrite", "--skip-streams", "--skip-other-databases"];
    run(["copy", &fixture("streams-valkey-9.1.0"), &target].iter().chain(&skipping))
        .ends(1, "4 copied, 4 left behind");
}

#[test]
fn no_mistake_on_the_command_line_shows_a_password() {
    for url in ["redis://app:hunter2@127.0.0.1:port", ":hunter2@localhost", "app:hunter2/@[::1]:1"]
    {
        let mistakes = [
            &["copy", "a", "b", url][..],
            &["copy", url, "b"],
            &["copy", "a", "b", "--timeout", url],
            &["inspect", url],
            &["serve", "--load", url],
            &[url],
        ];
        for printed in mistakes.map(run) {
            assert!(printed.code == 2 && !printed.err.contains("hunter2"), "{printed:?}");
        }
    }
}

#[test]
fn an_address_without_a_scheme_is_not_taken_for_a_file() {
    let (folder, source) = (TempDir::new().unwrap(), fixture("redis-7.0.15"));
    let copy = |to: &[&str]| {
        program::finish(program::command().current_dir(&folder).args(["copy", &source]).args(to))
    };
    for address in ["localhost:6379", "localhost", "127.0.0.1", "[::1]:6379/2", "redis:/localhost"]
    {
        copy(&[address]).ends(2, "redis://");
    }
    copy(&["out.rdb", "--to-seed", "redis://127.0.0.1:1"]).ends(2, "seed");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    for file in ["./localhost:6379", "backup@noon.rdb", "2026-01-01T12:30:00.rdb"] {
        copy(&[file]).ends(0, "22 copied");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_is_asked_for_few_big_values_at_a_time() {
    let setup = Setup::new().set("client-output-buffer-limit", "normal 4mb 0 0");
    let [from, to] = [(); 2].map(|()| setup.clone().set("rdbcompression", "no").server());
    from.run(("DEBUG", "POPULATE", 2000, "small"));
    from.run(("DEBUG", "POPULATE", 60, "big", 400_000));
    let copy = || run(["copy", &from.url(), &to.url(), "--timeout", "3"]);
    copy().ends(0, "2,060 copied");
    from.run(&["ACL", "SETUSER", "default", "-memory"]);
    copy().ends(0, "2,060 already there");
    assert!(!from.log().contains("output buffer limits"));
}

#[test]
#[ignore = "needs redis-server"]
fn data_goes_from_a_server_to_a_cluster_and_into_a_backup_even_while_a_slot_moves() {
    let (server, cluster, folder) = (Server::start(), Cluster::start(3), TempDir::new().unwrap());
    let (url, backup) = (cluster.nodes[1].url(), text(folder.path().join("backup.rdb")));
    for name in ["redis-7.0.15", "redis-8.8.0", "valkey-9.1.0"] {
        run(["copy", &fixture(name), &server.url(), "--overwrite", "--verify"])
            .ends(0, "22 verified");
    }
    server.run(("DEBUG", "POPULATE", 10_000));
    server.run(&["MSET", "{bar}1", "stays", "{bar}2", "moves"]);
    run(["copy", &server.url(), &url, "--verify"]).ends(0, "verified");

    // Slot 5061 is left half way from the first node to the third.
    let (source, target) = (&cluster.nodes[0], &cluster.nodes[2]);
    target.run(("CLUSTER", "SETSLOT", 5061, "IMPORTING", cluster.id(0)));
    source.run(("CLUSTER", "SETSLOT", 5061, "MIGRATING", cluster.id(2)));
    source.run(("MIGRATE", "127.0.0.1", target.port(), "{bar}2", 0, 5000));
    server.run(("SET", "{bar}3", "new"));
    run(["copy", &server.url(), &url, "--match", "{bar}*"]).ends(0, "1 copied, 2 already there");

    run(["copy", &url, &backup, "--verify"]).ends(0, "verified");
    assert_eq!(keys_of(&backup), keys_of(server.save()));
    assert_eq!(Setup::new().rdb(&backup).server().query::<usize>("DBSIZE"), cluster.key_count());
}

#[test]
#[ignore = "needs redis-server"]
fn what_is_left_behind_is_named_and_fails_the_command() {
    let (from, to, folder) = (Server::start(), Server::start(), TempDir::new().unwrap());
    let copy = |flags: &[&str]| run(["copy", &from.url(), &to.url()].iter().chain(flags));
    from.run(&["MSET", "a", "1", "b\n", "2"]);
    from.run(("XADD", "events", "1-1", "f", "v"));
    to.run(("SET", "b\n", "theirs"));

    copy(&["--dry-run"]).ends(1, "2 would be copied, 1 left behind");
    assert_eq!(to.query::<u64>("DBSIZE"), 1);
    copy(&["--verify"]).ends(1, r#"left behind: "b\n""#).ends(1, "2 verified, 1 differ");
    assert_eq!(to.query::<String>(("GET", "b\n")), "theirs");
    copy(&["--overwrite", "--verify"]).ends(0, "3 copied, 3 verified");
    assert_eq!(to.query::<(u64, u64)>(("MGET", "a", "b\n")), (1, 2));

    run(["copy", &from.url(), &text(folder.path().join("a.rdb")), "--verify"])
        .ends(0, "3 copied, 3 verified");

    let damaged = folder.path().join("damaged.rdb");
    let mut bytes = fs::read(fixture("redis-7.0.15")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&damaged, bytes).unwrap();
    run(["copy", &text(damaged), &to.url()]).ends(2, "checksum");
    assert_eq!(to.query::<u64>("DBSIZE"), 3);

    to.run(("CONFIG", "SET", "maxmemory", 1));
    copy(&["--overwrite"]).ends(2, "is full");
}

#[test]
#[ignore = "needs redis-server"]
fn a_secured_server_takes_the_right_login_and_certificates() {
    let (files, source) = (Certificates::generate(), fixture("redis-8.8.0"));
    let server =
        Setup::new().password("hunter2").tls(&files).set("tls-auth-clients", "yes").server();
    server.run(&["ACL", "SETUSER", "app", "on", ">p@ss/word", "~*", "+restore", "+set"]);
    let copy = |login: &str, password: &str, trusting: bool| {
        let mut command = program::command();
        command.args(["copy", &source, &format!("rediss://{login}{}", server.address())]);
        command.args([
            "--overwrite",
            "--cert",
            &text(files.certificate()),
            "--key",
            &text(files.key()),
        ]);
        command.args(trusting.then(|| format!("--cacert={}", text(files.authority()))));
        let printed = program::finish(command.env("SLOTWISE_TO_PASSWORD", password));
        assert!(!printed.err.contains("hunter"), "{printed:?}");
        printed
    };
    copy(":hunter2@", "", true).ends(0, "22 copied");
    copy("app@", "p@ss/word", true).ends(0, "22 copied");
    copy(":hunter3@", "", true).ends(2, "refused the user name or password");
    copy("", "", true).ends(2, "needs a password");
    copy(":hunter2@", "", false).ends(2, "certificate");
}

#[test]
#[ignore = "needs redis-server"]
fn a_namespace_is_copied_with_its_side_keys_and_without_its_leases() {
    let ([from, to], folder) = ([(); 2].map(|()| Server::start()), TempDir::new().unwrap());
    let sides = ["__slotwise:idle:{t}a*:{t}k", "__slotwise:lease:{t}a*:{t}new"];
    ["a*:{t}k", "a*:other", "ab:{t}k"]
        .iter()
        .chain(&sides)
        .for_each(|key| from.run(("SET", key, 1)));
    let copy = |to: &str, flags: &[&str]| {
        run(["copy", &from.url(), to, "--from-namespace", "a*:"].iter().chain(flags))
    };

    copy(&to.url(), &["--to-namespace", "b:", "--match", "{t}*", "--verify"])
        .ends(0, "2 copied, 2 verified");
    assert_eq!(to.query::<usize>(("EXISTS", "b:{t}k", "__slotwise:idle:{t}b:{t}k")), 2);
    let snapshot = text(folder.path().join("app.snapshot"));
    copy(&snapshot, &[]).ends(0, "2 copied");
    run(["copy", &snapshot, &to.url(), "--to-namespace", "c:"]).ends(0, "2 copied");
    assert_eq!(to.query::<usize>(("EXISTS", "c:{t}k", "c:other")), 2);
    copy(&to.url(), &["--to-namespace", "{b}"]).ends(2, "brace");
}
