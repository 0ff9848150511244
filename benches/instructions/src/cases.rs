//! The calls that are counted, each on a cache that is already in its steady state.

use std::{hint::black_box, time::Duration};

use slotwise::{Cache, Client, Cluster, Key};

/// How many entries a cache holds, and how many calls are counted.
pub const ENTRIES: usize = 10_000;
/// With a random seed, collisions and evictions would differ from run to run.
const SEED: u64 = 1;
/// Enough reads of each key to bias its lock and make it hot.
const WARMING_READS: usize = 40;

pub struct Case {
    pub name: &'static str,
    /// Sets a cache up, and then makes [`ENTRIES`] calls inside [`counted_calls`].
    pub run: fn(),
}

pub const ALL: &[Case] = &[
    Case { name: "hit", run: || hit(&text_keys(ENTRIES)) },
    Case { name: "hit_integer", run: || hit(&Vec::from_iter(numbers(ENTRIES, 10))) },
    Case { name: "overwrite", run: || overwrite(None) },
    Case { name: "overwrite_beside_deadline", run: || overwrite(Some(Duration::from_secs(3600))) },
    Case { name: "evicting_insert", run: evicting_insert },
    Case { name: "client_hit", run: client_hit },
    Case { name: "client_overwrite", run: client_overwrite },
];

/// Callgrind counts only while this function runs. It finds the function by its name.
#[inline(never)]
fn counted_calls(calls: &dyn Fn()) {
    black_box(calls)();
    // Keeps the call above from becoming a jump, after which this function would seem to be over.
    black_box(());
}

/// Runs `calls` that many times, and counts one more run.
fn count_after(rehearsals: usize, calls: &dyn Fn()) {
    (0..rehearsals).for_each(|_| black_box(calls)());
    counted_calls(calls);
}

fn hit<K: Key>(keys: &[K]) {
    let cache = roomy_cache(keys);
    count_after(WARMING_READS, &|| keys.iter().for_each(|key| assert_eq!(cache.get(key), Some(1))));
}

/// With a lifetime, one other entry has a deadline.
fn overwrite(lifetime: Option<Duration>) {
    let keys = text_keys(ENTRIES);
    let cache = roomy_cache(&keys);
    if let Some(lifetime) = lifetime {
        cache.insert_with_ttl("one-time code", 1, lifetime).expect("it fits");
    }
    count_after(3, &|| keys.iter().for_each(|key| assert!(cache.insert(key, 2).is_ok())));
}

fn evicting_insert() {
    let keys = text_keys(ENTRIES * 5);
    let (earlier, counted) = keys.split_at(ENTRIES * 4);
    let cache = Cache::<u64>::builder().max_entries(ENTRIES).seed(SEED).build();
    let insert =
        |keys: &[String]| keys.iter().for_each(|key| assert!(cache.insert(key, 1).is_ok()));
    insert(earlier);
    assert_eq!(cache.len(), ENTRIES, "the cache is not full");
    counted_calls(&|| insert(counted));
}

fn client_hit() {
    let keys = text_keys(ENTRIES);
    let client = roomy_client(&keys);
    count_after(WARMING_READS, &|| {
        keys.iter().for_each(|key| assert!(matches!(client.get(key), Ok(Some(1)))));
    });
}

fn client_overwrite() {
    let keys = text_keys(ENTRIES);
    let client = roomy_client(&keys);
    count_after(3, &|| keys.iter().for_each(|key| assert!(client.insert(key, 2).is_ok())));
}

fn roomy_cache<K: Key>(keys: &[K]) -> Cache<u64> {
    let cache = Cache::builder().max_entries(ENTRIES * 4).seed(SEED).build();
    keys.iter().for_each(|key| cache.insert(key, 1).expect("it fits"));
    cache
}

fn roomy_client(keys: &[String]) -> Client<u64> {
    let cluster = Cluster::builder().shards(3).max_entries(ENTRIES * 4).seed(SEED).build();
    let client = cluster.expect("the options are valid").client();
    keys.iter().for_each(|key| client.insert(key, 1).expect("it fits"));
    client
}

/// Keys of 20 bytes.
fn text_keys(count: usize) -> Vec<String> {
    numbers(count, 15).map(|number| format!("user:{number:015}")).collect()
}

/// Distinct numbers of up to that many digits. Consecutive ones would fill slots more evenly than
/// real keys do.
fn numbers(count: usize, digits: u32) -> impl Iterator<Item = u64> {
    const PRIME: u128 = (1 << 64) - 59;
    (0..count as u128).map(move |id| (id * PRIME % 10_u128.pow(digits)) as u64)
}
