//! Replays a trace through a cache, and prints its hit ratio, throughput and memory.
//!
//! ```text
//! cargo run --release --example replay
//! cargo run --release --example replay -- keys.txt.gz --capacity 10000 --threads 4
//! ```

mod options;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Instant,
};

use memory_stats::memory_stats;
use options::{Options, USAGE};
use slotwise::Cache;
use slotwise_examples::Trace;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let outcome = match Options::parse(lexopt::Parser::from_env()) {
        Ok(Some(options)) => run(&options, &mut io::stdout()),
        Ok(None) => writeln!(io::stdout(), "{USAGE}").map_err(Into::into),
        Err(error) => Err(format!("{error}\n\n{USAGE}").into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: &Options, out: &mut impl Write) -> Result {
    let trace = match &options.file {
        Some(file) => Trace::read(file)?,
        None => generate(2_000_000)?,
    };
    let requests: Vec<&[u8]> = trace.keys().collect();
    // Kept to the end: the cache would reuse freed memory, and look smaller than it is.
    let keys = trace.distinct_keys();
    let capacity = options.capacity.unwrap_or((keys.len() / 20).max(100));

    let memory_before = memory_stats();
    let cache = Cache::new(capacity);
    let start = Instant::now();
    replay(&cache, &requests, options.threads)?;
    let rate = requests.len() as f64 / start.elapsed().as_secs_f64();

    let resident = memory_stats().zip(memory_before).map_or("unknown".into(), |(after, before)| {
        format!(
            "{:.1} MiB",
            after.physical_mem.saturating_sub(before.physical_mem) as f64 / 1_048_576.0
        )
    });
    let stats = cache.stats();
    writeln!(out, "requests    {} for {} keys", requests.len(), keys.len())?;
    writeln!(out, "capacity    {capacity} entries")?;
    writeln!(out, "threads     {}", options.threads)?;
    writeln!(
        out,
        "hit ratio   {:.2}% ({} hits, {} evictions)",
        stats.hit_ratio() * 100.0,
        stats.hits,
        stats.evictions
    )?;
    writeln!(out, "throughput  {:.2} million requests a second", rate / 1e6)?;
    writeln!(out, "memory      {resident} resident for {} entries", cache.len())?;
    Ok(())
}

/// Threads take short runs of requests in turn, so the cache sees them nearly in order.
fn replay(cache: &Cache<u64>, requests: &[&[u8]], threads: usize) -> Result {
    let taken = AtomicUsize::new(0);
    let next_run = || requests.chunks(64).nth(taken.fetch_add(1, Ordering::Relaxed));
    let work = || {
        for key in std::iter::from_fn(next_run).flatten() {
            if cache.get(key).is_none() {
                cache.insert(key, 1)?;
            }
        }
        Ok::<_, slotwise::Error>(())
    };
    thread::scope(|scope| {
        let spawned = (0..threads).map(|_| thread::Builder::new().spawn_scoped(scope, work));
        for worker in spawned.collect::<io::Result<Vec<_>>>()? {
            worker.join().expect("a worker panicked")?;
        }
        Ok(())
    })
}

/// A web shop's day: a million products whose popularity follows Zipf's law, while one request
/// in ten comes from a crawler that never asks for a page twice.
fn generate(requests: usize) -> io::Result<Trace> {
    let mut rng = fastrand::Rng::with_seed(16384);
    let mut text = Vec::new();
    for request in 0..requests {
        match request % 10 {
            0 => writeln!(text, "archive:{request}")?,
            _ => writeln!(text, "product:{}", 1e6_f64.powf(rng.f64()) as u64)?,
        }
    }
    Trace::from_text(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_counts_the_hits_of_a_file() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/replay/sample.txt");
        let mut report = Vec::new();
        run(&Options { file: Some(file.into()), capacity: None, threads: 1 }, &mut report).unwrap();
        let report = String::from_utf8(report).unwrap();
        assert!(report.contains("8 for 5 keys"), "{report}");
        assert!(report.contains("37.50% (3 hits, 0 evictions)"), "{report}");
    }

    #[test]
    fn threads_replay_every_request_once_within_the_capacity() {
        let trace = generate(10_001).unwrap();
        let cache = Cache::new(100);
        replay(&cache, &Vec::from_iter(trace.keys()), 3).unwrap();
        let stats = cache.stats();
        assert_eq!(stats.hits + stats.misses, 10_001);
        assert!(stats.hits > 1000, "{stats:?}");
        assert!((90..=100).contains(&cache.len()));
    }
}
