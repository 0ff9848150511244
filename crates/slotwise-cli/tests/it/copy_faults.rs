//! `slotwise copy` between servers that hold more, allow less, or misbehave.

use std::{
    process::{Command, Stdio},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use tempfile::TempDir;
use test_servers::{Certificates, Proxy, Server, Setup, wait_until};

use crate::program::{self, fixture, run, text};

#[test]
#[ignore = "needs redis-server"]
fn a_source_that_restarts_stops_the_copy() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    server.run(("DEBUG", "POPULATE", 5000));
    server.save();
    let (proxy, server, scans) = (Proxy::to(&server), Mutex::new(server), AtomicUsize::new(0));
    proxy.rule(move |request, forward| {
        if request.is("SCAN") && scans.fetch_add(1, SeqCst) == 1 {
            server.lock().unwrap().restart();
        }
        forward(&request)
    });
    run(["copy", &proxy.url(), &text(folder.path().join("a.rdb")), "--verify"])
        .ends(2, "restarted");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    // The rule owns the server.
    proxy.rule(|request, forward| forward(&request));
}

#[test]
#[ignore = "needs redis-server"]
fn other_databases_and_functions_are_named() {
    let (from, to) = (Server::start(), Server::start());
    from.run(("DEBUG", "POPULATE", 1000));
    from.run(("SWAPDB", 0, 1));
    from.run(("SET", "k", 1));
    from.run(("FUNCTION", "LOAD", "#!lua name=l\nredis.register_function('f', function() end)"));
    let copy = |database: &str, flags: &[&str]| {
        run(["copy", &(from.url() + database), &to.url(), "--overwrite"].iter().chain(flags))
    };
    copy("", &[]).ends(1, "1 copied, 1,000 left behind").ends(1, "database 1 skipped: 1000");
    assert_eq!(to.query::<Option<u8>>(("FCALL", "f", 0)), None);
    copy("", &["--accept-skipped"]).ends(0, "1,000 left behind");
    copy("/0", &[]).ends(0, "1 copied");
    copy("/1", &[]).ends(0, "1,000 copied");
    from.run(&["ACL", "SETUSER", "default", "-info"]);
    copy("", &[]).ends(1, "database 1 skipped: 1000");
    from.run(&["ACL", "SETUSER", "default", "-dbsize", "-function"]);
    copy("", &[]).ends(0, "other databases may hold keys").ends(0, "refuses FUNCTION DUMP");
}

#[test]
#[ignore = "needs redis-server"]
fn a_replica_that_has_lost_its_master_is_no_source() {
    let (mut master, replica, to) = (Server::start(), Server::start(), Server::start());
    master.kill();
    replica.run(("REPLICAOF", "127.0.0.1", master.port()));
    run(["copy", &replica.url(), &to.url()]).ends(2, "link to its master is down");
    run(["copy", &replica.url(), &to.url(), "--accept-skipped"]).ends(0, "0 copied");
}

#[test]
#[ignore = "needs redis-server"]
fn lifetimes_pass_between_clocks_that_disagree() {
    let (from, to) = (Server::start(), Server::start());
    let (behind, ahead) = (Proxy::to(&from), Proxy::to(&to));
    behind.shift_clock(-3_600_000);
    ahead.shift_clock(3_600_000);
    from.run(("SET", "string", 1, "EX", 600));
    from.run(("SADD", "set", 1));
    from.run(("EXPIRE", "set", 600));
    for time in ["+time", "-time"] {
        [&from, &to].iter().for_each(|server| server.run(&["ACL", "SETUSER", "default", time]));
        to.run("FLUSHALL");
        run(["copy", &behind.url(), &ahead.url(), "--verify"]).ends(0, "2 copied, 2 verified");
        for left in ["string", "set"].map(|key| to.query::<i64>(("TTL", key))) {
            assert!((570..=601).contains(&left), "{left} with {time}");
        }
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_value_that_the_target_cannot_take_is_named_and_the_rest_arrive() {
    let from = Setup::new().set("rdbcompression", "no").server();
    from.run(("DEBUG", "POPULATE", 1000));
    from.run(("DEBUG", "POPULATE", 1, "big", 3 << 20));
    for limit in ["proto-max-bulk-len", "client-query-buffer-limit"] {
        let to = Setup::new().set(limit, "1mb").server();
        run(["copy", &from.url(), &to.url()])
            .ends(1, "1,000 copied, 1 left behind")
            .ends(1, "\"big:0\"")
            .ends(1, limit);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_lasting_refusal_stops_the_copy_with_its_cause() {
    let to = Setup::new().set("min-replicas-to-write", "1").server();
    let copy = || run(["copy", &fixture("redis-7.0.15"), &to.url(), "--timeout", "3"]);
    copy().ends(2, "NOREPLICAS");
    let mut only_client = to.connect();
    test_servers::redis::cmd("CONFIG")
        .arg(("SET", "maxclients", 1))
        .exec(&mut only_client)
        .unwrap();
    copy().ends(2, "max number of clients");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs redis-server"]
fn being_stopped_and_continued_loses_no_reply() {
    let (to, pid) = (Server::start(), Arc::new(OnceLock::<String>::new()));
    let (proxy, stopped_pid) = (Proxy::to(&to), pid.clone());
    proxy.rule(move |request, forward| {
        if request.is("SET") {
            let pid = stopped_pid.wait();
            let state = || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
            for (signal, before) in [("STOP", ") S"), ("CONT", ") T")] {
                wait_until("the program waits", || state().contains(before));
                Command::new("sh").args(["-c", "kill -s $0 $1", signal, pid]).status().unwrap();
            }
        }
        forward(&request)
    });
    let mut copy = program::command();
    copy.args(["copy", &fixture("redis-7.0.15"), &proxy.url()]).stdout(Stdio::null());
    let mut copy = copy.spawn().unwrap();
    pid.set(copy.id().to_string()).unwrap();
    assert_eq!((copy.wait().unwrap().code(), to.query::<u64>("DBSIZE")), (Some(0), 22));
}

#[test]
#[ignore = "needs redis-server"]
fn a_certificate_for_a_name_is_accepted_under_that_name() {
    let files = Certificates::naming("DNS:cache.test");
    let (to, source) = (Setup::new().tls(&files).server(), fixture("redis-7.0.15"));
    let copy = ["copy", &source, &to.url(), "--cacert", &text(files.authority())];
    run(copy).ends(2, "certificate");
    run(copy.iter().chain(&["--tls-name", "cache.test"])).ends(0, "22 copied");
}
