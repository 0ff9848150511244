//! What a read pays for a derived key, beside a key that is text already.

use std::hint::black_box;

use slotwise::{Cache, Key};

use crate::{
    Result,
    options::Options,
    table::{Table, three_digits},
    timing::{interleave, rate},
    workload::{Access, Shape, abbreviate, scramble},
};

#[derive(Key)]
struct OrderLine {
    order: u64,
    product: u32,
}

impl OrderLine {
    /// Up to ten digits and up to six.
    fn new(id: usize) -> Self {
        Self { order: scramble(id, 10_u64.pow(10)), product: scramble(id, 1_000_000) as u32 }
    }
}

pub fn run(options: &Options) -> Result {
    let title = "Millions of reads a second, with a derived key of two integers and with text";
    let table = Table::start(title, ["derived", "text", "ratio"].map(String::from));
    for count in super::throughput::KEY_COUNTS {
        let label = format!("{} two-integers", abbreviate(count));
        if options.wants(&label) {
            let derived = reader(count, OrderLine::new, options)?;
            let text = reader(count, |id| Shape::Fixed.key(id), options)?;
            let turns: [&dyn Fn() -> f64; 2] = [&derived, &text];
            let rates = interleave(&turns, options, |turn| turn());
            let ratio = format!("{:.2}x", rates[0] / rates[1]);
            table.row(&label, [three_digits(rates[0]), three_digits(rates[1]), ratio]);
        }
    }
    Ok(())
}

/// Fills a cache, and returns one turn of reading it.
fn reader<K: Key + Sync>(
    count: usize,
    key: fn(usize) -> K,
    options: &Options,
) -> Result<impl Fn() -> f64> {
    let cache = Cache::new(count);
    cache.insert_many((0..count).map(|id| (key(id), 1_u64)))?;
    let stream = Access::Zipf.stream(count, key);
    Ok(move || {
        rate(&stream, 1, options.turn(), |keys| {
            for key in keys {
                black_box(cache.get(key));
            }
        })
    })
}
