//! Get, and insert on a miss, with ten times more keys than fit.

use std::cell::LazyCell;

use slotwise_bench_peers::{Contender, Setup};

use crate::{
    Result,
    lineup::Name,
    options::{Options, thread_counts},
    table::{Better, Comparison},
    timing::{interleave, rate},
    workload::{Access, Shape, abbreviate},
};

pub fn run(options: &Options) -> Result {
    let names = options.among(Name::BOUNDED);
    let title = "Evicting churn by capacity, millions of requests a second";
    let mut table = Comparison::start(title, Better::Higher, &names);
    for capacity in [1000, 10_000, 100_000, 500_000] {
        for access in [Access::Zipf, Access::Uniform] {
            let churn = LazyCell::new(|| Churn::new(&names, options.setup(capacity), access));
            for threads in thread_counts() {
                let label = format!("{} {access} {threads}t", abbreviate(capacity));
                if !options.wants(&label) {
                    continue;
                }
                table.row(&label, churn.serve(threads, options));
            }
        }
    }
    table.finish()
}

/// Caches that are full and have been evicting for a while, and the stream that keeps them so.
pub struct Churn {
    pub contenders: Vec<Box<dyn Contender<String, u64>>>,
    pub stream: Vec<String>,
}

impl Churn {
    pub fn new(names: &[Name], setup: Setup, access: Access) -> Self {
        let capacity = setup.capacity;
        let stream = access.stream(capacity * 10, |id| Shape::Fixed.key(id));
        let warm = |name: &Name| {
            let contender = name.build(setup);
            let mut inserted = 0;
            for chunk in stream.chunks(1024).cycle() {
                inserted += contender.get_or_insert_each(chunk, &1);
                if inserted > capacity * 2 {
                    break;
                }
            }
            contender
        };
        Self { contenders: names.iter().map(warm).collect(), stream }
    }

    /// Each contender's millions of requests a second.
    pub fn serve(&self, threads: usize, options: &Options) -> Vec<f64> {
        interleave(&self.contenders, options, |contender| {
            rate(&self.stream, threads, options.turn(), |chunk| {
                contender.get_or_insert_each(chunk, &1);
            })
        })
    }
}
