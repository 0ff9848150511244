//! Moving slots out and back.

use std::{
    fmt,
    ops::ControlFlow,
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, SystemTime},
};

use slotwise_core::{Cursor, Error, ErrorKind, Result, Slot, Tag, Text, Ttl};
use slotwise_redis::{
    Hash, List, Rdb, Set, SortedSet, Value,
    remote::{Options, RemoteShard},
};
use slotwise_router::{Cluster, ExistingKeys, Failover, ShardId, SlotSet, raw::remote::*};
use test_servers::{Certificates, Server, Setup};

use super::{assert_filled, beside_writers, fill, joined, kind, size};

#[test]
#[ignore = "needs redis-server"]
fn slots_go_to_a_secured_cluster_and_back_beside_writers() {
    let files = Certificates::generate();
    let servers = Setup::new().password("hunter2").tls(&files).cluster(3, 0);
    for node in &servers.nodes {
        node.run(&["ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all", "-@dangerous"]);
    }
    let mut dead = Server::start();
    dead.kill();
    let options = Options::new(format!("rediss://app:secret@{}", dead.address()))
        .seed(format!("rediss://{}", servers.nodes[1].address()))
        .certificate_authority(std::fs::read(files.authority()).unwrap());
    let (cluster, remote) = joined(options);
    let client = cluster.client();
    fill(&client, 5000);
    client.insert_with_ttl("brief", 1, Duration::from_secs(500)).unwrap();

    beside_writers(&client, || {
        let half = SlotSet::range(4000..=12_000).unwrap();
        assert_eq!(cluster.move_slots(&half, remote).unwrap().slots_moved, half.len());
        assert_filled(&client, 5000);
        assert!(cluster.move_slots(SlotSet::all(), remote).unwrap().is_complete());
        assert!(servers.key_count() > 5000 && client.bytes().unwrap() == 0);
        assert!(cluster.check().is_healthy(), "{}", cluster.check());
        assert!((400..=500).contains(&servers.query::<u64>(("TTL", "brief"))));
        assert_eq!(kind(cluster.remove_shard(remote)), ErrorKind::Topology);
        cluster.drain(remote).unwrap();
    });
    assert_filled(&client, 5000);
    assert!(matches!(client.ttl("brief"), Ok(Some(Ttl::Left(left))) if left.as_secs() > 400));
    assert_eq!(servers.key_count(), 0);
    cluster.remove_shard(remote).unwrap();
    assert!(cluster.check().is_healthy(), "{}", cluster.check());
}

type Hook = Arc<Mutex<Option<Box<dyn FnOnce() + Send>>>>;

/// A server that runs a hook after the next batch that a move writes or reads.
struct Interrupted(RemoteShard, Hook);

impl Interrupted {
    /// The hook blocks on calls of its own, so it gets a thread.
    fn then<'a, R: Send + 'a>(&'a self, answer: Answer<'a, R>) -> Answer<'a, R> {
        Box::pin(async {
            let (result, hook) = (answer.await, self.1.lock().unwrap().take());
            hook.into_iter().for_each(|hook| thread::spawn(hook).join().unwrap());
            result
        })
    }
}

impl fmt::Debug for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! passed_on {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[allow(clippy::needless_lifetimes, reason = "some of them need it")]
        fn $name<'a>(&'a self, $($argument: $type),*) -> $output {
            self.0.$name($($argument),*)
        }
    )*};
}

impl Remote for Interrupted {
    fn fingerprint(&self) -> u64 {
        0
    }

    fn read<'a>(&'a self, keys: &'a [Vec<u8>], detail: Detail) -> Answer<'a, Vec<Result<Found>>> {
        self.then(self.0.read(keys, detail))
    }

