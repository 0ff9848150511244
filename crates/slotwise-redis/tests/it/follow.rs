//! Following real servers, and replaying their append-only files, under random commands.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use slotwise_core::raw::payload;
use slotwise_core::{ErrorKind, Slot};
use slotwise_redis::raw::{Plan, Replay, read_append_only};
use slotwise_redis::rdb::Skip;
use slotwise_redis::remote::Options;
use slotwise_redis::remote::raw::{Selection, Servers};
use slotwise_redis::{Follower, Rdb, Value};
use test_servers::{NEWEST, Relay, Server, Setup, wait_until};

use crate::differential::grammar;
use crate::rig::Rig;
use crate::wire::Wire;

const PATIENCE: Duration = Duration::from_secs(30);

type Contents = BTreeMap<String, (Value, String)>;

fn wire(server: &Server) -> Wire {
    Wire::to(server.address().parse().unwrap())
}

/// Each key of these masters, with its value and its deadline.
fn contents(masters: impl IntoIterator<Item = Wire>) -> Contents {
    let mut all = Contents::new();
    for mut wire in masters {
        for key in wire.query("KEYS *").items.iter().map(|it| it.text()) {
            let value = payload::read(&Rdb, &wire.call(&["DUMP", &key]).bytes).unwrap();
            all.insert(key.clone(), (value, wire.call(&["PEXPIRETIME", &key]).text()));
        }
    }
    all
}

#[track_caller]
fn assert_same(ours: &Contents, theirs: &Contents) {
    for key in ours.keys().chain(theirs.keys()) {
        match (ours.get(key), theirs.get(key)) {
            (Some((Value::Stream(ours), one)), Some((Value::Stream(theirs), other))) => {
                assert!(ours.agrees_with(theirs) && one == other, "{key}")
            }
            (ours, theirs) => assert_eq!(ours, theirs, "{key}"),
        }
    }
    assert!(ours.len() > 5);
}

/// With no hash tags, so that the commands cross slots.
fn churn(server: &Server, rng: &mut Rng) {
    let mut wire = wire(server);
    for _ in 0..1500 {
        wire.call(&Vec::from_iter(
            grammar::command(rng).iter().map(|word| word.replace("{t}", "")),
        ));
    }
    wire.run("DISCARD");
    for command in [
        "INCR count",
        "RPUSH tied c b a",
        "SORT tied BY none_* DESC ALPHA STORE get ALPHA",
        "SET count 7 IFNE x",
        "XADD events IDMPAUTO me * f v",
        "XDELEX events IDS 1 1-1",
        "LPUSH log x",
        "SET away 1",
        "MOVE away 1",
        "SWAPDB 0 1",
        "INCR count",
        "SWAPDB 1 0",
        "COPY log {t}log REPLACE",
    ] {
        wire.run(command);
    }
    wire.call(&["EVAL", "redis.call('incr', '{t}a') redis.call('incr', '{t}b')", "0"]);
}

fn follow(from: &str, to: &str) -> Follower {
    let connect =
        |url: &str| Servers::connect(Options::new(url).retry_for(Duration::from_secs(1))).unwrap();
    let (selection, note) =
        (Selection::new(b"", b"", b"*").unwrap(), Box::new(|news: &str| println!("{news}")));
    let plan = Plan {
        selection,
        skip: Skip::default(),
        overwrites: false,
        prunes: false,
        patience: PATIENCE,
        note,
    };
    Follower::between(connect(from), Arc::new(connect(to)), plan).unwrap()
}

