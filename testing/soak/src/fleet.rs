//! Two instances of a service that share a server through near caches, and a follower of that server.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use fastrand::Rng;
use slotwise::{
    Cache, Client, Cluster,
    redis::{Follower, Value},
    remote::Options,
};
use test_servers::Server;

/// The soak starves every thread for a while now and then.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Fleet {
    instances: [Client<u64>; 2],
    /// The lowest number that a key still has. Each value is its key's number.
    oldest: AtomicU64,
    follower: Follower,
    _server: Server,
}

impl Fleet {
    pub fn new() -> Self {
        let server = Server::start();
        let options = || Options::new(server.url()).timeout(PATIENCE);
        let instance = || Cluster::builder().time_to_live(Duration::from_secs(10));
        Self {
            instances: [(); 2].map(|()| instance().connect(options().near_cache(1000)).unwrap()),
            oldest: AtomicU64::new(0),
            follower: Follower::start(options(), &Cache::<Value>::new(1000)).unwrap(),
            _server: server,
        }
    }

    pub fn call(&self, rng: &mut Rng) {
        let client = &self.instances[rng.usize(..2)];
        let key = self.oldest.fetch_add(1, Relaxed) / 8 + 1e4_f64.powf(rng.f64()) as u64;
        match rng.u8(..8) {
            0 => client.insert(key, key).unwrap(),
            1 => _ = client.remove(key).unwrap(),
            2..5 => assert_eq!(client.get_or_insert_with(key, || key).unwrap(), key),
            _ => assert_eq!(client.get(key).unwrap().unwrap_or(key), key),
        }
    }

    pub fn audit(&self) {
        self.follower.catch_up(PATIENCE).unwrap();
        println!("{:?}\n{:?}", self.instances[0].remote_stats(), self.follower.status().unwrap());
    }
}
