//! Filling an empty cache: whether the time stays linear, and how long the worst insert stalls.

use std::time::{Duration, Instant};

use slotwise_bench_peers::Contender;

use crate::{
    Result,
    lineup::Name,
    options::Options,
    table::{Better, Comparison},
    workload::{Shape, abbreviate},
};

/// Where the figures so far are noted.
const MARKS: [usize; 3] = [500_000, 1_000_000, 2_000_000];
const KEYS: usize = MARKS[MARKS.len() - 1];

/// Milliseconds, from the empty cache up to one mark.
#[derive(Clone, Copy)]
struct Progress {
    total: f64,
    slowest: f64,
}

pub fn run(options: &Options) -> Result {
    let names = options.among(Name::all());
    let title = "Growing from empty, milliseconds (the least of the rounds)";
    let mut table = Comparison::start(title, Better::Lower, &names);
    for shape in [Shape::Fixed, Shape::OneTag] {
        if !options.wants(&shape.to_string()) {
            continue;
        }
        let keys = shape.keys(KEYS);
        let mut rounds = vec![Vec::new(); names.len()];
        for _ in 0..options.rounds.get() {
            for (&name, rounds) in names.iter().zip(&mut rounds) {
                rounds.push(fill(&*name.build(options.roomy_setup(KEYS)), &keys));
            }
        }
        // Being descheduled looks like a stall, but a real one comes in every round.
        let least = |figure: &dyn Fn(&[Progress; 3]) -> f64| {
            rounds.iter().map(|rounds| rounds.iter().map(figure).fold(f64::MAX, f64::min)).collect()
        };
        for (mark, count) in MARKS.into_iter().enumerate() {
            table.row(
                &format!("{shape} to {}", abbreviate(count)),
                least(&|marks| marks[mark].total),
            );
        }
        table.row(&format!("{shape} slowest insert"), least(&|[.., last]| last.slowest));
    }
    table.ensure_measured()
}

fn fill(contender: &dyn Contender<String, u64>, keys: &[String]) -> [Progress; 3] {
    let (mut done, mut slowest) = (0, Duration::ZERO);
    let start = Instant::now();
    let mut previous = start;
    MARKS.map(|mark| {
        for key in &keys[done..mark] {
            contender.insert(key, 1);
            let now = Instant::now();
            slowest = slowest.max(now - previous);
            previous = now;
        }
        done = mark;
        Progress {
            total: (previous - start).as_secs_f64() * 1e3,
            slowest: slowest.as_secs_f64() * 1e3,
        }
    })
}
