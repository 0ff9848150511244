//! `Eviction::Lru` beside moka's LRU.

use std::cell::LazyCell;

use super::{churn::Churn, throughput::Field};
use crate::{
    Result,
    lineup::Name,
    options::{Options, thread_counts},
    table::{Better, Comparison},
    workload::{Access, Shape, abbreviate},
};
use slotwise_bench_peers::Setup;

pub fn run(options: &Options) -> Result {
    let names = options.among(&[Name::Slotwise, Name::Moka]);
    let title = "Least recently used, millions of requests a second";
    let mut table = Comparison::start(title, Better::Higher, &names);
    for count in [10_000, 500_000] {
        let setup = |capacity| Setup { is_lru: true, ..Setup::bounded(capacity) };
        let field =
            LazyCell::new(|| Field::of_text(&names, setup(count * 4), Shape::Fixed.keys(count)));
        let churn = LazyCell::new(|| Churn::new(&names, setup(count), Access::Zipf));
        for threads in thread_counts() {
            let label = |what| format!("{} {what} {threads}t", abbreviate(count));
            for access in [Access::Zipf, Access::Writes] {
                if options.wants(&label(access.to_string())) {
                    let requests = access.requests(&field.keys);
                    table.row(&label(access.to_string()), field.serve(&requests, threads, options));
                }
            }
            if options.wants(&label("churn".into())) {
                table.row(&label("churn".into()), churn.serve(threads, options));
            }
        }
    }
    table.finish()
}
