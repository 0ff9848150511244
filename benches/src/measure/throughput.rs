//! Reads and overwrites of keys that are all present.

use std::cell::LazyCell;

use slotwise_bench_peers::{Contender, Peer, Request, Setup};

use crate::{
    Result,
    lineup::{BuildPeer, Key, Name},
    options::{Options, thread_counts},
    plot,
    table::{Better, Comparison},
    timing::{interleave, rate},
    workload::{Access, Shape, abbreviate},
};

pub const KEY_COUNTS: [usize; 2] = [10_000, 1_000_000];
const WARMING_READS: usize = 3;

pub fn run(options: &Options) -> Result {
    let names = options.among(Name::all());
    let mut table =
        Comparison::start("Throughput, millions of requests a second", Better::Higher, &names);
    for count in [100, 1000, 10_000, 100_000, 1_000_000] {
        for shape in [Shape::Fixed, Shape::Mixed] {
            let field = LazyCell::new(|| {
                Field::of_text(&names, options.roomy_setup(count), shape.keys(count))
            });
            for access in [Access::Zipf, Access::Uniform, Access::Writes] {
                let requests = LazyCell::new(|| access.requests(&field.keys));
                for threads in thread_counts() {
                    let label = format!("{} {shape} {access} {threads}t", abbreviate(count));
                    if options.wants(&label) {
                        table.row(&label, field.serve(&requests, threads, options));
                    }
                }
            }
        }
    }
    table.finish()?;
    options.plot.as_ref().map_or(Ok(()), |folder| plot::throughput(folder, &table))
}

/// Contenders that all hold the same keys.
pub struct Field<K, V> {
    pub contenders: Vec<Box<dyn Contender<K, V>>>,
    pub keys: Vec<K>,
    written: V,
}

impl Field<String, u64> {
    pub fn of_text(names: &[Name], setup: Setup, keys: Vec<String>) -> Self {
        Self::new(names, Peer::with_text_keys, setup, keys, || 1)
    }
}

impl<K: Key + Sync, V: Clone + Send + Sync + 'static> Field<K, V> {
    pub fn new(
        names: &[Name],
        peer: BuildPeer<K, V>,
        setup: Setup,
        keys: Vec<K>,
        value: fn() -> V,
    ) -> Self {
        let fill = |name: &Name| {
            let contender = name.build_with(peer, setup);
            keys.iter().for_each(|key| contender.insert(key, value()));
            // The first few hits of an entry raise its count, in all the caches. Short turns
            // would time that, and not the state that a cache lives in.
            for key in keys.iter().cycle().take(WARMING_READS * keys.len()) {
                contender.get(key);
            }
            assert_eq!(contender.settle(), keys.len(), "{name} did not keep every key");
            contender
        };
        Self { contenders: names.iter().map(fill).collect(), written: value(), keys }
    }

    /// Each contender's millions of requests a second.
    pub fn serve(&self, requests: &[Request<K>], threads: usize, options: &Options) -> Vec<f64> {
        interleave(&self.contenders, options, |contender| {
            rate(requests, threads, options.turn(), |chunk| {
                assert_eq!(contender.serve(chunk, &self.written), 0, "a present key was missed");
            })
        })
    }
}
