//! The endpoint beside a real server, both driven by `redis-benchmark`.

use std::{process::Command, time::Instant};

use slotwise::{
    Cluster,
    redis::{Endpoint, Value},
};
use test_servers::redis;

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::{interleave, median},
};

pub fn run(options: &Options) -> Result {
    start_up(options)?;
    let cluster = Cluster::<Value>::builder().shards(1).build()?;
    let endpoint = Endpoint::start(&cluster)?;
    let real = test_servers::Cluster::start(1);
    let ports = [endpoint.addresses()[0].port(), real.nodes[0].port()];
    // So that nearly every GET hits, and a missing program is an error rather than a row of NaN.
    for port in ports {
        requests_a_second(port, "SET", 64, 500_000)?;
    }

    let columns = ["slotwise", "redis-server", "ratio"].map(String::from);
    let table = Table::start("redis-benchmark, thousands of requests a second", columns);
    for (pipeline, requests) in [(1, 50_000), (16, 400_000)] {
        for command in ["SET", "GET"] {
            let label = format!("{command} pipeline {pipeline}");
            if options.wants(&label) {
                let rates = interleave(&ports, options, |&port| {
                    requests_a_second(port, command, pipeline, requests).unwrap_or(f64::NAN)
                });
                let ratio = format!("{:.2}x", rates[0] / rates[1]);
                table.row(&label, rates.iter().map(|rate| three_digits(rate / 1e3)).chain([ratio]));
            }
        }
    }
    Ok(())
}

/// From nothing to the reply to a first write.
fn start_up(options: &Options) -> Result {
    let once = |_| -> Result<f64> {
        let start = Instant::now();
        let cluster = Cluster::<Value>::builder().shards(3).replicas(1).build()?;
        let endpoint = Endpoint::start(&cluster)?;
        let client = redis::Client::open(format!("redis://{}", endpoint.addresses()[0]))?;
        redis::cmd("SET").arg("bar").arg(1).exec(&mut client.get_connection()?)?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    let times = (0..options.rounds.get()).map(once).collect::<Result<Vec<_>>>()?;
    let table =
        Table::start("Starting a served cluster, ms", ["first", "median"].map(String::from));
    table.row("3 shards, 1 replica each", [times[0], median(times)].map(three_digits));
    Ok(())
}

fn requests_a_second(port: u16, command: &str, pipeline: usize, requests: usize) -> Result<f64> {
    let arguments = format!(
        "-h 127.0.0.1 -p {port} -t {command} -P {pipeline} -n {requests} -c 50 -r 100000 --csv"
    );
    let output = Command::new("redis-benchmark").args(arguments.split(' ')).output();
    let output = output.map_err(|error| format!("cannot run redis-benchmark: {error}"))?;
    let csv = String::from_utf8(output.stdout)?;
    let rate = csv.lines().last().and_then(|line| line.split(',').nth(1));
    Ok(rate.ok_or("redis-benchmark gave no result")?.trim_matches('"').parse()?)
}
