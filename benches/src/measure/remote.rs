//! Moving keys to real servers, beside `redis-cli --cluster reshard` on the same servers.

use std::{env, process::Command, time::Instant};

use slotwise::{Cluster, cluster::SlotSet, remote::RemoteShard};
use test_servers::{Server, wait_until};

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::median,
};

const KEYS: usize = 500_000;
/// The slots that redis-cli moves in one round. Its rate does not depend on how many.
const RESHARDED: usize = 256;

const ROWS: [&str; 7] = [
    "reshard",
    "reshard, pipeline 1000",
    "slots out",
    "slots back",
    "copy server to cluster",
    "copy cluster to file",
    "copy file to cluster",
];

pub fn run(options: &Options) -> Result {
    let (server, servers) = (Server::start(), test_servers::Cluster::start(3));
    server.run(("DEBUG", "POPULATE", KEYS));
    let rounds = (0..options.rounds.get()).map(|_| round(&server, &servers));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    let rate = |row: usize| median(rounds.iter().map(|rates| rates[row]).collect());

    let title = format!("Thousands of keys a second, with {KEYS} small keys and three masters");
    let table =
        Table::start(&title, ["keys/s", "over reshard", "over pipeline 1000"].map(String::from));
    for (row, label) in ROWS.into_iter().enumerate() {
        let over = |theirs| format!("{:.1}x", rate(row) / rate(theirs));
        table.row(label, [three_digits(rate(row) / 1000.0), over(0), over(1)]);
    }
    Ok(())
}

/// Keys a second for each of [`ROWS`]. The cluster is empty before and after.
fn round(server: &Server, servers: &test_servers::Cluster) -> Result<[f64; 7]> {
    let url = servers.nodes[0].url();
    let cluster: Cluster<u64> = Cluster::builder().shards(3).build()?;
    cluster
        .client()
        .insert_many((0..KEYS as u64).map(|number| (format!("key:{number}"), number)))?;
    let remote = cluster.add_remote(RemoteShard::connect(&url)?)?;
    let out = rate(|| Ok(cluster.move_slots(SlotSet::all(), remote)?.keys_moved))?;
    let (plain, tuned) = (reshard(servers, 10)?, reshard(servers, 1000)?);
    let back = rate(|| Ok(cluster.drain(remote)?.keys_moved))?;

    let file = server.save().with_file_name("backup.rdb").display().to_string();
    let program = env::current_exe()?.with_file_name("slotwise");
    let copy = |from: &str, to: &str| {
        rate(|| {
            succeed(Command::new(&program).args(["copy", from, to, "--overwrite"])).map(|()| KEYS)
        })
    };
    let empty = || {
        assert_eq!(servers.key_count(), KEYS);
        servers.nodes.iter().for_each(|node| node.run("FLUSHALL"));
    };
    let (to_cluster, to_file) = (copy(&server.url(), &url)?, copy(&url, &file)?);
    empty();
    let from_file = copy(&file, &url)?;
    empty();
    Ok([plain, tuned, out, back, to_cluster, to_file, from_file])
}

/// Moves slots from the first master to the second. redis-cli's default pipeline is 10.
fn reshard(servers: &test_servers::Cluster, pipeline: usize) -> Result<f64> {
    let (source, check) = (&servers.nodes[0], || {
        let mut command = Command::new("redis-cli");
        succeed(command.args(["--cluster", "check", &servers.nodes[0].address()])).is_ok()
    });
    wait_until("the nodes agree", check);
    let before: usize = source.query("DBSIZE");
    rate(|| {
        let mut command = Command::new("redis-cli");
        command.args(["--cluster", "reshard", &source.address(), "--cluster-yes"]);
        command.args(["--cluster-from", &servers.id(0), "--cluster-to", &servers.id(1)]);
        command.args([
            "--cluster-slots",
            &RESHARDED.to_string(),
            "--cluster-pipeline",
            &pipeline.to_string(),
        ]);
        succeed(&mut command).map(|()| before - source.query::<usize>("DBSIZE"))
    })
}

fn rate(move_keys: impl FnOnce() -> Result<usize>) -> Result<f64> {
    let start = Instant::now();
    Ok(move_keys()? as f64 / start.elapsed().as_secs_f64())
}

fn succeed(command: &mut Command) -> Result {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.success() { Ok(()) } else { Err(format!("{program} failed: {said}").into()) }
}
