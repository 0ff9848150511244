//! Lifetimes on a server whose clock is not ours.

use std::time::{Duration, SystemTime};

use slotwise_core::{ManualClock, Ttl, Update};
use slotwise_redis::remote::RemoteShard;
use slotwise_router::{Client, Cluster, SlotSet};
use test_servers::{Proxy, Server};

use super::{attached, joined, restricted::allow_only_the_released_commands, size};

const HOUR_MILLIS: i64 = 3_600_000;
const LIFETIME: Duration = Duration::from_secs(600);

#[track_caller]
fn assert_lifetime(client: &Client<u64>, server: &Server, key: &str) {
    let Some(Ttl::Left(ours)) = client.ttl(key).unwrap() else { panic!("{key} has no lifetime") };
    let theirs: u64 = server.query(("TTL", key));
    assert!(
        [ours.as_secs(), theirs].iter().all(|it| (570..=601).contains(it)),
        "{ours:?} {theirs}"
    );
}

#[test]
#[ignore = "needs redis-server"]
fn a_lifetime_is_kept_whatever_date_the_server_has_and_whatever_the_user_may_ask() {
    let server = Server::start();
    allow_only_the_released_commands(&server);
    for (shift, login) in
        [HOUR_MILLIS, -HOUR_MILLIS].into_iter().flat_map(|it| [(it, ""), (it, "app:pw@")])
    {
        let proxy = Proxy::to(&server);
        proxy.shift_clock(shift);
        let url = proxy.url().replace("//", &format!("//{login}"));
        server.run("FLUSHALL");

        server.run(("SET", "theirs", "\x01", "EX", LIFETIME.as_secs()));
        let client = attached(&url);
        client.insert_with_ttl("written", 1, LIFETIME).unwrap();
        let deadline = || server.query::<u64>(("PEXPIRETIME", "written"));
        let before = deadline();
        client.update("written", |_| Update::Replace(2)).unwrap();
        assert_eq!((client.get("written").unwrap(), deadline()), (Some(2), before));
        assert_lifetime(&client, &server, "written");

        let (cluster, remote) = joined(&url);
        cluster.client().insert_with_ttl("moved", 1, LIFETIME).unwrap();
        cluster.move_slots(SlotSet::all(), remote).unwrap();
        assert_lifetime(&cluster.client(), &server, "moved");
        assert_eq!(size(&server), 3, "reading the clock leaves no key");
        cluster.drain(remote).unwrap();
        let Some(Ttl::Left(left)) = cluster.client().ttl("moved").unwrap() else { panic!() };
        assert!((570..=601).contains(&left.as_secs()), "{left:?}");
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_step_of_our_own_date_changes_no_remote_lifetime() {
    let (server, clock) = (Server::start(), ManualClock::starting_at(SystemTime::now()));
    let cluster: Cluster<u64> = Cluster::builder().clock(clock.clone()).build().unwrap();
    let remote = cluster.add_remote(RemoteShard::connect(server.url()).unwrap()).unwrap();
    let client = cluster.client();
    client.insert_with_ttl("moved", 1, LIFETIME).unwrap();
    clock.set_wall_time(clock.wall_time() - Duration::from_secs(3600));
    cluster.move_slots(SlotSet::all(), remote).unwrap();
    client.insert_with_ttl("written", 1, LIFETIME).unwrap();
    client.insert("dated", 1).unwrap();
    client.expire_at("dated", clock.wall_time() + LIFETIME).unwrap();
    ["moved", "written", "dated"].iter().for_each(|key| assert_lifetime(&client, &server, key));
}
