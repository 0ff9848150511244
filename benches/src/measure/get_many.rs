//! slotwise's batched lookup, against each peer's loop over the same keys.

use std::{cell::LazyCell, hint::black_box};

use slotwise_bench_peers::BATCH;

use super::throughput::Field;
use crate::{
    Result,
    lineup::Name,
    options::{Options, thread_counts},
    table::{Better, Comparison},
    timing::{interleave, rate},
    workload::{Access, Shape},
};

const KEYS: usize = 1_000_000;

pub fn run(options: &Options) -> Result {
    let names = options.among(Name::all());
    let title = format!("Batches of {BATCH} among a million keys, millions of keys a second");
    let mut table = Comparison::start(&title, Better::Higher, &names);
    for shape in [Shape::Fixed, Shape::Mixed, Shape::OneTag] {
        let field =
            LazyCell::new(|| Field::of_text(&names, options.roomy_setup(KEYS), shape.keys(KEYS)));
        let stream = LazyCell::new(|| Access::Uniform.stream(KEYS, |id| field.keys[id].clone()));
        for threads in thread_counts() {
            let label = format!("1M {shape} uniform {threads}t");
            if !options.wants(&label) {
                continue;
            }
            let rates = interleave(&field.contenders, options, |contender| {
                rate(&stream, threads, options.turn(), |chunk| {
                    for batch in chunk.chunks(BATCH) {
                        assert!(black_box(contender.get_many(batch)).iter().all(Option::is_some));
                    }
                })
            });
            table.row(&label, rates);
        }
    }
    table.finish()
}
