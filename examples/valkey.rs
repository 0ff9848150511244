//! One piece of app code on a `Cache`, on a `Cluster`, and on a real Valkey or Redis.
//!
//! Start a server, and then:
//! `cargo run -p slotwise-examples --example valkey --features remote -- redis://127.0.0.1:6379`
//!
//! It writes only keys that start with `slotwise-example:`, and takes them back before it ends.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use slotwise::{
    Cache, Client, Cluster, Error, ErrorKind, Result, SnapshotOptions, Update,
    cluster::SlotSet,
    remote::{Options, RemoteShard},
};

const PAGES: u64 = 10_000;

fn main() -> Result<()> {
    let usage = || Error::new(ErrorKind::InvalidArgument, "give a URL: redis://127.0.0.1:6379");
    grow(&env::args().nth(1).ok_or_else(usage)?)
}

fn grow(url: &str) -> Result<()> {
    // 1. An embedded cache.
    let cache = Cache::<u64>::new(1_000_000);
    cache.insert_many((0..PAGES).map(|page| (("views", page), 0)))?;
    println!("cache: {} keys", cache.len());

    // 2. A cluster in the same process, started from the cache's snapshot.
    let mut snapshot = Vec::new();
    cache.save_to(&mut snapshot, SnapshotOptions::new())?;
    let cluster: Cluster<u64> = Cluster::builder().shards(3).build()?;
    let client = cluster.client();
    client.load_from(&snapshot, SnapshotOptions::new())?;
    println!("cluster: {} keys in {} shards", client.len()?, cluster.shards().len());

    // 3. A real server, while the app goes on counting through the same client.
    let options = Options::new(url).namespace("slotwise-example:");
    let done = AtomicBool::new(false);
    let counted = thread::scope(|scope| {
        let app = scope.spawn(|| count_views(&client, &done));
        let moved = go_out_and_back(&cluster, options);
        done.store(true, Relaxed);
        moved.and(app.join().expect("the app does not panic"))
    })?;

    let stored = client.iter().map(|entry| entry.map(|(_, views)| views)).sum::<Result<u64>>()?;
    println!("{counted} views were counted meanwhile, and {stored} are stored");
    assert_eq!(stored, counted);
    Ok(())
}

/// The app. It does not know where its keys are.
fn count_views(client: &Client<u64>, done: &AtomicBool) -> Result<u64> {
    let mut views = 0;
    while !done.load(Relaxed) {
        client.update(("views", views % PAGES), |old| Update::Replace(old.unwrap_or(&0) + 1))?;
        views += 1;
    }
    Ok(views)
}

fn go_out_and_back(cluster: &Cluster<u64>, options: Options) -> Result<()> {
    let valkey = cluster.add_remote(RemoteShard::connect(options.clone())?)?;
    println!("out to the server: {}", cluster.move_slots(SlotSet::all(), valkey)?);

    // What another process does to share the data.
    let other: Cluster<u64> = Cluster::builder().build()?;
    other.attach(SlotSet::all(), other.add_remote(RemoteShard::connect(options)?)?)?;
    let keys = other.client().len()?;
    println!("a second cluster attaches, and sees {keys} keys");
    assert_eq!(keys as u64, PAGES);

    println!("back: {}", cluster.drain(valkey)?);
    cluster.remove_shard(valkey)
}

#[test]
#[ignore = "needs redis-server"]
fn no_view_is_lost_and_the_server_is_left_empty() {
    let server = test_servers::Server::start();
    grow(&server.url()).unwrap();
    assert_eq!(server.query::<usize>("DBSIZE"), 0);
}
