//! Uses slotwise as WebAssembly. `.ci/check-platforms` runs it under Node.

use std::{
    panic,
    time::{Duration, SystemTime},
};

use slotwise::{Cache, Cluster, Error, Slot, SnapshotOptions, Ttl};
use wasm_bindgen::prelude::wasm_bindgen;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console)]
    fn log(line: &str);
    #[wasm_bindgen(js_namespace = Date, js_name = now)]
    fn date_now() -> f64;
}

#[wasm_bindgen(inline_js = "exports.shift = (clock, millis) => {
    const now = globalThis[clock].now.bind(globalThis[clock]);
    globalThis[clock].now = () => now() + millis;
};")]
extern "C" {
    /// Moves what `Date.now()` or `performance.now()` answers from here on.
    fn shift(clock: &str, millis: f64);
}

const HOUR: Duration = Duration::from_secs(3600);

fn main() -> Result<(), Error> {
    panic::set_hook(Box::new(|panic| log(&panic.to_string())));
    evicts_loads_and_transacts()?;
    keeps_time()?;
    saves_and_loads()?;
    reshards()?;
    log(&format!("passed, with the batch {:02x?}", first_batch()?));
    Ok(())
}

fn evicts_loads_and_transacts() -> Result<(), Error> {
    assert_eq!(Slot::of("foo").index(), 12182);
    let cache = Cache::<u64>::new(1000);
    (0..20_000).try_for_each(|number| cache.insert(number, number))?;
    assert_eq!(cache.len(), 1000);
    assert!((0..100).all(|_| cache.get_or_insert_with("rate:eur", || 108) == 108));
    cache.transaction(&["{a}1", "{a}2"], |tx| tx.insert("{a}1", 1).and(tx.insert("{a}2", 2)))?;
    assert_eq!(cache.invalidate_tag("a"), 2);
    Ok(())
}

fn keeps_time() -> Result<(), Error> {
    let cache = Cache::<u64>::new(10);
    let hours_left = |key| match cache.ttl(key) {
        Some(Ttl::Left(left)) => Some(left.div_duration_f64(HOUR).round()),
        _ => None,
    };
    let shift_hours = |clock, hours: f64| shift(clock, hours * 3_600_000.0);
    cache.insert_with_ttl("short", 1, HOUR / 2)?;
    cache.insert("dated", 2)?;
    let today = SystemTime::UNIX_EPOCH + Duration::from_millis(date_now() as u64);
    cache.expire_at("dated", today + 10 * HOUR);
    assert_eq!((cache.get("short"), hours_left("dated")), (Some(1), Some(10.0)));

    ["Date", "performance"].into_iter().for_each(|clock| shift_hours(clock, 1.0));
    assert_eq!((cache.get("short"), hours_left("dated")), (None, Some(9.0)), "an hour awake");
    shift_hours("Date", 2.0);
    assert_eq!(hours_left("dated"), Some(7.0), "two hours asleep");
    shift_hours("Date", -5.0);
    assert_eq!(hours_left("dated"), Some(7.0), "the date was set back");
    Ok(())
}

fn saves_and_loads() -> Result<(), Error> {
    let (source, target) = (Cache::<String>::default(), Cache::<String>::default());
    // Big enough that other platforms would load it on several threads.
    source.insert_many((0..2000).map(|key| (key, "x".repeat(1000))))?;
    let mut file = Vec::new();
    source.save_to(&mut file, SnapshotOptions::new())?;
    assert_eq!(target.load_from(&file, SnapshotOptions::new())?.loaded, 2000);
    assert!(source.save("cache.snapshot").is_err(), "there are no files");
    Ok(())
}

fn reshards() -> Result<(), Error> {
    let cluster: Cluster<u64> = Cluster::builder().shards(2).build()?;
    cluster.client().insert_many((0..100).map(|number| (number, number)))?;
    cluster.add_shard()?;
    cluster.rebalance()?;
    assert_eq!(cluster.client().get(7)?, Some(7));
    Ok(())
}

/// It names its cache by a random number, so two runs must not give the same bytes.
fn first_batch() -> Result<Vec<u8>, Error> {
    let cache = Cache::<u64>::default();
    cache.insert("foo", 1)?;
    Ok(cache.export_slot(Slot::of("foo"))?.next_batch()?.expect("it has a key").to_bytes())
}
