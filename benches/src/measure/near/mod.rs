//! A near cache on loopback, beside a `Cache` and the `redis` crate's multiplexed connection.

mod fleet;

use std::{
    hint::black_box,
    num::NonZero,
    sync::Arc,
    time::{Duration, Instant},
};

use cpu_time::ProcessTime;
pub use fleet::Instance;
use redis::{
    AsyncCommands, AsyncConnectionConfig, aio::MultiplexedConnection, caching::CacheConfig,
};
use slotwise::{
    Cache, Client, Cluster,
    remote::{self, AsyncClient},
};
use test_servers::Server;
use tokio::{runtime::Runtime, task::JoinSet};

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::{interleave, rate},
    workload::{Access, abbreviate},
};

const LIFETIME: Duration = Duration::from_secs(3600);

/// Calls of a task between two readings of the clock, after which it lets the others run.
const CHUNK: usize = 32;

/// One side of a comparison between tasks.
#[derive(Clone)]
enum Side {
    Slotwise(AsyncClient<u64>),
    /// With the bytes that slotwise stores.
    Redis(MultiplexedConnection, Arc<[u8]>),
}

/// What tasks do.
#[derive(Clone)]
struct Load {
    stream: Arc<[String]>,
    tasks: usize,
    writes_one_in: Option<u32>,
}

struct Bench<'a> {
    options: &'a Options,
    runtime: Runtime,
    server: Server,
}

pub fn run(options: &Options) -> Result {
    let bench = Bench { options, runtime: Runtime::new()?, server: Server::start() };
    let parts =
        [("hits", Bench::hits as fn(_) -> _), ("zipf", Bench::mixed), ("cpu", Bench::server_reads)];
    parts.iter().filter(|(name, _)| options.wants(name)).try_for_each(|(_, part)| part(&bench))?;
    if options.wants("fleet") { fleet::run(bench.server) } else { Ok(()) }
}

fn key(id: usize) -> String {
    format!("user:{id}:profile")
}

