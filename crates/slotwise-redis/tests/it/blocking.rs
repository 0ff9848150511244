//! Blocked clients, and what a cluster and an app do to them.

use slotwise_core::Slot;
use slotwise_redis::{List, Value};
use slotwise_router::Failover;

use crate::rig::Rig;

#[test]
fn a_write_from_rust_wakes_clients_in_order() {
    let rig = Rig::new(1, 0);
    let [mut first, mut second, mut observer] = [(); 3].map(|()| rig.at("k"));
    first.block("BLPOP k 0", &mut observer, 1);
    second.block("BLPOP k 0", &mut observer, 2);
    rig.cluster.client().insert("k", Value::List(List::from_iter(["1", "2", "3"]))).unwrap();
    assert_eq!([first.hear(), second.hear()], ["*[$k, $1]", "*[$k, $2]"]);
}

#[test]
fn a_blocked_client_follows_its_slot_and_its_master() {
    let rig = Rig::new(2, 1);
    let moved = || format!("-MOVED {} {}", Slot::of("foo"), rig.address(rig.master_of("foo")));
    let mut client = rig.at("foo");
    client.block("XREAD BLOCK 0 STREAMS foo $", &mut rig.at("foo"), 1);
    rig.cluster
        .move_slots(Slot::of("foo"), rig.cluster.owner_of(Slot::of("bar")).unwrap())
        .unwrap();
    assert_eq!(client.hear(), moved());

    let (mut client, heir) = (rig.at("foo"), rig.replica_of("foo"));
    client.block("BZPOPMIN foo 0", &mut rig.at("foo"), 1);
    rig.cluster.failover(heir, Failover::Takeover).unwrap();
    test_servers::wait_until("the replica is master", || rig.master_of("foo") == heir);
    assert_eq!(client.hear(), moved());
}

#[test]
fn a_client_that_leaves_takes_nothing_and_another_can_be_unblocked() {
    let rig = Rig::new(1, 0);
    let [mut leaver, mut stayer, mut operator] = [(); 3].map(|()| rig.at("k"));
    let id = stayer.query("CLIENT ID").text();
    leaver.block("BLPOP k 0", &mut operator, 1);
    drop(leaver);
    test_servers::wait_until("it has left", || {
        operator.run("INFO clients").contains("blocked_clients:0")
    });
    stayer.block("BLPOP other 0", &mut operator, 1);
    operator.expect(&[
        ("LPUSH k 1", ":1"),
        ("LLEN k", ":1"),
        (&format!("CLIENT UNBLOCK {id} ERROR"), ":1"),
    ]);
    assert_eq!(stayer.hear(), "-UNBLOCKED client unblocked via CLIENT UNBLOCK");
}

#[test]
fn a_reply_that_is_turned_off_stays_off_while_its_command_waits() {
    let rig = Rig::new(1, 0);
    let (mut client, mut other) = (rig.at("k"), rig.at("k"));
    client.write(b"CLIENT REPLY SKIP\r\nBLPOP k 0.01\r\nCLIENT REPLY SKIP\r\n");
    client.block("BLPOP k 0", &mut other, 1);
    other.run("LPUSH k 1 2");
    client.expect(&[("PING", "+PONG")]);
}
