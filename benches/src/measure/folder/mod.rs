//! A cache with a folder: its writes and reads, opening it, and its compaction.

mod stores;

use std::{
    fs,
    hint::black_box,
    path::Path,
    time::{Duration, Instant},
};

use slotwise::Durability::{EverySecond, EveryWrite};
use stores::{Fjall, Redb, Store, cache};

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::{interleave, median, on_threads},
    workload::{Shape, abbreviate},
};

const VALUE: &[u8] = &[7; 100];
const KEYS: usize = 1_000_000;
/// Long enough to take in flushes and compactions.
const TURN: Duration = Duration::from_secs(2);

pub fn run(options: &Options) -> Result {
    let keys = Shape::Fixed.keys(KEYS);
    let columns = ["folder", "no folder", "fjall", "redb", "over no folder", "over best peer"];
    let table = Table::start("A folder, thousands of calls a second", columns.map(String::from));
    for (label, threads, waits) in
        [("write 1t", 1, false), ("write 2t", 2, false), ("flushed 64t", 64, true)]
    {
        if options.wants(label) {
            table.row(label, writes(&keys, threads, waits, options)?);
        }
    }
    if options.wants("read 2t") {
        table.row("read 2t", reads(&keys, options)?);
    }
    let columns = ["open, ms", "load, ms", "ratio", "folder, MiB", "snapshot, MiB"];
    let table = Table::start("Opening after a crash, beside a snapshot", columns.map(String::from));
    for count in [KEYS, 10 * KEYS] {
        let label = format!("open {}", abbreviate(count));
        if options.wants(&label) {
            table.row(&label, opening(&Shape::Fixed.keys(count), options)?);
        }
    }
    if options.wants("overwrites") { overwrites(&keys) } else { Ok(()) }
}

/// Thousands of calls a second, on random keys.
fn rate(keys: &[String], threads: usize, call: impl Fn(&str) + Sync) -> f64 {
    let start = Instant::now();
    let counts = on_threads(threads, |_| {
        let (mut rng, mut done) = (fastrand::Rng::new(), 0);
        while done % 16 != 0 || start.elapsed() < TURN {
            call(&keys[rng.usize(..keys.len())]);
            done += 1;
        }
        done
    });
    counts.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64() / 1e3
}

fn writes(keys: &[String], threads: usize, waits: bool, options: &Options) -> Result<Vec<String>> {
    let (folder, level) = (tempfile::tempdir()?, if waits { EveryWrite } else { EverySecond });
    let stores: [Box<dyn Store>; 4] = [
        Box::new(cache(KEYS, Some((&folder.path().join("ours"), level)))?),
        Box::new(cache(KEYS, None)?),
        Box::new(Fjall::open(&folder.path().join("fjall"), waits)?),
        Box::new(Redb::open(&folder.path().join("redb"), waits)?),
    ];
    stores.iter().for_each(|store| store.fill(keys, VALUE));
    let rates = interleave(&stores, options, |store| {
        // The last store's background work must not fall into this one's turn.
        std::thread::sleep(TURN / 2);
        rate(keys, threads, |key| store.put(key, VALUE))
    });
    let ratios = [rates[1], rates[2].max(rates[3])].map(|it| format!("{:.2}x", rates[0] / it));
    Ok(rates.into_iter().map(three_digits).chain(ratios).collect())
}

fn reads(keys: &[String], options: &Options) -> Result<Vec<String>> {
    let folder = tempfile::tempdir()?;
    let caches = [cache(KEYS, Some((folder.path(), EverySecond)))?, cache(KEYS, None)?];
    caches.iter().for_each(|cache| cache.fill(keys, VALUE));
    let rates = interleave(&caches, options, |it| rate(keys, 2, |key| _ = black_box(it.get(key))));
    let ratio = format!("{:.2}x", rates[0] / rates[1]);
    Ok(rates
        .into_iter()
        .map(three_digits)
        .chain(["".into(), "".into(), ratio, "".into()])
        .collect())
}

/// The log is halfway between two compactions, and was never closed.
fn opening(keys: &[String], options: &Options) -> Result<Vec<String>> {
    let parent = tempfile::tempdir()?;
    let [live, crashed, snapshot] =
        ["live", "crashed", "snapshot"].map(|it| parent.path().join(it));
    let first = cache(keys.len(), Some((&live, EverySecond)))?;
    first.fill(keys, VALUE);
    first.compact()?;
    keys.iter().step_by(2).for_each(|key| first.put(key, VALUE));
    first.save(&snapshot)?;
    fs::create_dir(&crashed)?;
    for file in live.read_dir()? {
        let file = file?;
        fs::copy(file.path(), crashed.join(file.file_name()))?;
    }
    drop(first);
    let time = |is_folder: bool| -> Result<f64> {
        let start = Instant::now();
        let opened = cache(keys.len(), is_folder.then_some((&crashed, EverySecond)))?;
        if !is_folder {
            opened.load(&snapshot)?;
        }
        let millis = start.elapsed().as_secs_f64() * 1e3;
        if opened.len() == keys.len() { Ok(millis) } else { Err("entries were lost".into()) }
    };
    let times = interleave(&[true, false], options, |&it| time(it).unwrap_or(f64::NAN));
    let sizes = [size(&crashed), mebibytes(snapshot.metadata()?.len())].map(three_digits);
    let ratio = format!("{:.2}x", times[0] / times[1]);
    Ok(times.into_iter().map(three_digits).chain([ratio]).chain(sizes).collect())
}

/// One thread writes as fast as it can, so that the other core is the compaction's.
fn overwrites(keys: &[String]) -> Result {
    let columns = [
        "largest, MiB",
        "at the end, MiB",
        "p99.99, ms",
        "slowest, ms",
        "median slowest of 1M, ms",
    ];
    let table = Table::start("50 million overwrites", columns.map(String::from));
    let folder = tempfile::tempdir()?;
    for (label, home) in [("folder", Some((folder.path(), EverySecond))), ("no folder", None)] {
        let (store, mut rng) = (cache(KEYS, home)?, fastrand::Rng::new());
        store.fill(keys, VALUE);
        let (mut largest, mut slow, mut slowest) = (0.0_f64, Vec::new(), Vec::new());
        for _ in 0..50 {
            let mut write = |_| {
                let (key, start) = (&keys[rng.usize(..KEYS)], Instant::now());
                store.put(key, VALUE);
                start.elapsed().as_secs_f64() * 1e3
            };
            let mut times = Vec::from_iter((0..KEYS).map(&mut write));
            slow.push(*times.select_nth_unstable_by(KEYS - KEYS / 10_000, f64::total_cmp).1);
            slowest.push(times.into_iter().fold(0.0, f64::max));
            largest = largest.max(home.map_or(0.0, |it| size(it.0)));
        }
        let worst = slowest.iter().copied().fold(0.0, f64::max);
        let figures =
            [largest, home.map_or(0.0, |it| size(it.0)), median(slow), worst, median(slowest)];
        table.row(label, figures.map(three_digits));
    }
    Ok(())
}

fn size(folder: &Path) -> f64 {
    let files = folder.read_dir().into_iter().flatten().flatten();
    mebibytes(files.filter_map(|file| file.metadata().ok()).map(|it| it.len()).sum())
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
