//! What differs on remote slots: other processes, namespaces, and calls that cannot work.

use std::{
    sync::{
        RwLock,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use slotwise_core::{Error, ErrorKind, Slot, SnapshotOptions, Update};
use slotwise_redis::remote::{Options, RemoteShard};
use slotwise_router::{Cluster, SlotSet};
use test_servers::{Server, wait_until};

use super::{assert_filled, attached, fill, impatient, joined, kind, size};

#[test]
#[ignore = "needs redis-server"]
fn two_processes_share_slots_and_lose_no_update() {
    let server = Server::start();
    let clients = [(); 2].map(|()| attached(server.url()));
    let add_one = |old: Option<&u64>| Update::Replace(old.unwrap_or(&0) + 1);
    thread::scope(|scope| {
        for client in clients.iter().cycle().take(4) {
            scope.spawn(move || {
                for round in 0..50 {
                    client.update("count", add_one).unwrap();
                    let fresh = format!("{{tag:{round}}}");
                    client
                        .tag_transaction(format!("tag:{round}"), |tx| tx.update(&fresh, add_one))
                        .unwrap();
                }
            });
        }
    });
    assert_eq!(clients[0].get("count").unwrap(), Some(200));
    assert_eq!(clients[1].iter().map(|entry| entry.unwrap().1).sum::<u64>(), 400);
}

#[test]
#[ignore = "needs redis-server"]
fn another_processes_write_beats_a_transaction_a_watch_and_a_load() {
    let server = Server::start();
    let [ours, theirs] = [(); 2].map(|()| attached(server.url()));

    let mut seen = Vec::new();
    let create = ours.tag_transaction("t", |tx| {
        seen.push(tx.get("{t}new")?.copied());
        theirs.insert_if_absent("{t}new", 7)?;
        tx.update("{t}new", |old| Update::Replace(old.unwrap_or(&0) + 1))
    });
    create.unwrap();
    assert_eq!((seen, ours.get("{t}new").unwrap()), (vec![None, Some(7)], Some(8)));

    let watch = ours.watch(&["{t}new"]).unwrap();
    theirs.insert("{t}new", 9).unwrap();
    assert_eq!(kind(ours.commit(watch, |tx| tx.insert("{t}new", 0))), ErrorKind::Conflict);

    let slow = || theirs.insert("loaded", 2).map(|()| 1).unwrap();
    assert_eq!(ours.get_or_insert_with("loaded", slow).unwrap(), 1);
    assert_eq!(ours.get("loaded").unwrap(), Some(2));
}

#[test]
#[ignore = "needs redis-server"]
fn attaching_never_drops_local_keys_and_detaching_never_drops_remote_ones() {
    let server = Server::start();
    attached(server.url()).insert("shared", 1).unwrap();
    let (cluster, remote) = joined(server.url());
    let client = cluster.client();
    client.insert("mine", 2).unwrap();
    assert_eq!(kind(cluster.attach(SlotSet::all(), remote)), ErrorKind::Topology);
    client.insert("mine", 3).unwrap();

    cluster.attach(Slot::of("shared"), remote).unwrap();
    assert_eq!(client.get_many(&["shared", "mine"]).unwrap(), [Some(1), Some(3)]);
    cluster.add_shard().unwrap();
    cluster.rebalance().unwrap();
    assert!(cluster.owner_of(Slot::of("shared")) == Some(remote) && cluster.check().is_healthy());
    cluster.detach(remote).unwrap();
    assert_eq!((client.get("shared").unwrap(), size(&server)), (None, 1));
}

#[test]
#[ignore = "needs redis-server"]
fn namespaces_keep_apps_apart_and_tags_together() {
    let (server, servers) = (Server::start(), test_servers::Cluster::start(2));
    for url in [server.url(), servers.nodes[0].url()] {
        let neighbour = attached(Options::new(&url).namespace("ab:"));
        neighbour.insert_many([("kept", 1), ("{foo}a", 1)]).unwrap();
        let (cluster, remote) = joined(Options::new(&url).namespace("a[*:"));
        let client = cluster.client();
        fill(&client, 500);
        cluster.move_slots(SlotSet::all(), remote).unwrap();
        assert_eq!((client.len().unwrap(), neighbour.len().unwrap()), (500, 2));

        let write = |keys: &[&str]| {
            client.transaction(keys, |tx| keys.iter().try_for_each(|key| tx.insert(key, 5)))
        };
        write(&["{foo}a", "{foo}b"]).unwrap();
        write(&["foo"]).unwrap();
        assert_eq!(kind(write(&["foo", "{foo}a"])), ErrorKind::CrossSlot);
        let mut snapshot = Vec::new();
        assert_eq!(client.save_to(&mut snapshot, SnapshotOptions::new()).unwrap().entries, 503);
        assert_eq!(client.invalidate_tag("foo").unwrap(), 2);

        cluster.drain(remote).unwrap();
        assert_filled(&client, 500);
        assert_eq!((client.len().unwrap(), neighbour.len().unwrap()), (501, 2));
        let loaded = neighbour.load_from(&snapshot, SnapshotOptions::new()).unwrap();
        assert_eq!((loaded.loaded, loaded.already_present), (502, 1));
    }
    assert_eq!(servers.query::<usize>(("EXISTS", "ab:kept")), 1);
    let braced = RemoteShard::connect(Options::new(server.url()).namespace("{app}"));
    assert_eq!(kind(braced), ErrorKind::InvalidArgument);
}

#[test]
#[ignore = "needs redis-server"]
fn a_call_that_cannot_work_on_a_server_says_so() -> Result<(), Error> {
    let (server, minute) = (Server::start(), Duration::from_secs(60));
    let lenient = Cluster::<u64>::builder().stale_if_error(minute).build()?;
    assert_eq!(
        kind(lenient.add_remote(RemoteShard::connect(server.url())?)),
        ErrorKind::Unsupported
    );

    let cluster = Cluster::<u64>::builder().build()?;
    let [one, other] =
        [(); 2].map(|()| cluster.add_remote(RemoteShard::connect(server.url()).unwrap()).unwrap());
    cluster.move_slots(Slot::of("far"), one)?;
    let client = cluster.client();
    assert_eq!(kind(cluster.move_slots(Slot::of("far"), other)), ErrorKind::Unsupported);

    server.run(("SET", "{far}x", "from another app"));
    assert_eq!(kind(client.get("{far}x")), ErrorKind::Codec);
    assert_eq!(kind(client.remove("{far}x")), ErrorKind::Codec);
    assert_eq!(kind(client.insert("__slotwise:lease:{far}", 1)), ErrorKind::Unsupported);
    assert_eq!(client.invalidate_tag("far")?, 1);
    Ok(())
}

#[test]
#[ignore = "needs redis-server"]
fn a_256th_remote_shard_is_refused_by_name() {
    let (server, cluster) = (Server::start(), Cluster::<u64>::builder().build().unwrap());
    let add = || cluster.add_remote(RemoteShard::connect(server.url()).unwrap());
    (0..255).for_each(|_| _ = add().unwrap());
    assert!(add().unwrap_err().to_string().contains("255 remote shards"));
}

#[test]
#[ignore = "needs redis-server"]
fn a_seventeenth_call_that_watches_waits_for_one_of_the_sixteen() {
    let server = Server::start();
    let client = attached(impatient(server.url()).timeout(Duration::from_secs(3)));
    let (gate, inside) = (RwLock::new(()), AtomicU32::new(0));
    let update = |key: u32| {
        client.update(key, |_| {
            inside.fetch_add(1, SeqCst);
            drop(gate.read());
            Update::Insert(1)
        })
    };
    thread::scope(|scope| {
        let _closed = gate.write();
        (0..16).for_each(|key| _ = scope.spawn(move || update(key).unwrap()));
        wait_until("sixteen calls watch", || inside.load(SeqCst) == 16);
        let late = scope.spawn(move || update(16));
        wait_until("it gives up", || late.is_finished() || inside.load(SeqCst) > 16);
        assert_eq!(inside.load(SeqCst), 16);
        assert_eq!(kind(late.join().unwrap()), ErrorKind::Unreachable);
    });
    update(16).unwrap();
    assert_eq!(size(&server), 17);
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_can_take_an_unowned_slot_beside_a_server_but_none_of_the_servers() {
    let server = Server::start();
    let (cluster, remote) = joined(server.url());
    let [local, theirs] = ["bar", "hello"].map(Slot::of);
    cluster.move_slots(theirs, remote).unwrap();
    let node = cluster.master_of(cluster.owner_of(local).unwrap()).unwrap();
    node.delete_slots(SlotSet::from_iter([local, theirs])).unwrap();
    assert!(node.add_slots(theirs).unwrap_err().to_string().contains("866 is already busy"));
    node.add_slots(local).unwrap();
    assert_eq!(cluster.owner_of(local), Some(node.shard()));
}
