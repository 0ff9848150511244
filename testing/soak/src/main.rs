//! Runs every feature at once on 37 threads. It fails if an invariant breaks, a thread hangs, or
//! resident memory does not stay flat. It needs `redis-server` on the path.
#![forbid(unsafe_code)]

mod bank;
mod churn;
mod durable;
mod fleet;
mod memory;
mod operator;
mod served;

use std::{
    panic, process,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use bank::Bank;
use churn::Churn;
use clap::Parser;
use durable::Durable;
use fastrand::Rng;
use fleet::Fleet;
use served::Served;

/// How long the threads may take to end their last steps.
const PATIENCE: Duration = Duration::from_secs(120);
const REPORTS: u32 = 20;
const SAMPLES_PER_REPORT: u32 = 10;

/// Soaks slotwise, and prints resident memory as it goes.
#[derive(Parser)]
struct Options {
    /// How long to run. Memory takes about a minute to settle.
    #[arg(long, default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

/// Some threads that repeat one step.
struct Job<'a> {
    name: &'static str,
    threads: usize,
    step: Box<dyn Fn(&mut Rng) + Sync + 'a>,
    steps: AtomicU64,
}

impl<'a> Job<'a> {
    fn new(name: &'static str, threads: usize, step: impl Fn(&mut Rng) + Sync + 'a) -> Self {
        Self { name, threads, step: Box::new(step), steps: AtomicU64::new(0) }
    }

    fn repeat(&self, mut rng: Rng, stop: &AtomicBool) {
        while !stop.load(Relaxed) {
            (self.step)(&mut rng);
            self.steps.fetch_add(1, Relaxed);
        }
    }
}

fn main() {
    let duration = Duration::from_secs(Options::parse().seconds.into());
    // One thread's failure must not wait for the end of the others.
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        process::exit(1);
    }));

    let (churn, bank, served) = (Churn::new(), Bank::new(), Served::new());
    let (durable, fleet) = (Durable::new(), Fleet::new());
    let jobs = [
        Job::new("reads and writes", 8, |rng| churn.read_or_write(rng)),
        Job::new("loads", 4, |rng| churn.load(rng)),
        Job::new("tags and scans", 2, |rng| churn.tag_or_scan(rng)),
        Job::new("subscriptions", 1, |rng| churn.subscribe(rng)),
        Job::new("transfers", 4, |rng| bank.transfer(rng)),
        Job::new("snapshots", 1, |rng| bank.copy(rng)),
        Job::new("routed transfers", 4, |rng| bank.transfer_in_cluster(rng)),
        Job::new("routed writes", 2, |rng| served.write(rng)),
        Job::new("Redis connections", 4, |rng| served.converse(rng)),
        Job::new("logged writes", 2, |rng| durable.write(rng)),
        Job::new("reopenings", 1, |_| durable.reopen()),
        Job::new("calls through near caches", 2, |rng| fleet.call(rng)),
        Job::new("upheavals of the bank", 1, |rng| operator::disturb(&bank.cluster, rng)),
        Job::new("upheavals of the server", 1, |rng| operator::disturb(&served.cluster, rng)),
    ];
    let resident = run(&jobs, duration);
    for Job { name, steps, .. } in jobs {
        let steps = steps.into_inner();
        println!("{steps:>12} {name}");
    }
    churn.audit();
    bank.audit();
    fleet.audit();
    operator::audit(&served.cluster);
    println!("{}", memory::verdict(&resident).expect("memory must stay flat"));
}

/// Returns the resident bytes at even intervals.
fn run(jobs: &[Job<'_>], duration: Duration) -> Vec<usize> {
    let (stop, mut seeds, start) = (&AtomicBool::new(false), Rng::with_seed(16384), Instant::now());
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for job in jobs {
            for rng in (0..job.threads).map(|_| seeds.fork()) {
                workers.push((job.name, scope.spawn(move || job.repeat(rng, stop))));
            }
        }
        let mut resident = Vec::new();
        for _ in 0..REPORTS {
            for _ in 0..SAMPLES_PER_REPORT {
                thread::sleep(duration / (REPORTS * SAMPLES_PER_REPORT));
                resident.push(memory::resident());
            }
            let steps: u64 = jobs.iter().map(|job| job.steps.load(Relaxed)).sum();
            let (seconds, mebibytes) = (start.elapsed().as_secs(), memory::resident() >> 20);
            println!("{seconds:>6} s {mebibytes:>6} MiB {steps:>12} steps");
        }

        stop.store(true, Relaxed);
        let stopped = Instant::now();
        while let Some((name, _)) = workers.iter().find(|(_, worker)| !worker.is_finished()) {
            assert!(stopped.elapsed() < PATIENCE, "a thread of {name} hangs");
            thread::sleep(Duration::from_millis(10));
        }
        resident
    })
}
