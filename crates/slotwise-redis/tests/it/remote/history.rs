//! A checked history of several instances, while their servers reshard, fail over and restart.
//!
//! One instance writes rising versions. No other may read a version that was replaced longer ago than
//! the bound on staleness, or one whose invalidation has arrived.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use slotwise_redis::remote::Options;
use slotwise_router::Client;
use test_servers::{Relay, Server, Setup, wait_until};

use super::{OnDrop, move_slot, service};

const BOUND: Duration = Duration::from_millis(300);
const KEYS: [&str; 4] = ["{hello}a", "{hello}b", "{foo}a", "{bar}a"];

#[derive(Default)]
struct History {
    /// For each key, its acknowledged versions and when that was.
    writes: [Mutex<Vec<(u64, Instant)>>; KEYS.len()],
    is_over: AtomicBool,
    /// When the last round began in which each reader read every key.
    rounds: [Mutex<Option<Instant>>; 2],
    unread: AtomicU64,
    stale_reads: Mutex<Vec<String>>,
}

impl History {
    fn write(&self, client: &Client<u64>) {
        for version in (1..).take_while(|_| !self.is_over.load(SeqCst)) {
            let index = version as usize % KEYS.len();
            if client.insert(KEYS[index], version).is_ok() {
                self.writes[index].lock().unwrap().push((version, Instant::now()));
            }
            // A write whose outcome is unknown must not land after the next.
            while client.ttl(KEYS[index]).is_err() && !self.is_over.load(SeqCst) {
                thread::yield_now();
            }
        }
    }

    fn acknowledged(&self, index: usize, before: Instant) -> u64 {
        let writes = self.writes[index].lock().unwrap();
        writes[..writes.partition_point(|write| write.1 < before)].last().map_or(0, |write| write.0)
    }

    /// With one node, any reply that the server sent after a write comes behind its invalidation.
    fn read(&self, client: &Client<u64>, reader: usize, has_one_node: bool) {
        while !self.is_over.load(SeqCst) {
            let start = Instant::now();
            let has_caught_up = client.peek(("unread", self.unread.fetch_add(1, SeqCst))).is_ok();
            let before = if has_one_node && has_caught_up { start } else { start - BOUND };
            let read = |(index, key)| {
                let version = client.get(key).ok()?.unwrap_or(0);
                let least = self.acknowledged(index, before);
                let stale = (version < least).then(|| format!("{key}: {version} after {least}"));
                self.stale_reads.lock().unwrap().extend(stale);
                Some(())
            };
            if KEYS.into_iter().enumerate().cycle().take(4 * KEYS.len()).filter_map(read).count()
                == 4 * KEYS.len()
            {
                *self.rounds[reader].lock().unwrap() = Some(start);
            }
        }
    }

    /// Returns once every key has been written, and every reader has read it after the bound.
    fn settle(&self) {
        let start = Instant::now();
        let is_written = |writes: &Mutex<Vec<(u64, Instant)>>| {
            writes.lock().unwrap().last().is_some_and(|it| it.1 > start)
        };
        wait_until("every key is written", || self.writes.iter().all(is_written));
        let end = Instant::now() + BOUND;
        wait_until("every key is read", || {
            self.rounds.iter().all(|it| *it.lock().unwrap() > Some(end))
        });
    }
}

/// Runs `faults`, which is given a way to let the instances settle. Returns the stale reads.
fn check(
    writer_url: &str,
    url: &str,
    has_one_node: bool,
    faults: impl FnOnce(&dyn Fn()),
) -> Vec<String> {
    let (history, writer) = (&History::default(), service(writer_url));
    let readers = [(); 2].map(|()| service(Options::new(url).max_staleness(BOUND)));
    thread::scope(|scope| {
        let _stop = OnDrop(|| history.is_over.store(true, SeqCst));
        scope.spawn(|| history.write(&writer));
        for (number, reader) in readers.iter().enumerate() {
            scope.spawn(move || history.read(reader, number, has_one_node));
        }
        history.settle();
        faults(&|| history.settle());
    });
    assert!(readers.iter().all(|reader| reader.remote_stats().near_hits > 0));
    std::mem::take(&mut history.stale_reads.lock().unwrap())
}

/// A killed process has still handed its log to the system.
fn lasting() -> Setup {
    Setup::new().set("appendonly", "yes").set("appendfsync", "no")
}

#[test]
#[ignore = "needs redis-server"]
fn no_read_is_stale_through_cuts_stalls_and_restarts() {
    let mut server = lasting().server();
    let relay = Relay::to(&server);
    let stale = check(&server.url(), &relay.url(), true, |settle| {
        relay.cut();
        settle();
        relay.stall(true);
        let start = Instant::now();
        wait_until("the bound has passed twice", || start.elapsed() > 2 * BOUND);
        relay.stall(false);
        settle();
        server.restart();
        settle();
    });
    assert_eq!(stale.first(), None);
}

#[test]
#[ignore = "needs redis-server"]
fn no_read_is_stale_through_reshards_failovers_and_restarts() {
    let mut servers = lasting().cluster(2, 1);
    let url = servers.nodes[1].url();
    let stale = check(&url, &url, false, |settle| {
        for (from, to) in [(0, 1), (1, 0)] {
            move_slot(&servers, "hello", from, to);
            settle();
        }
        servers.nodes[2].run(("CLUSTER", "FAILOVER"));
        wait_until("the replica is the master", || {
            servers.nodes[2].query::<String>(("INFO", "replication")).contains("role:master")
        });
        settle();
        servers.nodes[1].restart();
        settle();
    });
    assert_eq!(stale.first(), None);
}

#[test]
#[ignore = "needs redis-server"]
fn the_check_fails_without_invalidations() {
    let server = Server::start();
    let relay = Relay::to(&server);
    relay.turn_tracking_off();
    for has_one_node in [true, false] {
        wait_until("a read is stale", || {
            server.run("FLUSHALL");
            !check(&server.url(), &relay.url(), has_one_node, |settle| settle()).is_empty()
        });
    }
}
