//! Several processes on one server, and then none.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant, SystemTime},
};

use clap::ValueEnum;
use slotwise::{Client, remote};
use test_servers::Server;
use tokio::{runtime::Runtime, task::JoinSet};

use crate::{
    Result,
    table::{Table, three_digits},
};

const WRITES: u64 = 2000;
const PROCESSES: usize = 8;
const TASKS: usize = 64;

#[derive(clap::Args)]
pub struct Instance {
    job: Job,
    url: String,
}

#[derive(Clone, Copy, ValueEnum)]
enum Job {
    /// Prints when it first saw each version of a key.
    Watch,
    /// Misses one key with many tasks, and prints how often it loaded.
    Load,
}

fn connect(url: &str) -> Result<Client<u64>> {
    Ok(remote::connect(remote::Options::new(url).near_cache(100))?)
}

fn micros() -> Result<u64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64)
}

impl Instance {
    pub fn run(&self) -> Result {
        let client = connect(&self.url)?;
        let wait_for = |key, value| -> Result {
            while client.get(key)? < Some(value) {
                thread::yield_now();
            }
            Ok(())
        };
        println!("0");
        if let Job::Watch = self.job {
            for version in 1..=WRITES {
                wait_for("version", version)?;
                println!("{}", micros()?);
            }
            return Ok(());
        }
        wait_for("start", 1)?;
        let load = |_| {
            let client = client.clone().into_async();
            let loader = || async {
                tokio::time::sleep(Duration::from_millis(200)).await;
                1
            };
            async move { client.get_or_insert_with("cold", loader).await }
        };
        let values = Runtime::new()?
            .block_on(async { JoinSet::from_iter((0..TASKS).map(load)).join_all().await });
        values.into_iter().collect::<slotwise::Result<Vec<_>>>()?;
        println!("{}", client.stats()?.loads);
        Ok(())
    }
}

/// Starts an instance, and waits until it is connected. Gives the numbers that it prints.
fn start(job: &str, server: &Server) -> Result<impl FnMut() -> Result<u64> + use<>> {
    let mut command = Command::new(env::current_exe()?);
    let mut child =
        command.args(["instance", job, &server.url()]).stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().ok_or("no output")?).lines();
    thread::spawn(move || child.wait());
    let mut next = move || Ok(lines.next().ok_or("an instance has failed")??.parse()?);
    next().map(|_| next)
}

pub fn run(mut server: Server) -> Result {
    let (client, mut seen_at) = (connect(&server.url())?, start("watch", &server)?);
    let mut delays = Vec::new();
    for version in 1..=WRITES {
        client.insert("version", version)?;
        let replied_at = micros()?;
        delays.push(seen_at()?.saturating_sub(replied_at) as f64);
    }
    delays.sort_by(f64::total_cmp);

    let mut instances =
        (0..PROCESSES).map(|_| start("load", &server)).collect::<Result<Vec<_>>>()?;
    client.insert("start", 1)?;
    let loads = instances.iter_mut().map(|loads| loads()).sum::<Result<u64>>()?;

    server.kill();
    let cost = |call: &dyn Fn() -> bool| {
        let start = Instant::now();
        assert!((0..100_000).all(|_| call()), "it should fail");
        three_digits(start.elapsed().as_secs_f64() * 10.0)
    };
    let table = Table::start("Several processes, and an outage", ["figure".into()]);
    table.row("µs until seen, median", [three_digits(delays[delays.len() / 2])]);
    table.row("µs until seen, p99", [three_digits(delays[delays.len() * 99 / 100])]);
    table.row(&format!("loads, {PROCESSES} x {TASKS} tasks"), [loads.to_string()]);
    table.row("µs a get, breaker open", [cost(&|| client.get("unread").is_err())]);
    table.row("µs a removal", [cost(&|| client.remove("unread").is_err())]);
    table.row(
        "µs a load",
        [cost(&|| client.try_get_or_insert_with("unread", || Err(())).is_ok_and(|it| it.is_err()))],
    );
    Ok(())
}