#[test]
#[ignore = "needs redis-server, valkey-server and redis8-server"]
fn a_cluster_converges_on_a_standalone_source_through_cuts_restarts_and_a_reshard() {
    for (seed, program) in (1..).zip(["redis-server", NEWEST[0], NEWEST[1]]) {
        let (mut source, rig, rng) =
            (Setup::new().program(program).server(), Rig::new(3, 1), &mut Rng::with_seed(seed));
        let relay = Relay::to(&source);
        churn(&source, rng);
        let follower = follow(&relay.url(), &format!("redis://{}", rig.endpoint.addresses()[0]));
        let check = |source: &Server, full_syncs: Option<u64>| {
            follower.catch_up(PATIENCE).unwrap();
            assert_same(
                &contents(["foo", "bar", "c"].map(|key| rig.at(key))),
                &contents([wire(source)]),
            );
            assert!(
                full_syncs.is_none_or(|it| it == follower.status().unwrap().full_syncs),
                "{program}"
            );
        };
        check(&source, Some(1));
        for _ in 0..3 {
            relay.cut();
            churn(&source, rng);
            check(&source, Some(1));
        }
        source.save();
        churn(&source, rng);
        source.restart();
        churn(&source, rng);
        check(&source, Some(2));

        rig.cluster
            .move_slots(Slot::of("t"), rig.cluster.owner_of(Slot::of("bar")).unwrap())
            .unwrap();
        let master = rig.master_of("bar");
        rig.cluster.kill(master).unwrap();
        churn(&source, rng);
        wait_until("it has failed over", || rig.master_of("bar") != master);
        check(&source, None);
        assert!(follower.finish(|| Ok(vec![])).unwrap().0.missing.is_empty());
    }
}

#[test]
#[ignore = "needs redis-server and redis-cli"]
fn a_server_that_restarts_converges_on_a_cluster_that_reshards_and_fails_over() {
    let (mut source, mut target) = (Setup::new().cluster(2, 1), Server::start());
    target.run(("SET", "ours", "kept"));
    let follower = follow(&source.nodes[0].url(), &target.url());
    let count = |source: &test_servers::Cluster| {
        (0..50).for_each(|key| _ = source.query::<u64>(("INCR", key)))
    };
    count(&source);
    follower.catch_up(PATIENCE).unwrap();
    target.save();
    let reshard = format!(
        "--cluster reshard {} --cluster-from {} --cluster-to {} --cluster-slots 900 --cluster-yes",
        source.nodes[0].address(),
        source.id(0),
        source.id(1)
    );
    assert!(
        std::process::Command::new("redis-cli")
            .args(reshard.split(' '))
            .output()
            .unwrap()
            .status
            .success()
    );
    count(&source);
    source.query::<()>(("DEL", 7));
    source.query::<()>(("SET", "{ours}x", 1));
    source.query::<()>(("DEL", "{ours}x", "ours"));
    follower.catch_up(PATIENCE).unwrap();
    target.restart();
    source.nodes[3].run(("CLUSTER", "FAILOVER"));
    wait_until("it has failed over", || {
        source.nodes[1].query::<String>("INFO").contains("role:slave")
    });
    source.nodes[1].kill();
    source.nodes[3].run(("INCR", "foo"));
    assert_eq!(follower.finish(|| Ok(vec![])).unwrap().0.foreign, 1);
    let mut copy = contents([wire(&target)]);
    assert!(copy.remove("ours").is_some());
    assert_same(&copy, &contents([wire(&source.nodes[0]), wire(&source.nodes[3])]));
}

#[test]
#[ignore = "needs redis8-server"]
fn a_cache_follows_until_a_command_cannot_be_replayed() {
    let (source, rig) = (Setup::new().program(NEWEST[1]).server(), Rig::new(1, 0));
    let client = rig.cluster.client();
    client.insert("stale", "x".into()).unwrap();
    source.run(("SET", "app:k", "v", "EX", 100));
    let follower =
        Follower::start(Options::new(source.url()).namespace("app:"), &rig.cluster).unwrap();
    follower.catch_up(PATIENCE).unwrap();
    assert_eq!((client.get("k").unwrap(), client.get("stale").unwrap()), (Some("v".into()), None));
    source.run(("BITOP", "ONE", "to", "app:k", "app:k"));
    assert!(
        follower
            .catch_up(PATIENCE)
            .unwrap_err()
            .to_string()
            .contains(r#"cannot replay the command "BITOP""#)
    );

    source.run(("ACL", "SETUSER", "default", "-psync"));
    let error = Follower::start(Options::new(source.url()), &rig.cluster)
        .unwrap()
        .catch_up(PATIENCE)
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Denied && error.to_string().contains("refuses PSYNC"),
        "{error}"
    );
}

