//! Servers that die, stall, fill up, refuse, reshard and fail over.

use std::{ops::ControlFlow, time::Duration};

use slotwise_core::{ErrorKind, Slot, Update};
use slotwise_redis::remote::{Options, RemoteShard};
use slotwise_router::{Cluster, Plan, Problem, Progress, SlotSet};
use test_servers::{Relay, Server, Setup, wait_until};

use super::{assert_filled, attached, beside_writers, fill, impatient, joined, kind, size};

/// Runs a plan, with `fault` after its first step.
fn run_into(
    cluster: &Cluster<u64>,
    plan: &Plan,
    fault: impl FnOnce(),
) -> slotwise_core::Result<Progress> {
    let mut fault = Some(fault);
    cluster.run_with_progress(plan, |_| {
        fault.take().into_iter().for_each(|fault| fault());
        ControlFlow::Continue(())
    })
}

#[track_caller]
fn assert_unfinished(cluster: &Cluster<u64>) {
    let problems = cluster.check().problems;
    assert!(problems.iter().any(|it| matches!(it, Problem::Unfinished(_))), "{problems:?}");
}

#[test]
#[ignore = "needs redis-server"]
fn a_master_killed_in_the_middle_of_each_move_loses_no_acknowledged_write() {
    // A killed process has still handed its log to the system.
    let setup = Setup::new().set("appendonly", "yes").set("appendfsync", "no");
    let mut servers = setup.cluster(3, 0);
    let (cluster, remote) = joined(impatient(servers.nodes[0].url()));
    let (client, home) = (cluster.client(), cluster.shards()[0]);
    fill(&client, 5000);

    beside_writers(&client, || {
        for to in [remote, home] {
            let plan = cluster.plan_move(SlotSet::all(), to).unwrap();
            let failure = run_into(&cluster, &plan, || servers.nodes[2].kill()).unwrap_err();
            assert!(failure.to_string().contains(&servers.nodes[2].address()), "{failure}");
            assert_unfinished(&cluster);
            cluster.fix().unwrap_err();
            servers.nodes[2].restart();
            servers.wait_until_up();
            assert!(cluster.fix().unwrap().is_healthy());
            assert_eq!(cluster.owner_of(Slot::new(16_383).unwrap()), Some(to));
            assert_filled(&client, 5000);
        }
    });
    assert_eq!(servers.key_count(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn a_failover_in_the_middle_of_a_move_loses_no_key() {
    let mut servers = Setup::new().set("cluster-node-timeout", "1000").cluster(3, 1);
    let (cluster, remote) =
        joined(Options::new(servers.nodes[0].url()).retry_for(Duration::from_secs(60)));
    fill(&cluster.client(), 5000);

    let plan = cluster.plan_move(SlotSet::all(), remote).unwrap();
    if run_into(&cluster, &plan, || servers.nodes[0].kill()).is_err() {
        assert!(cluster.fix().unwrap().is_healthy());
    }
    assert_eq!(cluster.client().bytes().unwrap(), 0);
    assert_filled(&cluster.client(), 5000);
}

#[test]
#[ignore = "needs redis-server"]
fn keys_are_not_given_up_until_the_servers_replicas_have_them() {
    let servers = Setup::new().cluster(1, 1);
    let [master, replica] = &servers.nodes[..] else { unreachable!() };
    let (cluster, remote) = joined(master.url());
    fill(&cluster.client(), 10);
    replica.run(("CLIENT", "PAUSE", 60_000, "WRITE"));

    let failure = cluster.move_slots(SlotSet::all(), remote).unwrap_err();
    assert!(failure.to_string().contains("did not confirm"), "{failure}");
    replica.run(("CLIENT", "UNPAUSE"));
    wait_until("the replica has them", || cluster.fix().is_ok_and(|report| report.is_healthy()));
    assert_eq!(size(replica), 10);
}

#[test]
#[ignore = "needs redis-server"]
fn moves_and_calls_follow_a_cluster_that_reshards() {
    let servers = test_servers::Cluster::start(3);
    let (cluster, remote) = joined(impatient(servers.nodes[0].url()));
    let (client, [source, _, target]) = (cluster.client(), &servers.nodes[..]) else {
        unreachable!()
    };
    let migrate = |key: &str| source.run(("MIGRATE", "127.0.0.1", target.port(), key, 0, 5000));
    let open = |slot: u16| {
        target.run(("CLUSTER", "SETSLOT", slot, "IMPORTING", servers.id(0)));
        source.run(("CLUSTER", "SETSLOT", slot, "MIGRATING", servers.id(2)));
    };
    let close = |slot: u16| {
        [target, source].map(|node| node.run(("CLUSTER", "SETSLOT", slot, "NODE", servers.id(2))))
    };
    fill(&client, 2000);
    client.insert_many([("{hello}a", 1), ("{hello}b", 2), ("{bar}a", 3), ("{bar}b", 4)]).unwrap();

    // Slot 866 has gone out, and is left half moved. Slot 5061 changes owner before it goes.
    let plan = cluster.plan_move(SlotSet::all(), remote).unwrap();
    let reshard = || {
        open(866);
        migrate("{hello}a");
        open(5061);
        close(5061);
    };
    run_into(&cluster, &plan, reshard).unwrap();
    assert_eq!(target.query::<usize>(&["EXISTS", "{bar}a", "{bar}b"]), 2);

    let add_ten = |keys: &[&str]| {
        client.transaction(keys, |tx| {
            keys.iter()
                .try_for_each(|key| tx.update(key, |old| Update::Replace(old.unwrap_or(&0) + 10)))
        })
    };
    ["{hello}a", "{hello}b", "{hello}c"].iter().try_for_each(|key| add_ten(&[key])).unwrap();
    add_ten(&["{hello}a", "{hello}c"]).unwrap();
    assert_eq!(kind(add_ten(&["{hello}a", "{hello}b"])), ErrorKind::Unreachable);

    cluster.drain(remote).unwrap();
    let values = client.get_many(&["{hello}a", "{hello}b", "{hello}c", "{bar}a"]).unwrap();
    assert_eq!(values, [21, 12, 20, 3].map(Some));
    assert_filled(&client, 2000);
    assert_eq!(servers.key_count(), 0);
}

#[test]
#[ignore = "needs redis-server"]
fn a_full_server_stops_a_move_that_fix_finishes() {
    let server = Server::start();
    let (cluster, remote) = joined(server.url());
    let client = cluster.client();
    fill(&client, 1000);
    let plan = cluster.plan_move(SlotSet::all(), remote).unwrap();
    let fill_up = || server.run(("CONFIG", "SET", "maxmemory", 1));
    assert_eq!(kind(run_into(&cluster, &plan, fill_up)), ErrorKind::ServerFull);
    assert_unfinished(&cluster);
    assert_filled(&client, 1000);
    assert_eq!(kind(client.insert("hello", 1)), ErrorKind::ServerFull);
    assert_eq!(kind(client.update("hello", |_| Update::Insert(1))), ErrorKind::ServerFull);

    server.run(("CONFIG", "SET", "maxmemory", 0));
    assert!(cluster.fix().unwrap().is_healthy());
    assert_eq!(size(&server), 1000);
}

#[test]
#[ignore = "needs redis-server"]
fn a_write_that_times_out_is_called_unknown_and_sent_once() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let options = Options::new(relay.url()).timeout(Duration::from_secs(3));
    let client = attached(options.clone());
    let sets = || {
        let stats: String = server.query(("INFO", "commandstats"));
        stats
            .split_once("cmdstat_set:calls=")
            .map(|(_, rest)| rest.split(',').next().unwrap().to_owned())
    };

    // The server runs each of these writes, but only after its sender has given up.
    let count = |old: Option<&u64>| {
        relay.stall(true);
        Update::Insert(old.unwrap_or(&0) + 1)
    };
    assert_eq!(kind(client.update("{late}count", count)), ErrorKind::OutcomeUnknown);
    relay.stall(false);
    wait_until("the late write arrives", || client.get("{late}count").unwrap() == Some(1));
    assert_eq!(sets().as_deref(), Some("1"));

    // The first step moves this key, and leaves a connection open for the second.
    let (cluster, remote) = joined(options);
    let first =
        (0..).map(|key: u32| key.to_string()).find(|key| Slot::of(key).index() == 11_000).unwrap();
    cluster.client().insert_many([(&*first, 1), ("foo", 1), ("{foo}removed", 1)]).unwrap();
    let plan = cluster.plan_move(SlotSet::range(11_000..=13_000).unwrap(), remote).unwrap();
    assert_eq!(kind(run_into(&cluster, &plan, || relay.stall(true))), ErrorKind::OutcomeUnknown);
    relay.stall(false);
    wait_until("the late copies arrive", || size(&server) == 4);
    assert_eq!(sets().as_deref(), Some("4"));

    cluster.client().remove("{foo}removed").unwrap();
    assert!(cluster.fix().unwrap().is_healthy());
    assert_eq!(cluster.client().get_many(&["foo", "{foo}removed"]).unwrap(), [Some(1), None]);
}

#[test]
#[ignore = "needs redis-server"]
fn a_refused_password_is_clear_and_is_never_shown() {
    let server = Setup::new().password("hunter2").server();
    let wrong = RemoteShard::connect(Options::new(server.url()).password("hunter3")).unwrap_err();
    assert_eq!(wrong.kind(), ErrorKind::Denied);
    let shard = RemoteShard::connect(server.url()).unwrap();

    let (cluster, remote) = joined(server.url());
    fill(&cluster.client(), 1000);
    let (plan, mut admin) = (cluster.plan_move(SlotSet::all(), remote).unwrap(), server.connect());
    let mut run =
        |command: &[&str]| test_servers::redis::Cmd::new().arg(command).exec(&mut admin).unwrap();
    let lock_out = || {
        run(&["CONFIG", "SET", "requirepass", "another"]);
        run(&["CLIENT", "KILL", "TYPE", "normal"]);
    };
    let lost = run_into(&cluster, &plan, lock_out).unwrap_err();
    let denied = cluster.fix().unwrap_err();
    assert_eq!(denied.kind(), ErrorKind::Denied);
    assert!(!format!("{wrong:?} {shard:?} {lost:?} {denied:?} {cluster:?}").contains("hunter"));

    run(&["CONFIG", "SET", "requirepass", "hunter2"]);
    assert!(cluster.fix().unwrap().is_healthy());
    assert_eq!(size(&server), 1000);
}

#[test]
#[ignore = "needs redis-server"]
fn a_server_that_is_gone_for_good_can_be_detached() {
    let mut server = Server::start();
    let (cluster, remote) = joined(impatient(server.url()));
    let client = cluster.client();
    client.insert_many([("hello", 1), ("foo", 2)]).unwrap();
    cluster.move_slots(Slot::of("hello"), remote).unwrap();
    server.kill();
    assert_eq!(kind(client.get("hello")), ErrorKind::Unreachable);
    cluster.drain(remote).unwrap_err();

    cluster.detach(remote).unwrap();
    assert_eq!(client.get_many(&["hello", "foo"]).unwrap(), [None, Some(2)]);
    assert!(cluster.check().is_healthy(), "{}", cluster.check());
}
