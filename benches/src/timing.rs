//! Timing that is fair on a noisy machine: short turns, taken in rotation, and their medians.

use std::{
    sync::{Barrier, OnceLock},
    thread,
    time::{Duration, Instant},
};

use crate::options::Options;

/// Requests between two readings of the clock.
const CHUNK: usize = 256;

/// Gives each entrant one `turn` a round, and returns the median of each one's figures.
pub fn interleave<T>(
    entrants: &[T],
    options: &Options,
    mut turn: impl FnMut(&T) -> f64,
) -> Vec<f64> {
    let mut figures = vec![Vec::new(); entrants.len()];
    for round in 0..options.rounds.get() {
        for place in 0..entrants.len() {
            let index = (place + round) % entrants.len();
            figures[index].push(turn(&entrants[index]));
        }
    }
    figures.into_iter().map(median).collect()
}

pub fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Runs `work(thread's number)` on that many threads, started together.
pub fn on_threads<R: Send>(threads: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let (barrier, work) = (&Barrier::new(threads), &work);
    thread::scope(|scope| {
        let spawn = |number| {
            scope.spawn(move || {
                barrier.wait();
                work(number)
            })
        };
        let running: Vec<_> = (0..threads).map(spawn).collect();
        running
            .into_iter()
            .map(|thread| thread.join().expect("a benchmark thread panicked"))
            .collect()
    })
}

/// Millions of requests a second, while `threads` threads feed `work` from `stream` in a loop.
///
/// Each has its own stretch of the stream, entered at a random place, so that none is handed
/// entries which another thread or an earlier turn has just touched. An untimed quarter of a turn
/// first refills the processor's caches.
pub fn rate<T: Sync>(
    stream: &[T],
    threads: usize,
    turn: Duration,
    work: impl Fn(&[T]) + Sync,
) -> f64 {
    let chunks: Vec<&[T]> = stream.chunks_exact(CHUNK).collect();
    let entry = fastrand::usize(..chunks.len());
    let start = OnceLock::new();
    let counts = on_threads(threads, |number| {
        let start = *start.get_or_init(|| Instant::now() + turn / 4);
        let mut done = 0;
        for chunk in chunks.iter().cycle().skip(entry + number * chunks.len() / threads) {
            work(chunk);
            match Instant::now().checked_duration_since(start) {
                Some(elapsed) if elapsed > turn => break,
                Some(_) => done += CHUNK,
                None => {}
            }
        }
        done
    });
    counts.iter().sum::<usize>() as f64 / turn.as_secs_f64() / 1e6
}
