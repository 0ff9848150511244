//! The cache or client that a case runs on.

use std::{
    collections::BTreeSet,
    sync::mpsc::Sender,
    thread,
    time::{Duration, SystemTime},
};

use slotwise::{Cache, Cause, Client, Clock, Cluster, Cursor, ManualClock, Result, Ttl};
use test_disk::TestDisk;
use test_servers::Server;

use super::{resharder::Resharder, sorted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cache,
    Client,
    /// A client whose slots move before each call.
    ReshardedClient,
    /// The first and the last of these with a folder, which must end up with what they hold.
    LoggedCache,
    LoggedClient,
    /// A client whose slots are all on a real server.
    #[cfg(feature = "remote")]
    RemoteClient,
    /// The same, with a near cache, leases, the breaker and the tag index.
    #[cfg(feature = "remote")]
    Service,
}

/// The options that cases set.
#[derive(Clone)]
pub struct Setup {
    pub kind: Kind,
    /// The servers of a remote client, instead of a standalone one of its own.
    #[cfg(feature = "remote")]
    pub url: Option<String>,
    /// A value weighs as many bytes as it says.
    pub max_bytes: Option<usize>,
    pub time_to_live: Option<Duration>,
    pub time_to_idle: Option<Duration>,
    pub refresh_after: Option<Duration>,
    pub stale_if_error: Option<Duration>,
    pub listener: Option<Sender<(u64, Cause)>>,
}

/// Gives either type's builder the options.
macro_rules! configure {
    ($builder:expr, $setup:expr, $clock:expr) => {{
        let mut builder = $builder.seed(7).split_partitions_at(4).clock($clock.clone());
        if let Some(bytes) = $setup.max_bytes {
            builder = builder.max_bytes(bytes, |_, &value| value as usize);
        }
        if let Some(lifetime) = $setup.time_to_live {
            builder = builder.time_to_live(lifetime);
        }
        if let Some(idle) = $setup.time_to_idle {
            builder = builder.time_to_idle(idle);
        }
        if let Some(age) = $setup.refresh_after {
            builder = builder.refresh_after(age);
        }
        if let Some(time) = $setup.stale_if_error {
            builder = builder.stale_if_error(time);
        }
        if let Some(listener) = $setup.listener {
            builder = builder.on_removal(move |_, &value, cause| _ = listener.send((value, cause)));
        }
        builder
    }};
}

impl Setup {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            #[cfg(feature = "remote")]
            url: None,
            max_bytes: None,
            time_to_live: None,
            time_to_idle: None,
            refresh_after: None,
            stale_if_error: None,
            listener: None,
        }
    }

    pub fn build(self) -> Subject {
        // In the year 2200, so that a server's own clock expires nothing first.
        let clock =
            ManualClock::starting_at(SystemTime::UNIX_EPOCH + Duration::from_secs(7_260_000_000));
        let disk =
            matches!(self.kind, Kind::LoggedCache | Kind::LoggedClient).then(TestDisk::default);
        // Reads are not logged, so keys with an idle time may be gone sooner after a restart.
        let compared = disk.clone().filter(|_| self.time_to_idle.is_none());
        if matches!(self.kind, Kind::Cache | Kind::LoggedCache) {
            let builder = configure!(Cache::<u64>::builder(), self, clock);
            let front = Front::Cache(match disk {
                Some(disk) => builder.open_with("folder", disk.options()).unwrap(),
                None => builder.build(),
            });
            return Subject { front, resharder: None, clock, disk: compared, _server: None };
        }
        let builder = configure!(Cluster::<u64>::builder().shards(3), self, clock);
        let cluster = match disk {
            Some(disk) => builder.open_with("folder", disk.options()).unwrap(),
            None => builder.build().unwrap(),
        };
        let front = Front::Client(cluster.client());
        let _server = match self.kind {
            #[cfg(feature = "remote")]
            Kind::RemoteClient | Kind::Service => send_away(&cluster, self.url, self.kind),
            _ => None,
        };
        let moves = matches!(self.kind, Kind::ReshardedClient | Kind::LoggedClient);
        let resharder = moves.then(|| Resharder::new(cluster));
        Subject { front, resharder, clock, disk: compared, _server }
    }
}

#[cfg(feature = "remote")]
fn send_away(cluster: &Cluster<u64>, url: Option<String>, kind: Kind) -> Option<Server> {
    let server = url.is_none().then(Server::start);
    let url = url.or(server.as_ref().map(Server::url)).unwrap();
    let mut options = slotwise::remote::Options::new(url);
    if kind == Kind::Service {
        options = options.near_cache(100).leases(true).breaker(true).index_tags(true);
    }
    let shard = slotwise::remote::RemoteShard::connect(options).unwrap();
    cluster.attach(slotwise::cluster::SlotSet::all(), cluster.add_remote(shard).unwrap()).unwrap();
    server
}

pub enum Front {
    Cache(Cache<u64>),
    Client(Client<u64>),
}

/// Either type, behind the calls in `calls.rs`.
pub struct Subject {
    pub front: Front,
    pub resharder: Option<Resharder>,
    clock: ManualClock,
    disk: Option<TestDisk>,
    _server: Option<Server>,
}

impl Drop for Subject {
    fn drop(&mut self) {
        let Some(disk) = self.disk.take().filter(|_| !thread::panicking()) else { return };
        let builder = Cluster::<u64>::builder().manual().clock(self.clock.clone());
        let next = builder.open_with("folder", disk.after_kill().options()).unwrap().client();
        let found = BTreeSet::from_iter(next.iter().map(Result::unwrap));
        assert_eq!(found, BTreeSet::from_iter(self.entries().unwrap()));
        for (key, _) in found {
            assert_eq!(next.ttl(&key).unwrap(), self.ttl(&key).unwrap());
        }
    }
}

impl Subject {
    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    /// Lets time pass. Cases that run on any slots pass only moments.
    pub fn pass(&self, time: Duration) {
        self.clock.advance(time);
    }

    pub fn assert_left(&self, key: &str, left: Duration) -> Result<()> {
        assert_eq!(self.ttl(key)?, Some(Ttl::Left(left)), "{key}");
        Ok(())
    }

    pub fn without_moves<R>(&self, f: impl FnOnce() -> R) -> R {
        let _pause = self.resharder.as_ref().map(Resharder::pause);
        f()
    }

    pub fn on_threads(&self, count: usize, f: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        thread::scope(|scope| {
            let f = &f;
            let threads: Vec<_> = (0..count).map(|id| scope.spawn(move || f(id))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        })
    }

    /// The distinct keys of a whole scan, sorted.
    pub fn scan_all(&self, count: usize) -> Result<Vec<String>> {
        let (mut keys, mut next) = (Vec::new(), Some(Cursor::START));
        while let Some(cursor) = next {
            let page = self.scan(cursor, count)?;
            keys.extend(page.keys);
            next = page.next;
        }
        let mut keys = sorted(keys);
        keys.dedup();
        Ok(keys)
    }
}
