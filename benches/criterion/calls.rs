//! Single calls under criterion, to see what a change does: `cargo bench -p slotwise-benches`.

use std::{hint::black_box, time::Duration};

use criterion::{BenchmarkId, Criterion, Throughput};
use slotwise::{Cache, Slot, Update};

const ENTRIES: usize = 100_000;

fn main() {
    let second = Duration::from_secs(1);
    let mut criterion = Criterion::default()
        .warm_up_time(second / 2)
        .measurement_time(second)
        .configure_from_args();
    slot_hash(&mut criterion);

    let pair = |id| ["checking", "savings"].map(|account| format!("{{acct:{id}}}:{account}"));
    let mut pairs: Vec<_> = (0..ENTRIES / 2).map(pair).collect();
    let cache = Cache::new(ENTRIES);
    cache.insert_many(pairs.iter().flatten().map(|key| (key, 1))).expect("they fit");
    fastrand::Rng::with_seed(0).shuffle(&mut pairs);
    reads(&mut criterion, &cache, pairs.iter().map(|[key, _]| key.clone()).collect());
    writes(&mut criterion, &cache, &pairs);
    criterion.final_summary();
}

fn slot_hash(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("slot_hash");
    for length in [8, 20, 48, 256] {
        let key = "k".repeat(length);
        group.bench_function(BenchmarkId::from_parameter(length), |b| {
            b.iter(|| Slot::of(black_box(&key)))
        });
    }
    group.bench_function("tagged", |b| b.iter(|| Slot::of(black_box("{acct:7}:checking"))));
}

fn reads(criterion: &mut Criterion, cache: &Cache<u64>, keys: Vec<String>) {
    let mut group = criterion.benchmark_group("read");
    let (mut singles, mut batches) = (keys.iter().cycle(), keys.chunks_exact(64).cycle());
    group.bench_function("get", |b| b.iter(|| singles.next().map(|key| cache.get(key))));
    group.bench_function("miss", |b| b.iter(|| singles.next().map(|key| cache.get(&key[1..]))));
    group.bench_function("loader_hit", |b| {
        b.iter(|| singles.next().map(|key| cache.get_or_insert_with(key, || 0)))
    });
    group.throughput(Throughput::Elements(64));
    group
        .bench_function("get_many", |b| b.iter(|| batches.next().map(|keys| cache.get_many(keys))));
}

fn writes(criterion: &mut Criterion, cache: &Cache<u64>, pairs: &[[String; 2]]) {
    let mut group = criterion.benchmark_group("write");
    let mut pairs = pairs.iter().cycle();
    let increment = |count: Option<&u64>| Update::Replace(count.map_or(1, |count| count + 1));
    group.bench_function("overwrite", |b| {
        b.iter(|| pairs.next().map(|[key, _]| cache.insert(key, 1)))
    });
    group.bench_function("update", |b| {
        b.iter(|| pairs.next().map(|[key, _]| cache.update(key, increment)))
    });
    let transact = |pair: &[String; 2]| {
        cache.transaction(pair, |tx| pair.iter().try_for_each(|key| tx.update(key, increment)))
    };
    group.bench_function("two_key_transaction", |b| b.iter(|| pairs.next().map(transact)));
    let mut new_keys = 0_u64..;
    group.bench_function("evicting_insert", |b| {
        b.iter(|| new_keys.next().map(|key| cache.insert(key, 1)))
    });
}
