//! `slotwise serve`: a whole Redis Cluster in one process.

mod folder;
mod network;

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
    sync::mpsc,
    time::Duration,
};

use bytesize::ByteSize;
use clap::value_parser;
use slotwise_core::Result;
use slotwise_redis::{Endpoint, EndpointBuilder, Rdb, Value, rdb};
use slotwise_router::Cluster;

use crate::data_file::{self, DataFile, SkipArgs};

/// Run a Redis Cluster in this process, until Ctrl-C or SIGTERM
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    network: network::Args,
    /// How many masters share the slots [default: 3]
    #[arg(long, value_name = "N")]
    shards: Option<usize>,
    /// How many replicas each master has [default: 0]
    #[arg(long, value_name = "N")]
    replicas: Option<usize>,
    /// How long a node may be silent before it counts as failed: 10 ms to an hour
    #[arg(long, default_value_t = 1000, value_name = "MS", value_parser = value_parser!(u64).range(1..))]
    node_timeout: u64,
    /// Evict keys to keep each shard under this size, such as 256MiB or 2GB
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<ByteSize>,
    /// The memory that each node's scripts may use
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    script_memory: ByteSize,
    /// How long a script may run
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u64).range(1..))]
    script_timeout: u64,
    /// An RDB file, an append-only file or folder, a snapshot or - for standard input, to load before any port answers
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
    #[command(flatten)]
    skip: SkipArgs,
    #[command(flatten)]
    folder: folder::Args,
}

pub fn run(args: &Args) -> Result<()> {
    let mut cluster = Cluster::<Value>::builder()
        .shards(args.shards.unwrap_or(3))
        .replicas(args.replicas.unwrap_or(0))
        .node_timeout(Duration::from_millis(args.node_timeout))
        .codec(Rdb);
    cluster = match args.max_memory {
        Some(ByteSize(bytes)) => {
            cluster.max_memory(bytes.try_into().unwrap_or(usize::MAX), |_, value| value.weight())
        }
        // The replication backlog needs the weights even so.
        None => cluster.max_bytes(usize::MAX, |_, value| value.weight()),
    };
    let mut endpoint = (args.network.endpoint()?)
        .script_memory(args.script_memory.0.try_into().unwrap_or(usize::MAX))
        .script_timeout(Duration::from_secs(args.script_timeout));
    let cluster = folder::open(cluster, args)?;
    if let Some(path) = &args.load {
        let file = DataFile::open(path, args.skip)?;
        if file.is_rdb() {
            let about = file.read(|_| Ok(()))?;
            data_file::warn_of(&about.skipped);
            endpoint = about.libraries.into_values().fold(endpoint, EndpointBuilder::library);
        }
        let (report, _) = rdb::load(&cluster.client(), &file.input.path, args.skip.into())
            .map_err(|error| file.input.explain(error))?;
        if report.no_room > 0 {
            eprintln!("warning: {} keys were left out to stay under --max-memory", report.no_room);
        }
        _ = writeln!(
            io::stdout(),
            "Loaded {} keys. {} had expired.\n",
            report.loaded,
            report.expired
        );
    }

    // Each client takes a file descriptor. If the limit cannot be raised, those past it are refused.
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let (stop, stopped) = mpsc::channel();
    ctrlc::set_handler(move || _ = stop.send(())).map_err(io::Error::other)?;
    let endpoint = endpoint.start(&cluster)?;
    // Clients are served even if nobody reads our output.
    _ = io::stdout().write_all(greeting(args, &cluster, &endpoint).as_bytes());
    _ = stopped.recv();
    drop(endpoint);
    cluster.folder_status().map_or(Ok(()), |_| cluster.sync())
}

fn greeting(args: &Args, cluster: &Cluster<Value, Rdb>, endpoint: &Endpoint) -> String {
    let (topology, mut text) = (cluster.topology(), String::new());
    for shard in &topology.shards {
        text += &format!("{shard}\n");
        for node in topology.nodes.iter().filter(|node| node.shard == shard.id) {
            if let Some(address) = endpoint.address_of(node.id) {
                text += &format!("  {:7}  {address}  {}\n", node.role, node.id);
            }
        }
    }
    let port = endpoint.addresses().first().map_or(args.network.port, SocketAddr::port);
    text + &format!("\nReady. Try: {}\n", args.network.example(port))
}
