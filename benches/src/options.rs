//! The flags that all measures share.

use std::{num::NonZero, path::PathBuf, thread, time::Duration};

use clap::{Args, value_parser};
use slotwise_bench_peers::Setup;

use crate::lineup::Name;

#[derive(Args)]
pub struct Options {
    /// Only the rows whose label has all these words, such as 1M,mixed,2t. May be repeated.
    #[arg(long, global = true, value_name = "WORDS")]
    cell: Vec<String>,
    /// Only these contenders.
    #[arg(long, global = true, value_delimiter = ',', value_name = "NAMES")]
    only: Vec<Name>,
    /// How long one contender runs in one round.
    #[arg(long, global = true, default_value_t = 30, value_parser = value_parser!(u32).range(1..))]
    millis: u32,
    /// How many turns each contender takes in each row. The median is reported.
    #[arg(long, global = true, default_value = "5")]
    pub rounds: NonZero<usize>,
    /// Shards for quick_cache and DashMap where speed is measured. Their default, four a core,
    /// is slower.
    #[arg(long, global = true, default_value = "256", value_parser = power_of_two)]
    shards: usize,
    /// Also draw throughput and hit ratios as SVG files in this folder.
    #[arg(long, global = true, value_name = "FOLDER")]
    pub plot: Option<PathBuf>,
}

impl Options {
    /// Whether the row with this label is to be measured.
    pub fn wants(&self, label: &str) -> bool {
        let has = |word| label.split_whitespace().any(|part| part == word);
        self.cell.is_empty() || self.cell.iter().any(|words| words.split(',').all(has))
    }

    /// Those of `names` that are to be measured.
    pub fn among(&self, names: &[Name]) -> Vec<Name> {
        let wanted = |name: &Name| self.only.is_empty() || self.only.contains(name);
        names.iter().copied().filter(wanted).collect()
    }

    pub fn turn(&self) -> Duration {
        Duration::from_millis(self.millis.into())
    }

    /// A cache of this capacity, tuned for speed.
    pub fn setup(&self, capacity: usize) -> Setup {
        Setup { shards: Some(self.shards), ..Setup::bounded(capacity) }
    }

    /// A cache in which these keys all stay, however unevenly a peer's shards fill.
    pub fn roomy_setup(&self, keys: usize) -> Setup {
        self.setup(keys * 4)
    }
}

/// 1, 2, and every core where there are more.
pub fn thread_counts() -> Vec<usize> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    [1, 2].into_iter().chain((cores > 2).then_some(cores)).collect()
}

fn power_of_two(text: &str) -> Result<usize, &'static str> {
    let valid = |shards: &usize| shards.is_power_of_two() && (2..=65_536).contains(shards);
    text.parse().ok().filter(valid).ok_or("expected a power of two from 2 to 65536")
}
