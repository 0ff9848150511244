//! What a small cache costs to make, and to walk.

use std::{hint::black_box, time::Instant};

use slotwise::Cache;
use slotwise_bench_peers::{Peer, Setup};

use crate::{
    Result,
    lineup::Name,
    options::Options,
    table::{Better, Comparison, Table, three_digits},
    timing::{interleave, median},
};

const REPEATS: u32 = 200;

pub fn run(options: &Options) -> Result {
    let names = options.among(Name::BOUNDED);
    let title = "Microseconds to create a cache of capacity 100, insert five numbers and drop it";
    let mut table = Comparison::start(title, Better::Lower, &names);
    let times = interleave(&names, options, |name| {
        let start = Instant::now();
        for _ in 0..REPEATS {
            let cache = name.build_with(Peer::with_integer_keys, Setup::bounded(100));
            (0..5).for_each(|key| cache.insert(&key, key));
        }
        start.elapsed().as_secs_f64() * 1e6 / f64::from(REPEATS)
    });
    table.row("five", times);
    table.finish()?;

    let table = Table::start("Microseconds for a call on ten entries", ["slotwise".to_owned()]);
    type Call = fn(&Cache<u64>);
    let calls: [(_, Call); 3] = [
        ("clear", Cache::clear),
        ("retain", |cache| cache.retain(|_, value| value % 2 == 0)),
        ("iter", |cache| _ = black_box(cache.iter().count())),
    ];
    let cache = Cache::new(100);
    for (name, call) in calls {
        let time = |_| -> Result<f64> {
            cache.insert_many((0..10).zip(0..))?;
            let start = Instant::now();
            call(&cache);
            Ok(start.elapsed().as_secs_f64() * 1e6)
        };
        table.row(name, [three_digits(median((0..REPEATS).map(time).collect::<Result<_>>()?))]);
    }
    Ok(())
}
