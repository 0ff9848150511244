//! Tells values apart, though a server gives them back compressed, packed or in another order.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use slotwise_core::raw::payload;

use crate::{Rdb, Value};

pub fn value_hash(dump: &[u8]) -> u64 {
    let Ok(value) = payload::read(&Rdb, dump) else { return of(dump) };
    let contents = match &value {
        Value::String(bytes) => of(bytes),
        Value::List(list) => in_any_order(list.iter().enumerate()),
        Value::Hash(hash) => in_any_order(hash.iter()),
        Value::Set(set) => in_any_order(set.iter()),
        // Adding zero turns -0 into 0, as some of a server's encodings do.
        Value::SortedSet(sorted) => {
            in_any_order(sorted.iter().map(|(member, it)| (member, (it.get() + 0.0).to_bits())))
        }
        Value::Stream(stream) => {
            in_any_order(stream.iter().map(|(id, fields)| (id, in_any_order(fields.enumerate()))))
        }
    };
    of((value.type_name(), contents))
}

fn in_any_order(items: impl Iterator<Item: Hash>) -> u64 {
    items.map(of).fold(0, u64::wrapping_add)
}

fn of(item: impl Hash) -> u64 {
    FixedState::default().hash_one(item)
}
