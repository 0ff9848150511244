//! Throughput where one thing differs from the plain table's 20-byte keys and `u64` values.

use std::{cell::LazyCell, sync::Arc, time::Duration};

use slotwise_bench_peers::{Peer, Setup};

use super::throughput::{Field, KEY_COUNTS};
use crate::{
    Result,
    lineup::{Key, Name},
    options::{Options, thread_counts},
    table::{Better, Comparison},
    workload::{Access, Shape, abbreviate, scramble},
};

pub fn run(options: &Options) -> Result {
    let names = &options.among(Name::all());
    let table =
        Comparison::start("Special cases, millions of requests a second", Better::Higher, names);
    let mut cases = Cases { table, options };
    let usual = &thread_counts();
    for count in KEY_COUNTS {
        let (size, setup) = (abbreviate(count), options.roomy_setup(count));
        let plain = || Field::of_text(names, setup, Shape::Fixed.keys(count));
        cases.measure(&format!("{size} deadlines"), usual, || {
            let setup = Setup { time_to_live: Some(Duration::from_secs(3600)), ..setup };
            Field::of_text(names, setup, Shape::Fixed.keys(count))
        });
        cases.measure(&format!("{size} integers"), usual, || {
            let keys = (0..count).map(|id| scramble(id, 10_u64.pow(10))).collect();
            Field::new(names, Peer::with_integer_keys, setup, keys, || 1)
        });
        cases.measure(&format!("{size} one-tag"), usual, || {
            Field::of_text(names, setup, Shape::OneTag.keys(count))
        });
        cases.measure(&format!("{size} crowded"), &[32], plain);
        if count == KEY_COUNTS[0] {
            cases.measure(&format!("{size} one-key"), usual, || {
                let mut field = plain();
                field.keys.truncate(1);
                field
            });
            cases.measure(&format!("{size} arc-1KiB"), usual, || {
                let value = || Arc::from([1; 1024]);
                Field::new(names, Peer::with_shared_values, setup, Shape::Fixed.keys(count), value)
            });
        }
    }
    cases.table.finish()
}

struct Cases<'a> {
    table: Comparison,
    options: &'a Options,
}

impl Cases<'_> {
    fn measure<K, V>(&mut self, case: &str, threads: &[usize], field: impl FnOnce() -> Field<K, V>)
    where
        K: Key + Clone + Sync,
        V: Clone + Send + Sync + 'static,
    {
        let field = LazyCell::new(field);
        for access in [Access::Zipf, Access::Writes] {
            let requests = LazyCell::new(|| access.requests(&field.keys));
            for &threads in threads {
                let label = format!("{case} {access} {threads}t");
                if self.options.wants(&label) {
                    self.table.row(&label, field.serve(&requests, threads, self.options));
                }
            }
        }
    }
}
