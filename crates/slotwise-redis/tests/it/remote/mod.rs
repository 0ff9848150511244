//! Slots on real servers.

mod calls;
mod clocks;
mod failures;
mod features;
mod history;
mod leases;
mod moves;
mod near;
mod outages;
mod restricted;
mod tasks;
mod unsteady;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
    time::Duration,
};

use slotwise_core::{Error, ErrorKind, Result, Slot, Update};
use slotwise_redis::remote::{Options, RemoteShard};
use slotwise_router::{Client, Cluster, ShardId, SlotSet};
use test_servers::{Server, wait_until};

/// Two local shards, and a remote one with no slots.
fn joined(options: impl Into<Options>) -> (Cluster<u64>, ShardId) {
    let cluster = Cluster::builder().shards(2).build().unwrap();
    let remote = cluster.add_remote(RemoteShard::connect(options).unwrap()).unwrap();
    (cluster, remote)
}

/// A client whose slots are all on the servers, as a process of its own would have.
fn attached(options: impl Into<Options>) -> Client<u64> {
    let (cluster, remote) = joined(options);
    cluster.attach(SlotSet::all(), remote).unwrap();
    cluster.client()
}

/// An instance of a service, with a near cache.
fn service(options: impl Into<Options>) -> Client<u64> {
    slotwise_redis::remote::connect(options.into().near_cache(1000)).unwrap()
}

/// Returns once the client has every invalidation that the node of this tag has sent so far.
fn catch_up<C>(client: &Client<impl Clone + Send + Sync + 'static, C>, tag: &str) {
    static FRESH: AtomicU64 = AtomicU64::new(0);
    client.peek(format!("{{{tag}}}unread:{}", FRESH.fetch_add(1, SeqCst))).unwrap();
}

/// A number in INFO, or how often a command ran if the name is `cmdstat_` and the command.
fn info(server: &Server, name: &str) -> u64 {
    let text: String = server.query(("INFO", "everything"));
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    value
        .map_or(0, |it| it.trim_start_matches("calls=").split(',').next().unwrap().parse().unwrap())
}

/// Moves the slot of `key`, with its keys, as `redis-cli --cluster reshard` does.
fn move_slot(servers: &test_servers::Cluster, key: &str, from: usize, to: usize) {
    let (slot, source, target) = (Slot::of(key).index(), &servers.nodes[from], &servers.nodes[to]);
    target.run(("CLUSTER", "SETSLOT", slot, "IMPORTING", servers.id(from)));
    source.run(("CLUSTER", "SETSLOT", slot, "MIGRATING", servers.id(to)));
    for key in source.query::<Vec<String>>(("CLUSTER", "GETKEYSINSLOT", slot, 1000)) {
        source.run(("MIGRATE", "127.0.0.1", target.port(), key, 0, 5000));
    }
    [target, source]
        .iter()
        .for_each(|it| it.run(("CLUSTER", "SETSLOT", slot, "NODE", servers.id(to))));
}

fn impatient(url: String) -> Options {
    Options::new(url).retry_for(Duration::from_millis(50))
}

fn fill(client: &Client<u64>, keys: u64) {
    client.insert_many((0..keys).map(|number| (("key", number), number))).unwrap();
}

#[track_caller]
fn assert_filled(client: &Client<u64>, keys: u64) {
    let found = client.get_many(&Vec::from_iter((0..keys).map(|number| ("key", number)))).unwrap();
    assert_eq!((0..keys).zip(found).find(|&(number, value)| value != Some(number)), None);
}

fn size(server: &Server) -> usize {
    server.query("DBSIZE")
}

#[track_caller]
fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

/// Runs `work` beside threads that count, transfer, insert and remove. Then it checks that every
/// acknowledged write is there, and that no other is, unless its outcome was called unknown.
fn beside_writers(client: &Client<u64>, work: impl FnOnce()) {
    let (stop, steps) = (AtomicBool::new(false), AtomicU64::new(0));
    let write = |writer: u64| {
        let (mut random, mut possible) = (fastrand::Rng::with_seed(writer), BTreeMap::new());
        while !stop.load(SeqCst) {
            let key = (writer, random.u64(..200));
            step(client, key, &mut random, possible.entry(key).or_insert_with(|| vec![None]));
            steps.fetch_add(1, SeqCst);
        }
        possible
    };
    let keep_writing = || {
        let before = steps.load(SeqCst);
        wait_until("the writers have run", || steps.load(SeqCst) > before + 100);
    };
    let possible: Vec<_> = thread::scope(|scope| {
        let writers = [0, 1].map(|writer| scope.spawn(move || write(writer)));
        let stop = OnDrop(|| stop.store(true, SeqCst));
        keep_writing();
        work();
        keep_writing();
        drop(stop);
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    for (key, values) in possible {
        let value = client.get(counter(key)).unwrap();
        assert!(values.contains(&value), "{key:?} holds {value:?}, and not one of {values:?}");
        let pair = twins(key).map(|twin| client.get(twin).unwrap());
        assert_eq!(pair[0], pair[1], "a transaction on {key:?} was torn");
    }
}

fn counter((writer, number): (u64, u64)) -> String {
    format!("count:{writer}:{number}")
}

fn twins((_, number): (u64, u64)) -> [String; 2] {
    ["a", "b"].map(|twin| format!("{{twins:{}}}:{twin}", number % 20))
}

/// One write, after which `possible` has what the key may hold.
fn step(
    client: &Client<u64>,
    key: (u64, u64),
    random: &mut fastrand::Rng,
    possible: &mut Vec<Option<u64>>,
) {
    let (choice, fresh) = (random.u8(..6), random.u64(..1 << 40));
    let (outcome, after): (_, Vec<_>) = match choice {
        0 => (client.remove(counter(key)).map(drop), vec![None]),
        1 => (client.insert(counter(key), fresh), vec![Some(fresh)]),
        2 => {
            let twins = twins(key);
            let both = client.transaction(&twins, |tx| {
                assert_eq!(tx.get(&twins[0])?, tx.get(&twins[1])?);
                twins.iter().try_for_each(|twin| tx.insert(twin, fresh))
            });
            (both, possible.clone())
        }
        _ => {
            let add = client.update(counter(key), |old| Update::Replace(old.unwrap_or(&0) + 1));
            (add, possible.iter().map(|old| Some(old.unwrap_or(0) + 1)).collect())
        }
    };
    match outcome.as_ref().map_err(Error::kind) {
        Ok(()) => *possible = after,
        Err(ErrorKind::OutcomeUnknown) => possible.extend(after),
        Err(ErrorKind::Unreachable) => {}
        Err(_) => panic!("{outcome:?}"),
    }
    possible.sort_unstable();
    possible.dedup();
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
