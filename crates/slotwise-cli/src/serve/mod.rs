//! `slotwise serve`: a whole Redis Cluster in one process.

mod folder;

use std::{
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::mpsc,
    time::Duration,
};

use bytesize::ByteSize;
use clap::value_parser;
use slotwise_core::Result;
use slotwise_redis::{Endpoint, Rdb, Value, rdb};
use slotwise_router::Cluster;

use crate::{
    address,
    data_file::{self, SkipArgs},
};

/// Run a Redis Cluster in this process, until Ctrl-C or SIGTERM
#[derive(clap::Args)]
pub struct Args {
    /// The first node's port. The others follow it; 0 takes free ports
    #[arg(long, default_value_t = 7000)]
    port: u16,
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
    /// The address to listen on. Any but loopback needs a password
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into(), value_name = "IP")]
    bind: IpAddr,
    /// What clients must give with AUTH
    #[arg(long, env = "SLOTWISE_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// An RDB file or a snapshot, to load before any port answers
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
    let cluster = folder::open(cluster, args)?;
    if let Some(path) = &args.load {
        address::expect_file(path)?;
        let (report, skipped) = rdb::load(&cluster.client(), path, args.skip.into())?;
        data_file::warn_of(&skipped);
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
    let mut endpoint = Endpoint::builder().bind(args.bind).port(args.port);
    if let Some(password) = &args.password {
        endpoint = endpoint.password(password);
    }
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
    let host = match args.bind {
        IpAddr::V4(Ipv4Addr::LOCALHOST | Ipv4Addr::UNSPECIFIED) => String::new(),
        ip if ip.is_unspecified() => " -h ::1".into(),
        ip => format!(" -h {ip}"),
    };
    let port = endpoint.addresses().first().map_or(args.port, SocketAddr::port);
    let login = if args.password.is_some() { " --askpass" } else { "" };
    text + &format!("\nReady. Try: redis-cli -c{host} -p {port}{login}\n")
}
