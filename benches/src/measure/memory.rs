//! Resident memory, which counts the allocator's waste too. Each figure comes from a fresh process.

use std::{env, process::Command};

use clap::Args;
use slotwise_bench_peers::Setup;

use crate::{
    Result,
    lineup::Name,
    options::Options,
    table::{Better, Comparison},
    workload::{Shape, abbreviate},
};

/// Tables double, so every contender has good and bad sizes: these fall at different points.
const CAPACITIES: [usize; 10] =
    [1000, 10_000, 30_000, 100_000, 150_000, 250_000, 400_000, 650_000, 1_000_000, 1_500_000];
/// Memory comes in pages, so small caches are measured many at a time.
const LEAST_ENTRIES: usize = 100_000;
const TURNOVER: usize = 10;
const PAIRS: usize = 3_000_000;

pub fn run_turnover(options: &Options) -> Result {
    let names = options.among(Name::BOUNDED);
    let title = "Resident bytes an entry after tenfold turnover (20-byte keys, u64 values)";
    let mut table = Comparison::start(title, Better::Lower, &names);
    for capacity in CAPACITIES {
        let label = format!(
            "{} {}",
            abbreviate(capacity),
            if capacity > 100_000 { "large" } else { "small" }
        );
        if options.wants(&label) {
            let figures = names.iter().map(|&name| Probe { name, capacity, pairs: false }.spawn());
            table.row(&label, figures.collect::<Result<_>>()?);
        }
    }
    table.finish()
}

pub fn run_pairs(options: &Options) -> Result {
    let names = options.among(Name::BOUNDED);
    let title = "Resident MiB after 3 million insert-then-remove pairs";
    let mut table = Comparison::start(title, Better::Lower, &names);
    let figures =
        names.iter().map(|&name| Probe { name, capacity: 1_000_000, pairs: true }.spawn());
    table.row("1M", figures.collect::<Result<_>>()?);
    table.finish()
}

/// What a child process measures.
#[derive(Args)]
pub struct Probe {
    name: Name,
    capacity: usize,
    #[arg(long)]
    pairs: bool,
}

impl Probe {
    fn spawn(&self) -> Result<f64> {
        let output = Command::new(env::current_exe()?)
            .args(["resident".to_owned(), self.name.to_string(), self.capacity.to_string()])
            .args(self.pairs.then_some("--pairs"))
            .output()?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(
                format!("measuring {} ended with {}: {stderr}", self.name, output.status).into()
            );
        }
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    }

    /// Prints bytes an entry, or MiB after the pairs.
    pub fn run(&self) -> Result {
        // Pages the contender's code in, so that it is not counted. It is kept to the end, or the
        // measured cache would reuse its memory.
        let rehearsal = self.name.build(Setup::bounded(100));
        rehearsal.get_or_insert_each(&Shape::Fixed.keys(1000), &1);

        let before = resident_bytes()?;
        let fill = |_| {
            let cache = self.name.build(Setup::bounded(self.capacity));
            for id in 0..if self.pairs { PAIRS } else { self.capacity * TURNOVER } {
                let key = Shape::Fixed.key(id);
                cache.insert(&key, 1);
                if self.pairs {
                    cache.remove(&key);
                }
            }
            cache
        };
        let caches: Vec<_> = (0..LEAST_ENTRIES.div_ceil(self.capacity)).map(fill).collect();
        let entries: usize = caches.iter().map(|cache| cache.settle()).sum();
        let held = resident_bytes()?.saturating_sub(before) as f64;
        println!("{}", held / if self.pairs { 1 << 20 } else { entries } as f64);
        Ok(())
    }
}

fn resident_bytes() -> Result<usize> {
    Ok(memory_stats::memory_stats()
        .ok_or("this system does not report resident memory")?
        .physical_mem)
}