#[test]
#[ignore = "needs redis-server, valkey-server and redis8-server"]
fn an_append_only_folder_replays_to_what_its_server_holds() {
    for (program, preamble) in
        [("redis-server", "no"), (NEWEST[0], "yes"), (NEWEST[0], "no"), (NEWEST[1], "yes")]
    {
        let setup = Setup::new()
            .program(program)
            .set("appendonly", "yes")
            // While a flush runs, a server answers before it has written its file.
            .set("appendfsync", "no")
            .set("aof-use-rdb-preamble", preamble);
        let (server, rng) =
            (setup.set("aof-timestamp-enabled", "yes").server(), &mut Rng::with_seed(7));
        churn(&server, rng);
        server.run("BGREWRITEAOF");
        wait_until("it has rewritten", || {
            server.query::<String>("INFO").contains("aof_rewrite_in_progress:0")
        });
        churn(&server, rng);
        let ((replay, _, torn_bytes), mut ours) = (
            read_append_only(&server.dir().join("appendonlydir"), Skip::default()).unwrap(),
            Contents::new(),
        );
        let add = |key: &[u8], value: &Value, deadline: Option<u64>| {
            ours.insert(
                String::from_utf8(key.into())?,
                (value.clone(), deadline.map_or("-1".into(), |it| it.to_string())),
            );
            Ok::<_, std::string::FromUtf8Error>(())
        };
        replay.databases[&0].try_for_each(add).unwrap();
        assert_same(&ours, &contents([wire(&server)]));
        let mut other = wire(&server);
        other.run("SELECT 1");
        assert_eq!((torn_bytes, replay.databases[&1].key_count()), (0, contents([other]).len()));
    }
}

#[test]
fn a_replay_expires_nothing_and_applies_no_half_transaction_wherever_it_is_cut() {
    let commands = [
        "SET k 1 PXAT 5000",
        "INCR k",
        "PERSIST k",
        "SETEX old 100 v",
        "MULTI",
        "INCR k",
        "INCR j",
        "EXEC",
        "MULTI",
        "DEL k",
    ];
    let bytes = commands
        .map(|it| redis::Cmd::new().arg(Vec::from_iter(it.split(' '))).get_packed_command())
        .concat();
    for size in 1..40 {
        let (mut replay, mut most_keys) = (Replay::default(), 0);
        replay.watched = Some(0);
        bytes.chunks(size).for_each(|chunk| {
            replay.feed(chunk, |effect| most_keys = most_keys.max(effect.keys.len())).unwrap()
        });
        let held = |key: &[u8]| {
            replay.databases[&0].read(key, |value, deadline| (value.clone(), deadline)).unwrap()
        };
        assert_eq!((held(b"k"), most_keys), (("3".into(), None), 2));
        assert!(held(b"old").1 > Some(1_700_000_000_000));
        assert_eq!(replay.end_file(), 35);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn finishing_names_what_the_target_has_lost_and_excuses_what_the_source_has_changed() {
    let (source, target) = (Server::start(), Server::start());
    source.run(&["MSET", "lost", "1", "busy", "1", "wrong", "1"]);
    let follower = follow(&source.url(), &target.url());
    follower.catch_up(PATIENCE).unwrap();
    target.run(("DEL", "lost"));
    let check = || {
        source.run(("INCR", "busy"));
        Ok(vec!["busy".into(), "wrong".into()])
    };
    let (stock, different) = follower.finish(check).unwrap();
    assert_eq!(
        (stock.copied, stock.missing, different),
        (2, vec!["lost".into()], vec!["wrong".into()])
    );
}
