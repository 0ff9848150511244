//! Prints the heap that caches take. It is a program of its own because counting slows allocation.

#![forbid(unsafe_code)]

use std::{alloc::System, sync::Barrier, thread, time::Duration};

use cap::Cap;
use slotwise::{Cache, CacheBuilder, Eviction, Result, Update};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

const MIB: usize = 1 << 20;
const WITH_CLOSURES: &str = "100 bytes, a lifetime, and a `read` of each";

fn main() -> Result<()> {
    small_cache()?;
    println!("\nThe most heap over a bound on memory, during tenfold turnover:\n");
    println!("| | 1 MiB | 4 MiB | 64 MiB |\n|---|--:|--:|--:|");
    type Setup = fn(CacheBuilder<Vec<u8>>) -> CacheBuilder<Vec<u8>>;
    let rows: [(_, _, _, Setup); 7] = [
        ("empty values", 12, 0, |it| it),
        ("8 bytes", 20, 8, |it| it),
        ("8 bytes, LRU", 20, 8, |it| it.eviction(Eviction::Lru)),
        ("8 bytes, idle time", 20, 8, |it| it.time_to_idle(Duration::from_secs(600))),
        ("100 bytes, long keys", 60, 100, |it| it),
        (WITH_CLOSURES, 20, 100, |it| it.time_to_live(Duration::from_secs(600))),
        ("10,000 bytes", 20, 10_000, |it| it),
    ];
    for (name, key_len, value_len, setup) in rows {
        print!("| {name} |");
        for bound in [MIB, 4 * MIB, 64 * MIB] {
            let (before, mut most) = (HEAP.allocated(), 0);
            let cache =
                setup(Cache::builder().max_memory(bound, |_, it: &Vec<u8>| it.len())).build();
            for id in 0..10 * bound / (100 + value_len) {
                let key = format!("{id:0key_len$}");
                cache.insert(&key, vec![0; value_len])?;
                if name == WITH_CLOSURES {
                    cache.read(&key, |_| ());
                }
                most = most.max(HEAP.allocated() - before);
            }
            print!(" {:.2}x |", most as f64 / bound as f64);
        }
        println!();
    }
    Ok(())
}

fn small_cache() -> Result<()> {
    // The first thread, and the first output, allocate what the process then keeps.
    println!("| A cache of ten numbers | bytes of heap |\n|---|--:|");
    thread::scope(|scope| _ = scope.spawn(|| ()));
    let before = HEAP.allocated();
    let cache = Cache::<u64>::new(100);
    cache.insert_many((0..10).zip(0..))?;
    println!("| after the inserts | {} |", HEAP.allocated() - before);

    let start = Barrier::new(2);
    let use_all = || {
        start.wait();
        (0..10_000).try_for_each(|n| cache.insert(n % 10, cache.get(n % 10).unwrap_or(0)))
    };
    thread::scope(|scope| {
        let other = scope.spawn(use_all);
        use_all().and(other.join().expect("the other thread does not panic"))
    })?;
    (0..10).try_for_each(|key| cache.update(key, |_| Update::Replace(1)))?;
    println!("| after two threads, and an update of each key | {} |", HEAP.allocated() - before);
    Ok(())
}
