//! The time of single calls, with one reading of the clock included in each.

use std::{slice, time::Instant};

use super::{churn::Churn, throughput::Field};
use crate::{
    Result,
    lineup::Name,
    options::Options,
    table::{Better, Comparison},
    timing::{median, on_threads},
    workload::{Access, Shape},
};

const THREADS: usize = 2;
const CALLS_A_THREAD: usize = 200_000;
const PERCENTILES: [f64; 4] = [50.0, 99.0, 99.9, 99.99];

pub fn run(options: &Options) -> Result {
    let label = "1M writes 2t";
    if options.wants(label) {
        let (names, count) = (options.among(Name::all()), 1_000_000);
        let field = Field::of_text(&names, options.roomy_setup(count), Shape::Fixed.keys(count));
        let requests = Access::Writes.requests(&field.keys);
        compare(label, &names, options, |index| {
            percentiles(&requests, |request| field.contenders[index].serve(request, &1))
        })?;
    }
    let label = "100k churn 2t";
    if options.wants(label) {
        let names = options.among(Name::BOUNDED);
        let churn = Churn::new(&names, options.setup(100_000), Access::Zipf);
        compare(label, &names, options, |index| {
            percentiles(&churn.stream, |key| churn.contenders[index].get_or_insert_each(key, &1))
        })?;
    }
    Ok(())
}

fn compare(
    label: &str,
    names: &[Name],
    options: &Options,
    turn: impl Fn(usize) -> [f64; 4],
) -> Result {
    let mut table =
        Comparison::start(&format!("Nanoseconds a request: {label}"), Better::Lower, names);
    let round = |_| (0..names.len()).map(&turn).collect();
    let rounds: Vec<Vec<_>> = (0..options.rounds.get()).map(round).collect();
    for (place, percentile) in PERCENTILES.into_iter().enumerate() {
        let of = |index: usize| median(rounds.iter().map(|round| round[index][place]).collect());
        table.row(&format!("p{percentile}"), (0..names.len()).map(of).collect());
    }
    table.ensure_measured()
}

fn percentiles<T: Sync>(stream: &[T], call: impl Fn(&[T]) -> usize + Sync) -> [f64; 4] {
    let entry = fastrand::usize(..stream.len());
    let mut times = on_threads(THREADS, |number| {
        let requests = stream.iter().cycle().skip(entry + number * stream.len() / THREADS);
        let timed = |request| {
            let start = Instant::now();
            call(slice::from_ref(request));
            start.elapsed()
        };
        requests.take(CALLS_A_THREAD).map(timed).collect::<Vec<_>>()
    })
    .concat();
    times.sort_unstable();
    PERCENTILES.map(|percentile| {
        times[(times.len() as f64 * percentile / 100.0) as usize].as_nanos() as f64
    })
}
