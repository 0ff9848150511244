//! Runs a real cluster, with clients and reshards, through faults that a seed chooses. Then it heals
//! everything and demands progress. See `checks` for what must hold on the way.
#![forbid(unsafe_code)]

mod actions;
mod checks;
mod crashes;
mod elections;
mod shape;
mod world;
mod writes;

use std::{panic, process::ExitCode};

use clap::Parser;
use world::{Tally, World};

/// Simulates clusters under faults, one for each seed.
#[derive(Parser)]
struct Options {
    /// How many seeds to run.
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first of them.
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Run this seed alone, and print all that happens.
    #[arg(long, conflicts_with_all = ["seeds", "first"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let (first, count) = options.replay.map_or((options.first, options.seeds), |seed| (seed, 1));
    let mut tally = Tally::default();
    for seed in (0..count).map(|n| first.wrapping_add(n)) {
        let run = || World::new(seed, options.replay.is_some(), &mut tally).run();
        if panic::catch_unwind(panic::AssertUnwindSafe(run)).is_err() {
            eprintln!("seed {seed} failed: cargo run --release -p simulator -- --replay {seed}");
            return ExitCode::FAILURE;
        }
    }
    println!("{count} seeds passed, with:");
    tally.iter().for_each(|(what, times)| println!("{times:>12} {what}"));
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In each, a shard would vote twice in one epoch: once through its old master.
    #[test]
    fn a_new_master_does_not_repeat_its_shards_vote() {
        for seed in [16_450, 50_103] {
            World::new(seed, false, &mut Tally::default()).run();
        }
    }

    #[test]
    fn a_few_seeds_pass_and_replay_exactly() {
        let histories = || (0..6).map(|seed| World::new(seed, false, &mut Tally::default()).run());
        assert!(histories().eq(histories()));
    }
}
