//! What transactions and loaders cost, beside the plain calls that they extend.

use std::hint::black_box;

use slotwise::{Cache, Update};

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::{interleave, rate},
    workload::{Access, abbreviate},
};

/// Two keys of one tag.
type Pair = [String; 2];
type Loop = fn(&Cache<u64>, &[Pair]);

const CONTESTS: [(&str, [Loop; 2]); 2] =
    [("transaction/update", [transaction, update]), ("loader/get", [loader, get])];

pub fn run(options: &Options) -> Result {
    let title = "Nanoseconds for a two-key transaction and one update, or a loader's hit and a get";
    let table = Table::start(title, ["feature", "plain", "ratio"].map(String::from));
    for count in super::throughput::KEY_COUNTS {
        let pair = |id| ["checking", "savings"].map(|account| format!("{{acct:{id}}}:{account}"));
        let cache = Cache::new(count);
        cache.insert_many((0..count / 2).flat_map(pair).map(|key| (key, 1)))?;
        let stream = Access::Zipf.stream(count / 2, pair);
        for (contest, loops) in CONTESTS {
            let label = format!("{} {contest}", abbreviate(count));
            if options.wants(&label) {
                let nanos = interleave(&loops, options, |run| {
                    1e3 / rate(&stream, 1, options.turn(), |pairs| run(&cache, pairs))
                });
                table.row(
                    &label,
                    [
                        three_digits(nanos[0]),
                        three_digits(nanos[1]),
                        format!("{:.2}x", nanos[0] / nanos[1]),
                    ],
                );
            }
        }
    }
    Ok(())
}

fn increment(count: Option<&u64>) -> Update<u64> {
    Update::Replace(count.map_or(1, |count| count + 1))
}

fn update(cache: &Cache<u64>, pairs: &[Pair]) {
    for [key, _] in pairs {
        cache.update(key, increment).expect("it fits");
    }
}

fn transaction(cache: &Cache<u64>, pairs: &[Pair]) {
    for pair @ [one, other] in pairs {
        let committed = cache.transaction(pair, |tx| {
            tx.update(one, increment)?;
            tx.update(other, increment)
        });
        committed.expect("they share a slot, and fit");
    }
}

fn get(cache: &Cache<u64>, pairs: &[Pair]) {
    for [key, _] in pairs {
        black_box(cache.get(key));
    }
}

fn loader(cache: &Cache<u64>, pairs: &[Pair]) {
    for [key, _] in pairs {
        black_box(cache.get_or_insert_with(key, || 0));
    }
}
