//! Measures slotwise beside other caches and concurrent maps, and prints Markdown tables.
//!
//! Each measure is one file in `measure/` with a `run` function, and one variant of [`Measure`].

#![forbid(unsafe_code)]

mod lineup;
mod measure;
mod options;
mod plot;
mod table;
mod timing;
mod workload;

use std::{error::Error, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use options::Options;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Measures slotwise beside quick_cache, moka, DashMap, papaya and scc.
#[derive(Parser)]
struct Arguments {
    /// With none: every measure that needs no input, which takes several minutes.
    #[command(subcommand)]
    measure: Option<Measure>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Measure {
    /// Reads and overwrites, by number of keys, key shape, threads and access pattern.
    Throughput,
    /// Deadlines, 1 KiB values, integer keys, one hot key, one hot tag, and 32 threads.
    Special,
    /// Reads with a derived key of two integers, against reads with a text key.
    TypedKeys,
    /// Batches of 64 lookups, against each peer's loop.
    GetMany,
    /// Get, and insert on a miss, with ten times more keys than fit.
    Churn,
    /// `Eviction::Lru` beside moka's LRU.
    Lru,
    /// Creating, clearing and walking a cache of a few entries.
    Small,
    /// A Client beside a Cache, a reshard, and the pause of a hand-over.
    Router,
    /// Resident bytes an entry after tenfold turnover.
    Memory,
    /// Resident bytes after 3 million insert-then-remove pairs.
    Pairs,
    /// Total time and slowest insert while growing to 2 million keys, spread or under one tag.
    Growth,
    /// Percentiles of the time of single calls.
    Latency,
    /// A two-key transaction against one update, and a hit through a loader against a get.
    Features,
    /// Saving, loading and moving a million entries and ten million, beside inserting them.
    Snapshot,
    /// A cache with a folder beside one without, fjall and redb.
    #[cfg(feature = "folder")]
    Folder,
    /// The endpoint beside the redis-server on PATH, under redis-benchmark.
    Resp,
    /// `slotwise copy --follow`: the full sync, the rate and the lag.
    Follow,
    /// Writes to a cluster with one replica a shard, against one with none.
    Replication,
    /// Simulated time from a master's death to the next write.
    Failover,
    /// Simulated time and messages until 6 to 200 nodes agree.
    Gossip,
    /// Moving slots to real servers, and `slotwise copy`, beside `redis-cli --cluster reshard`.
    /// It needs those on PATH, and the `slotwise` program beside this one.
    #[cfg(feature = "remote")]
    Remote,
    /// A near cache beside a Cache and the `redis` crate, with the redis-server on PATH.
    #[cfg(feature = "remote")]
    Near,
    /// Another instance of a service, for that measure.
    #[cfg(feature = "remote")]
    #[command(hide = true)]
    Instance(measure::near::Instance),
    /// Hit ratios on recorded traces.
    HitRatio {
        /// A folder of NAME.txt.gz files of one key a line.
        traces: PathBuf,
    },
    /// One memory measurement, in a process that has done nothing else.
    #[command(hide = true)]
    Resident(measure::memory::Probe),
}

impl Measure {
    const SELF_CONTAINED: &[Self] = &[
        Self::Throughput,
        Self::Special,
        Self::TypedKeys,
        Self::GetMany,
        Self::Churn,
        Self::Lru,
        Self::Small,
        Self::Router,
        Self::Memory,
        Self::Pairs,
        Self::Growth,
        Self::Latency,
        Self::Replication,
        Self::Failover,
        Self::Gossip,
        Self::Features,
        Self::Snapshot,
    ];

    fn run(&self, options: &Options) -> Result {
        match self {
            Self::Throughput => measure::throughput::run(options),
            Self::Special => measure::special::run(options),
            Self::TypedKeys => measure::typed_keys::run(options),
            Self::GetMany => measure::get_many::run(options),
            Self::Churn => measure::churn::run(options),
            Self::Lru => measure::lru::run(options),
            Self::Small => measure::small::run(options),
            Self::Router => measure::router::run(options),
            Self::Memory => measure::memory::run_turnover(options),
            Self::Pairs => measure::memory::run_pairs(options),
            Self::Growth => measure::growth::run(options),
            Self::Latency => measure::latency::run(options),
            Self::Features => measure::features::run(options),
            Self::Snapshot => measure::snapshot::run(options),
            #[cfg(feature = "folder")]
            Self::Folder => measure::folder::run(options),
            Self::Follow => measure::follow::run(options),
            Self::Resp => measure::resp::run(options),
            Self::Replication => measure::replicas::run_writes(options),
            Self::Failover => measure::replicas::run_failover(),
            Self::Gossip => measure::replicas::run_gossip(),
            #[cfg(feature = "remote")]
            Self::Remote => measure::remote::run(options),
            #[cfg(feature = "remote")]
            Self::Near => measure::near::run(options),
            #[cfg(feature = "remote")]
            Self::Instance(instance) => instance.run(),
            Self::HitRatio { traces } => measure::hit_ratio::run(traces, options),
            Self::Resident(probe) => probe.run(),
        }
    }
}

fn main() -> ExitCode {
    let Arguments { measure, options } = Arguments::parse();
    if cfg!(debug_assertions) {
        eprintln!("warning: this is a debug build; measure with --release");
    }
    let outcome = match measure {
        Some(measure) => measure.run(&options),
        None => Measure::SELF_CONTAINED.iter().try_for_each(|measure| measure.run(&options)),
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
