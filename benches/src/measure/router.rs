//! What the router costs: calls through a `Client`, a reshard, and the pause of a hand-over.

use std::{
    cell::LazyCell,
    hint::black_box,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use slotwise::{
    Cache, Client, Cluster, Slot,
    cluster::{Balance, ShardId},
};
use slotwise_bench_peers::BATCH;

use crate::{
    Result,
    options::{Options, thread_counts},
    table::{Table, three_digits},
    timing::{interleave, median, rate},
    workload::{Access, Shape, abbreviate},
};

const MILLION: usize = 1_000_000;

pub fn run(options: &Options) -> Result {
    calls(options);
    growth(options)?;
    pause(options)?;
    big_slot_by_key(options)
}

/// Three shards, each with room for all the keys.
fn cluster_of(keys: &[String]) -> Cluster<u64> {
    let builder = Cluster::builder().shards(3).max_entries(keys.len() * 4);
    let cluster = builder.build().expect("the options are valid");
    cluster.client().insert_many(keys.iter().zip(0..)).expect("the keys fit");
    cluster
}

type Work<'a> = &'a (dyn Fn(&[String]) + Sync);

fn calls(options: &Options) {
    let title = "A Client on three shards beside a Cache, millions of keys a second";
    let table = Table::start(title, ["Cache", "Client", "ratio"].map(String::from));
    for count in [10_000, MILLION] {
        let keys = LazyCell::new(|| Shape::Fixed.keys(count));
        let fronts = LazyCell::new(|| {
            let cache = Cache::new(count * 4);
            cache.insert_many(keys.iter().zip(0..)).expect("the keys fit");
            (cache, cluster_of(&keys).client())
        });
        for (call, access) in [
            ("get", Access::Zipf),
            ("get", Access::Uniform),
            ("get_many", Access::Uniform),
            ("insert", Access::Uniform),
        ] {
            let stream = LazyCell::new(|| access.stream(count, |id| keys[id].clone()));
            for threads in thread_counts() {
                let label = format!("{call} {} {access} {threads}t", abbreviate(count));
                if options.wants(&label) {
                    let turn = |work: &Work<'_>| rate(&stream, threads, options.turn(), work);
                    let rates = with_work(call, &fronts, |work| interleave(&work, options, turn));
                    table.row(&label, [rates[0], rates[1], rates[1] / rates[0]].map(three_digits));
                }
            }
        }
    }
}

/// Runs `f` on the loops that make `call` on the cache and on the client.
fn with_work<R>(
    call: &str,
    (cache, client): &(Cache<u64>, Client<u64>),
    f: impl FnOnce([Work<'_>; 2]) -> R,
) -> R {
    match call {
        "get" => f([
            &|keys| keys.iter().for_each(|key| assert!(black_box(cache.get(key)).is_some())),
            &|keys| keys.iter().for_each(|key| assert!(black_box(get(client, key)).is_some())),
        ]),
        "get_many" => f([
            &|keys| keys.chunks(BATCH).for_each(|keys| _ = black_box(cache.get_many(keys))),
            &|keys| {
                keys.chunks(BATCH)
                    .for_each(|keys| assert!(black_box(client.get_many(keys)).is_ok()))
            },
        ]),
        _ => f([
            &|keys| keys.iter().for_each(|key| assert!(cache.insert(key, 1).is_ok())),
            &|keys| keys.iter().for_each(|key| assert!(client.insert(key, 1).is_ok())),
        ]),
    }
}

#[inline(always)]
fn get(client: &Client<u64>, key: &str) -> Option<u64> {
    client.get(key).expect("the cluster is up")
}

fn growth(options: &Options) -> Result {
    let title = "From three shards to four with a million keys";
    let table = Table::start(title, ["ms", "keys moved"].map(String::from));
    let keys = LazyCell::new(|| Shape::Fixed.keys(MILLION));
    for (way, load) in [("hand-over", "idle"), ("hand-over", "read"), ("key-by-key", "idle")] {
        let label = format!("grow {way} {load}");
        if !options.wants(&label) {
            continue;
        }
        let (mut times, mut moved) = (Vec::new(), 0);
        for _ in 0..options.rounds.get() {
            let cluster = cluster_of(&keys);
            let grow = || -> slotwise::Result<_> {
                let start = Instant::now();
                cluster.add_shard()?;
                let plan = cluster.plan(Balance::Slots)?;
                let plan = if way == "key-by-key" { plan.key_by_key() } else { plan };
                let progress = cluster.run(&plan)?;
                Ok((start.elapsed(), progress.keys_moved))
            };
            let (time, keys_moved) = if load == "read" {
                while_calling(&cluster, &keys, false, grow).0?
            } else {
                grow()?
            };
            times.push(millis(time));
            moved = keys_moved;
        }
        table.row(&label, [three_digits(median(times)), moved.to_string()]);
    }
    Ok(())
}

fn pause(options: &Options) -> Result {
    let title = "Handing over a slot of a million keys: the slowest call on it meanwhile, in ms";
    let columns = ["median", "worst", "with no move", "the whole move"];
    let table = Table::start(title, columns.map(String::from));
    let keys = LazyCell::new(|| Shape::OneTag.keys(MILLION));
    let cluster = LazyCell::new(|| cluster_of(&keys));
    for (label, writes) in [("pause get", false), ("pause insert", true)] {
        if !options.wants(label) {
            continue;
        }
        let slot = Slot::of(&keys[0]);
        let (mut pauses, mut noise, mut moves) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..options.rounds.get() {
            let to = other_shard(&cluster, slot);
            let (time, slowest) = while_calling(&cluster, &keys, writes, || {
                let start = Instant::now();
                cluster.move_slots(slot, to).map(|_| start.elapsed())
            });
            let time = time?;
            pauses.push(millis(slowest));
            moves.push(millis(time));
            // As long and as busy, so that it shows what the machine itself adds.
            let spin = || {
                let start = Instant::now();
                while start.elapsed() < time {}
            };
            noise.push(millis(while_calling(&cluster, &keys, writes, spin).1));
        }
        let worst = pauses.iter().copied().fold(0.0, f64::max);
        let figures = [median(pauses), worst, median(noise), median(moves)];
        table.row(label, figures.map(|figure| format!("{figure:.3}")));
    }
    Ok(())
}

fn big_slot_by_key(options: &Options) -> Result {
    let table = Table::start("Moving one slot key by key", ["ms", "ns a key"].map(String::from));
    for count in [10_000, MILLION] {
        let label = format!("one-slot {}", abbreviate(count));
        if options.wants(&label) {
            let keys = Shape::OneTag.keys(count);
            let (cluster, slot) = (cluster_of(&keys), Slot::of(&keys[0]));
            let mut times = Vec::new();
            for _ in 0..options.rounds.get() {
                let start = Instant::now();
                cluster.begin_move(slot, other_shard(&cluster, slot))?.finish()?;
                times.push(millis(start.elapsed()));
            }
            let time = median(times);
            table.row(&label, [time, time * 1e6 / count as f64].map(three_digits));
        }
    }
    Ok(())
}

fn other_shard(cluster: &Cluster<u64>, slot: Slot) -> ShardId {
    let owner = cluster.owner_of(slot);
    cluster.shards().into_iter().find(|&shard| Some(shard) != owner).expect("there are three")
}

/// Runs `f` while another thread reads or writes `keys`. Also returns that thread's slowest call.
fn while_calling<R>(
    cluster: &Cluster<u64>,
    keys: &[String],
    writes: bool,
    f: impl FnOnce() -> R,
) -> (R, Duration) {
    let (client, is_calling) = (cluster.client(), AtomicBool::new(false));
    thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let mut slowest = Duration::ZERO;
            is_calling.store(true, Relaxed);
            for key in keys.iter().cycle().take_while(|_| is_calling.load(Relaxed)) {
                let start = Instant::now();
                assert!(if writes {
                    client.insert(key, 1).is_ok()
                } else {
                    get(&client, key).is_some()
                });
                slowest = slowest.max(start.elapsed());
            }
            slowest
        });
        while !is_calling.load(Relaxed) {
            thread::yield_now();
        }
        let result = f();
        is_calling.store(false, Relaxed);
        (result, caller.join().expect("the calling thread panicked"))
    })
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
