//! Publish and subscribe, and other messages that a client hears unasked, across a cluster.

use slotwise_core::Slot;

use crate::{rig::Rig, wire::Wire};

#[test]
fn a_message_reaches_every_node_and_a_shard_channel_follows_its_slot() {
    let rig = Rig::new(2, 1);
    let (mut far, mut replica) = (rig.at("bar"), rig.connect(rig.replica_of("foo")));
    far.expect(&[("PSUBSCRIBE f*", "*[$psubscribe, $f*, :1]")]);
    replica.expect(&[("SSUBSCRIBE foo", "*[$ssubscribe, $foo, :1]")]);
    rig.at("foo").expect(&[("SPUBLISH foo near", ":0"), ("PUBLISH foo wide", ":0")]);
    assert_eq!(
        [far.hear(), replica.hear()],
        ["*[$pmessage, $f*, $foo, $wide]", "*[$smessage, $foo, $near]"]
    );
    assert!(rig.at("bar").run("SSUBSCRIBE foo").starts_with("-MOVED"));
    rig.cluster
        .move_slots(Slot::of("foo"), rig.cluster.owner_of(Slot::of("bar")).unwrap())
        .unwrap();
    assert_eq!(replica.hear(), "*[$sunsubscribe, $foo, :0]");
}

#[test]
fn the_apps_own_writes_are_notified() {
    let rig = Rig::new(1, 0);
    let (mut wire, client) = (rig.at("k"), rig.cluster.client());
    wire.expect(&[("CONFIG SET notify-keyspace-events KA", "+OK")]);
    wire.run("SUBSCRIBE __keyspace@0__:k");
    client.insert("k", "v".into()).unwrap();
    client.remove("k").unwrap();
    assert_eq!(
        [wire.hear(), wire.hear()],
        ["set", "del"].map(|event| format!("*[$message, $__keyspace@0__:k, ${event}]"))
    );
}

#[test]
fn a_subscriber_that_does_not_read_is_cut_off() {
    let rig = Rig::new(1, 0);
    let (mut deaf, mut writer, message) = (rig.at("k"), rig.at("k"), "x".repeat(1 << 20));
    deaf.run("SUBSCRIBE news");
    let heard =
        (0..100).take_while(|_| writer.call(&["PUBLISH", "news", &message]).text() == "1").count();
    assert!((32..64).contains(&heard), "{heard}");
}

/// Has `wire` track `bar`. A node that has just begun to serve may first say to drop everything.
fn track_bar(wire: &mut Wire) {
    wire.run("HELLO 3");
    wire.write(b"READONLY\nCLIENT TRACKING ON\nGET bar\n");
    assert!((0..6).any(|_| wire.hear() == "$1"));
}

#[test]
fn a_tracking_client_drops_everything_when_a_slot_moves_or_its_replica_is_emptied() {
    let rig = Rig::new(2, 1);
    let dropped = ">[$invalidate, nil]";
    let mut master = rig.at("bar");
    master.expect(&[("SET bar 1", "+OK"), ("WAIT 1 0", ":1")]);
    track_bar(&mut master);
    let other = rig.cluster.owner_of(Slot::of("foo")).unwrap();
    rig.cluster.move_slots(Slot::of("bar"), other).unwrap();
    assert_eq!(master.hear(), dropped);

    let rig = Rig::new(1, 1);
    let (mut master, mut replica) = (rig.at("bar"), rig.connect(rig.replica_of("bar")));
    master.expect(&[("SET bar 1", "+OK"), ("WAIT 1 0", ":1")]);
    track_bar(&mut replica);
    master.expect(&[("FLUSHALL", "+OK")]);
    assert_eq!(replica.hear(), dropped);
}