impl Bench<'_> {
    fn client(&self, near_entries: Option<usize>) -> Result<Client<u64>> {
        let options = remote::Options::new(self.server.url());
        Ok(remote::connect(near_entries.into_iter().fold(options, remote::Options::near_cache))?)
    }

    fn redis(&self, cached_entries: Option<usize>) -> Result<Side> {
        let mut config =
            AsyncConnectionConfig::new().set_response_timeout(None).set_pipeline_buffer_size(512);
        let mut url = self.server.url();
        if let Some(size) = cached_entries.and_then(NonZero::new) {
            config = config.set_cache_config(CacheConfig::new().set_size(size));
            url += "?protocol=resp3";
        }
        let client = redis::Client::open(url)?;
        let connection =
            self.runtime.block_on(client.get_multiplexed_async_connection_with_config(&config))?;
        Ok(Side::Redis(connection, self.server.query::<Vec<u8>>(("GET", key(0))).into()))
    }

    fn fill(&self, keys: usize) -> Result<Vec<String>> {
        let keys = Vec::from_iter((0..keys).map(key));
        let client = Cluster::builder().time_to_live(LIFETIME).connect(self.server.url())?;
        self.server.run("FLUSHALL");
        client.insert_many(keys.iter().map(|key| (key, 7_u64)))?;
        Ok(keys)
    }

    fn hits(&self) -> Result {
        let columns = [
            "Cache",
            "near",
            "near, async",
            "redis cache",
            "near/Cache",
            "async/Cache",
            "async/redis",
        ];
        let table =
            Table::start("Millions of hits a second, on one thread", columns.map(String::from));
        for count in [10_000, 100_000] {
            let (keys, cache) = (self.fill(count)?, Cache::new(2 * count));
            let (client, redis) = (self.client(Some(2 * count))?, self.redis(Some(4 * count))?);
            cache.insert_many(keys.iter().map(|key| (key, 7_u64)))?;
            client.get_many(&keys)?;
            let sides = [Side::Slotwise(client.clone().into_async()), redis];
            let warm = |keys: &[String]| {
                let (mut side, keys) = (sides[1].clone(), keys.to_vec());
                async move { side.call_each(&keys, None).await }
            };
            self.runtime.block_on(async {
                JoinSet::from_iter(keys.chunks(500).map(warm)).join_all().await
            });
            let (stream, turn) = (Access::Zipf.stream(count, key), self.options.turn());
            let rates = interleave(&[0, 1, 2, 3], self.options, |&entrant| match entrant {
                0 => rate(&stream, 1, turn, |keys| {
                    keys.iter().for_each(|it| _ = black_box(cache.get(it)))
                }),
                1 => rate(&stream, 1, turn, |keys| {
                    keys.iter().for_each(|it| _ = black_box(client.get(it)))
                }),
                _ => rate(&stream, 1, turn, |keys| {
                    self.runtime.block_on(sides[entrant - 2].clone().call_each(keys, None))
                }),
            });
            let ratios =
                [(1, 0), (2, 0), (2, 3)].map(|(a, b)| format!("{:.2}x", rates[a] / rates[b]));
            table.row(
                &format!("{} keys", abbreviate(count)),
                rates.into_iter().map(three_digits).chain(ratios),
            );
        }
        Ok(())
    }

    fn mixed(&self) -> Result {
        let title = "Thousands of calls a second: Zipf over 10,000 keys, with 1% writes";
        let table = Table::start(title, ["near", "redis", "ratio"].map(String::from));
        let (keys, client) = (self.fill(10_000)?, self.client(Some(20_000))?);
        client.get_many(&keys)?;
        let sides = [Side::Slotwise(client.into_async()), self.redis(None)?];
        for tasks in [1, 16, 256] {
            let load = Load {
                stream: Access::Zipf.stream(keys.len(), key).into(),
                tasks,
                writes_one_in: Some(100),
            };
            let rates = interleave(&sides, self.options, |side| self.turn(side, &load).0 / 1e3);
            let ratio = format!("{:.1}x", rates[0] / rates[1]);
            table
                .row(&format!("{tasks} tasks"), rates.into_iter().map(three_digits).chain([ratio]));
        }
        Ok(())
    }

    fn server_reads(&self) -> Result {
        let title = "Microseconds of CPU for a read that goes to the server, at 256 tasks";
        let table = Table::start(title, ["slotwise", "redis", "ratio"].map(String::from));
        let stream = Access::Uniform.stream(self.fill(100_000)?.len(), key).into();
        let load = Load { stream, tasks: 256, writes_one_in: None };
        for (label, near_entries) in
            [("no near cache", None), ("a near cache that misses", Some(100))]
        {
            let sides =
                [Side::Slotwise(self.client(near_entries)?.into_async()), self.redis(None)?];
            let costs = interleave(&sides, self.options, |side| self.turn(side, &load).1 * 1e6);
            let ratio = format!("{:.2}x", costs[0] / costs[1]);
            table.row(label, costs.into_iter().map(three_digits).chain([ratio]));
        }
        Ok(())
    }

    /// Calls a second, and seconds of this process's CPU a call.
    fn turn(&self, side: &Side, load: &Load) -> (f64, f64) {
        let (start, cpu, time) = (Instant::now(), ProcessTime::now(), 10 * self.options.turn());
        let task = |_| {
            let (mut side, Load { stream, writes_one_in, .. }) = (side.clone(), load.clone());
            async move {
                let mut calls = 0;
                while start.elapsed() < time {
                    let keys = &stream[fastrand::usize(..stream.len() - CHUNK)..][..CHUNK];
                    side.call_each(keys, writes_one_in).await;
                    tokio::task::yield_now().await;
                    calls += CHUNK;
                }
                calls
            }
        };
        let counts = self
            .runtime
            .block_on(async { JoinSet::from_iter((0..load.tasks).map(task)).join_all().await });
        let calls = counts.iter().sum::<usize>() as f64;
        (calls / start.elapsed().as_secs_f64(), cpu.elapsed().as_secs_f64() / calls)
    }
}

impl Side {
    async fn call_each(&mut self, keys: &[String], writes_one_in: Option<u32>) {
        for key in keys {
            match (&mut *self, writes_one_in.is_some_and(|count| fastrand::u32(..count) == 0)) {
                (Self::Slotwise(it), false) => assert_eq!(it.get(key).await.unwrap(), Some(7)),
                (Self::Slotwise(it), true) => it.insert_with_ttl(key, 7, LIFETIME).await.unwrap(),
                (Self::Redis(it, bytes), false) => {
                    assert_eq!(it.get::<_, Vec<u8>>(key).await.unwrap(), **bytes)
                }
                (Self::Redis(it, bytes), true) => {
                    it.set_ex(key, &**bytes, LIFETIME.as_secs()).await.unwrap()
                }
            }
        }
    }
}
