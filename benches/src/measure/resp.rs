//! The endpoint beside a real server, both driven by `redis-benchmark`.

use std::{process::Command, time::Instant};

use slotwise::{
    Cluster,
    redis::{Endpoint, Rdb, Value},
};
use test_servers::redis;

use super::messages;
use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::{interleave, median},
};

const BLOCKED: usize = 9_900;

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
                table.row(&label, cells(&rates));
            }
        }
    }
    let row = |label: &str, ports: [u16; 2], turn: &dyn Fn(u16) -> Result<f64>| {
        if options.wants(label) {
            table.row(
                label,
                cells(&interleave(&ports, options, |&port| turn(port).unwrap_or(f64::NAN))),
            );
        }
    };
    for (pipeline, requests) in [(1, 50_000), (16, 200_000)] {
        let run = |port, command: &str| {
            benchmark(port, &format!("-P {pipeline} -n {requests} -r 1000 {command}"))
        };
        row(&format!("XADD pipeline {pipeline}"), ports, &|port| {
            run(port, "XADD stream:__rand_int__ * field value")
        });
        if cfg!(feature = "remote") {
            row(&format!("EVALSHA pipeline {pipeline}"), ports, &|port| {
                run(port, &format!("EVALSHA {} 1 limit:__rand_int__ 60000 100", load(port)?))
            });
        }
    }
    row("PUBLISH to 100", ports, &messages::publish);
    #[cfg(feature = "remote")]
    {
        let files = test_servers::Certificates::generate();
        let endpoint = Endpoint::builder()
            .tls(std::fs::read(files.certificate())?, std::fs::read(files.key())?)
            .start(&cluster)?;
        let real = test_servers::Setup::new().tls(&files).cluster(1, 0);
        for command in ["SET", "GET"] {
            let turn = |port| {
                benchmark(
                    port,
                    &format!(
                        "--tls --cacert {} -P 16 -n 400000 -r 100000 -t {command}",
                        files.authority().display()
                    ),
                )
            };
            row(
                &format!("{command} pipeline 16 TLS"),
                [endpoint.addresses()[0].port(), real.nodes[0].port()],
                &turn,
            );
        }
    }
    let label = "SET pipeline 16 logged";
    if options.wants(label) {
        table.row(label, logged_writes(options)?);
    }
    if options.wants("blocked") {
        let table =
            Table::start("Percent of a core", ["no client", "blocked clients"].map(String::from));
        // The clients are in this process too, and so take as many descriptors again.
        let shares = [messages::idle_share(ports[0], 0)?, messages::idle_share(ports[0], BLOCKED)?];
        table.row(&BLOCKED.to_string(), shares.map(|share| three_digits(share * 100.0)));
    }
    Ok(())
}

/// Loads a rate limiter with a fixed window, and gives its name.
fn load(port: u16) -> Result<String> {
    let script = "local count = redis.call('incr', KEYS[1])
        if count == 1 then redis.call('pexpire', KEYS[1], ARGV[1]) end
        return {count <= tonumber(ARGV[2]) and 1 or 0, redis.call('pttl', KEYS[1])}";
    let mut connection = redis::Client::open(("127.0.0.1", port))?.get_connection()?;
    Ok(redis::cmd("SCRIPT").arg(("LOAD", script)).query(&mut connection)?)
}

/// A folder beside `appendonly yes`, with a million keys of 100 bytes. Both flush every second.
fn logged_writes(options: &Options) -> Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    let cluster = Cluster::<Value>::builder().shards(1).codec(Rdb).open(&folder)?;
    let endpoint = Endpoint::start(&cluster)?;
    let real = test_servers::Setup::new().set("appendonly", "yes").cluster(1, 0);
    let ports = [endpoint.addresses()[0].port(), real.nodes[0].port()];
    let set = |&port: &u16| benchmark(port, "-P 16 -n 1000000 -r 1000000 -d 100 -t SET");
    Ok(cells(&interleave(&ports, options, |port| set(port).unwrap_or(f64::NAN))))
}

fn cells(rates: &[f64]) -> Vec<String> {
    let ratio = format!("{:.2}x", rates[0] / rates[1]);
    rates.iter().map(|rate| three_digits(rate / 1e3)).chain([ratio]).collect()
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
    benchmark(port, &format!("-P {pipeline} -n {requests} -r 100000 -t {command}"))
}

fn benchmark(port: u16, arguments: &str) -> Result<f64> {
    let arguments = format!("-h 127.0.0.1 -p {port} -c 50 --csv {arguments}");
    let output = Command::new("redis-benchmark").args(arguments.split(' ')).output();
    let output = output.map_err(|error| format!("cannot run redis-benchmark: {error}"))?;
    let csv = String::from_utf8(output.stdout)?;
    let rate = csv.lines().last().and_then(|line| line.split(',').nth(1));
    Ok(rate.ok_or("redis-benchmark gave no result")?.trim_matches('"').parse()?)
}