    fn write_durably(&self, changes: Vec<KeyChange>) -> Answer<'_, Vec<Result<Written>>> {
        self.then(self.0.write_durably(changes))
    }

    passed_on! {
        features() -> Features;
        executor() -> &'static dyn Executor;
        read_together(keys: &'a [Vec<u8>]) -> Answer<'a, Result<Vec<Option<Stored>>>>;
        write(changes: Vec<KeyChange>) -> Answer<'a, Vec<Result<bool>>>;
        watch(keys: &'a [Vec<u8>], is_atomic: bool) -> Answer<'a, Result<Watching>>;
        increment(key: &'a [u8], by: i64, millis: Option<u64>) -> Answer<'a, Result<i64>>;
        list(wanted: Wanted<'a>, cursor: ListCursor) -> Answer<'a, Result<Page>>;
        count_all(slots: &'a SlotSet) -> Answer<'a, Option<usize>>;
        listen(listener: Weak<dyn Listener>) -> ();
        announce(subscriber: Box<dyn Subscriber>) -> Box<dyn Announcements>;
        stats() -> ServerStats;
        value_hash(payload: &[u8]) -> u64;
    }
}

/// One local shard, and a remote one whose next batch runs the hook.
fn interrupted(server: &Server) -> (Cluster<u64>, ShardId, Hook) {
    let (cluster, hook) = (Cluster::builder().shards(1).build().unwrap(), Hook::default());
    let shard = Interrupted(RemoteShard::connect(server.url()).unwrap(), hook.clone());
    let remote = cluster.add_remote(shard).unwrap();
    (cluster, remote, hook)
}

#[test]
#[ignore = "needs redis-server"]
fn what_changes_after_it_was_copied_is_copied_again() {
    let (server, hook) = (Server::start(), Hook::default());
    let cluster: Cluster<u64> = Cluster::builder().replicas(1).build().unwrap();
    let interrupted = Interrupted(RemoteShard::connect(server.url()).unwrap(), hook.clone());
    let (remote, client) = (cluster.add_remote(interrupted).unwrap(), cluster.client());
    let (key, local) = (|name: &str| Tag("t").key(name), cluster.shards()[0]);

    for (to, whole_slot) in [(remote, false), (local, false), (remote, true), (local, true)] {
        client.clear().unwrap();
        client.insert_many(["changed", "removed", "timed"].map(|name| (key(name), 1))).unwrap();
        let writer = client.clone();
        *hook.lock().unwrap() = Some(Box::new(move || {
            if whole_slot {
                assert_eq!(writer.invalidate_tag("t").unwrap(), 3);
                writer.insert(key("timed"), 1).unwrap();
            } else {
                writer.remove(key("removed")).unwrap();
            }
            writer.insert_many([(key("changed"), 2), (key("new"), 3)]).unwrap();
            writer.expire(key("timed"), Duration::from_secs(500)).unwrap();
        }));
        assert_eq!(cluster.move_slots(Slot::of("t"), to).unwrap().keys_moved, 3);
        if to == local {
            // The replica must have them too.
            let replica = cluster.replicas_of(local).unwrap()[0].id();
            cluster.failover(replica, slotwise_router::Failover::Takeover).unwrap();
        }
        let values = client.get_many(&["changed", "removed", "timed", "new"].map(key)).unwrap();
        assert_eq!(values, [Some(2), None, Some(1), Some(3)]);
        assert_ne!(client.ttl(key("timed")).unwrap(), Some(Ttl::Forever));
        assert_eq!(size(&server), if to == remote { 3 } else { 0 });
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_key_that_the_server_has_is_overwritten_only_by_choice() {
    let server = Server::start();
    for (choice, expected) in [(ExistingKeys::Keep, "theirs"), (ExistingKeys::Overwrite, "ours")] {
        server.run("FLUSHALL");
        server.run(&["MSET", "foo", "theirs", "extra", "theirs"]);
        let cluster = Cluster::<String>::builder().codec(Text).build().unwrap();
        let remote = cluster.add_remote(RemoteShard::connect(server.url()).unwrap()).unwrap();
        let client = cluster.client();
        client.insert_many(["foo", "bar"].map(|key| (key, "ours".into()))).unwrap();

        let plan = cluster.plan_move(SlotSet::all(), remote).unwrap();
        let refusal = cluster.run(&plan).unwrap_err();
        assert!(refusal.kind() == ErrorKind::KeyExists && refusal.to_string().contains("\"foo\""));
        assert_eq!(client.get("foo").unwrap().unwrap(), "ours");
        assert_eq!(server.query::<String>(("GET", "foo")), "theirs");
        assert!(cluster.check().is_healthy());

        cluster.run(&plan.existing_keys(choice)).unwrap();
        let held: Vec<String> = server.query(&["MGET", "foo", "bar", "extra"]);
        assert_eq!(held, [expected, "ours", "theirs"]);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_key_that_appears_on_the_server_during_a_move_is_not_overwritten_either() {
    let server = Server::start();
    let (cluster, remote) = joined(server.url());
    cluster
        .client()
        .insert_many([("{hello}a", 1), ("{world}", 1), ("{foo}a", 1), ("{foo}b", 1)])
        .unwrap();
    let plan = cluster.plan_move(SlotSet::range(9000..=13_000).unwrap(), remote).unwrap();
    let intrude = |_| {
        server.run(("SET", "{foo}a", "theirs"));
        ControlFlow::Continue(())
    };
    assert_eq!(kind(cluster.run_with_progress(&plan, intrude)), ErrorKind::KeyExists);
    assert_eq!(
        server.query::<(String, Option<String>)>(&["MGET", "{foo}a", "{foo}b"]),
        ("theirs".into(), None)
    );
    assert_eq!(cluster.client().get_many(&["{world}", "{foo}a"]).unwrap(), [Some(1); 2]);
}

#[test]
#[ignore = "needs redis-server"]
fn slots_come_back_without_foreign_keys_and_only_where_they_fit() {
    let server = Server::start();
    let (cluster, remote) = joined(server.url());
    let (client, home) = (cluster.client(), cluster.shards()[0]);
    fill(&client, 100);
    cluster.move_slots(SlotSet::all(), remote).unwrap();
    server.run(("SET", "foreign", "not bincode"));

    cluster.set_max_entries(home, 50).unwrap();
    assert_eq!(kind(cluster.move_slots(SlotSet::all(), home)), ErrorKind::TooLarge);
    cluster.set_max_entries(home, None).unwrap();
    let plan = cluster.plan_move(SlotSet::all(), home).unwrap();
    let cancelled = cluster.run_with_progress(&plan, |_| ControlFlow::Break(())).unwrap();
    assert!(cancelled.slots_moved == 0 && cluster.check().is_healthy() && size(&server) == 101);

    let moved = cluster.run(&plan).unwrap();
    assert_eq!((moved.keys_moved, moved.keys_unreadable, size(&server)), (100, 1, 1));
    assert_filled(&client, 100);
}

#[test]
#[ignore = "needs redis-server"]
fn overwriting_leaves_alone_a_key_that_only_the_server_has() {
    let server = Server::start();
    let (cluster, remote, hook) = interrupted(&server);
    let client = cluster.client();
    server.run(("SET", "{t}theirs", "kept"));
    client.insert("{t}ours", 1).unwrap();
    *hook.lock().unwrap() = Some(Box::new(move || _ = client.remove("{t}theirs").unwrap()));
    let plan = cluster.plan_move(Slot::of("t"), remote).unwrap();
    cluster.run(&plan.existing_keys(ExistingKeys::Overwrite)).unwrap();
    assert_eq!(server.query::<Option<String>>(("GET", "{t}theirs")).as_deref(), Some("kept"));
}

#[test]
#[ignore = "needs redis-server"]
fn slots_come_back_only_into_free_room() {
    let server = Server::start();
    let (cluster, remote, _) = interrupted(&server);
    let (client, home) = (cluster.client(), cluster.shards()[0]);
    let keys = |tag| (0..60).map(move |number| (Tag(tag).key(number), number));
    client.insert_many(keys("away").chain(keys("home"))).unwrap();
    cluster.move_slots(Slot::of("away"), remote).unwrap();

    cluster.set_max_entries(home, 119).unwrap();
    assert_eq!(kind(cluster.drain(remote)), ErrorKind::TooLarge);
    assert_eq!((size(&server), client.len().unwrap()), (60, 120));
    cluster.set_max_entries(home, 120).unwrap();
    cluster.drain(remote).unwrap();
    assert_eq!((size(&server), client.len().unwrap()), (0, 120));
}

#[test]
#[ignore = "needs redis-server"]
fn a_copy_that_is_evicted_on_its_way_back_is_fetched_again() {
    let server = Server::start();
    let (cluster, remote, _) = interrupted(&server);
    let (client, home) = (cluster.client(), cluster.shards()[0]);
    fill(&client, 100);
    cluster.move_slots(SlotSet::all(), remote).unwrap();
    let mut bounds = vec![None, Some(10)];
    let squeeze = |_| {
        bounds.drain(..).rev().for_each(|bound| cluster.set_max_entries(home, bound).unwrap());
        ControlFlow::Continue(())
    };
    cluster.run_with_progress(&cluster.plan_move(SlotSet::all(), home).unwrap(), squeeze).unwrap();
    assert_filled(&client, 100);
}

#[test]
#[ignore = "needs redis-server"]
fn a_replica_that_joins_while_slots_come_back_gets_their_keys() {
    let server = Server::start();
    let (cluster, remote) = joined(server.url());
    fill(&cluster.client(), 100);
    cluster.move_slots(SlotSet::all(), remote).unwrap();
    let (home, mut heir) = (cluster.add_shard().unwrap(), None);
    let join = |_| {
        heir.get_or_insert_with(|| cluster.add_replica(home).unwrap());
        ControlFlow::Continue(())
    };
    cluster.run_with_progress(&cluster.plan_move(SlotSet::all(), home).unwrap(), join).unwrap();
    cluster.failover(heir.unwrap(), Failover::Graceful).unwrap();
    assert_filled(&cluster.client(), 100);
}

#[test]
#[ignore = "needs redis-server"]
fn fix_deletes_a_moves_copies_in_any_encoding_but_no_one_elses_write() -> Result<(), Error> {
    let server = Server::start();
    let cluster = Cluster::<Value>::builder().codec(Rdb).build()?;
    let (client, remote) =
        (cluster.client(), cluster.add_remote(RemoteShard::connect(server.url())?)?);
    let values: [(_, Value); 7] = [
        ("{t}number", "12".into()),
        ("{t}compressible", "a".repeat(100).into()),
        ("{t}set", Set::from_iter(["3", "1", "2"]).into()),
        ("{t}hash", Hash::from_iter((0..600).map(|field| (field.to_string(), "v"))).into()),
        ("{t}zset", SortedSet::from_iter([("a", 2), ("b", 1)]).into()),
        ("{t}rewritten", "ours".into()),
        ("{t}rotated", List::from_iter(["a", "b"]).into()),
    ];
    client.insert_many(values)?;
    cluster.move_slots(Slot::of("t"), remote)?;
    server.run(&["ACL", "SETUSER", "default", "-unlink"]);
    assert_eq!(kind(cluster.drain(remote)), ErrorKind::Denied);

    server.run(&["ACL", "SETUSER", "default", "+unlink"]);
    server.run(&["DEBUG", "RELOAD"]);
    server.run(("SET", "{t}rewritten", "theirs"));
    server.run(("RPOPLPUSH", "{t}rotated", "{t}rotated"));
    assert!(cluster.fix()?.is_healthy());
    assert_eq!((size(&server), server.query(&["EXISTS", "{t}rewritten", "{t}rotated"])), (2, 2));

    // On the way out, the copies are known only as we encoded them.
    server.run("FLUSHALL");
    server.run(&["ACL", "SETUSER", "default", "resetkeys", "~{t}[^x]*"]);
    client.insert("{t}x", "refused".into())?;
    assert_eq!(kind(cluster.move_slots(Slot::of("t"), remote)), ErrorKind::Denied);
    server.run(&["ACL", "SETUSER", "default", "allkeys"]);
    server.run(("SET", "{t}rewritten", "theirs"));
    assert_eq!((size(&server), kind(cluster.fix())), (7, ErrorKind::KeyExists));
    assert_eq!(server.query::<Vec<String>>(("KEYS", "*")), ["{t}rewritten"]);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_scan_misses_no_key_whichever_way_slots_move() {
    let server = Server::start();
    let (cluster, remote) = joined(server.url());
    let (client, low) = (cluster.client(), SlotSet::range(0..=9000).unwrap());
    fill(&client, 300);
    for to in [remote, cluster.shards()[0]] {
        let first = client.scan(Cursor::START, 20).unwrap();
        cluster.move_slots(&low, to).unwrap();
        let (mut keys, mut next) = (std::collections::BTreeSet::from_iter(first.keys), first.next);
        while let Some(cursor) = next {
            let page = client.scan(cursor, 50).unwrap();
            keys.extend(page.keys);
            next = page.next;
        }
        assert_eq!((keys.len(), client.len().unwrap(), client.iter().count()), (300, 300, 300));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn redis_values_live_on_the_server_as_their_own_types() -> Result<(), Error> {
    let server = Server::start();
    let cluster = Cluster::<Value>::builder().codec(Rdb).build()?;
    let (client, deadline) = (cluster.client(), 4_200_000_000_123);
    client.insert("user", Hash::from_iter([("name", "Ada")]).into())?;
    client.expire_at("user", SystemTime::UNIX_EPOCH + Duration::from_millis(deadline))?;
    let remote = cluster.add_remote(RemoteShard::connect(server.url())?)?;
    cluster.move_slots(SlotSet::all(), remote)?;
    assert_eq!(server.query::<u64>(("PEXPIRETIME", "user")), deadline);

    server.run(("HSET", "user", "city", "London"));
    cluster.drain(remote)?;
    let both = Hash::from_iter([("name", "Ada"), ("city", "London")]);
    assert_eq!(client.get("user")?, Some(both.into()));
    Ok(())
}
