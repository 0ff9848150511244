//! Sets and maps of slots, kept as ranges so that their cost does not depend on 16384.

mod map;
mod set;

pub(crate) use map::SlotMap;
pub use set::SlotSet;
use slotwise_core::Slot;

/// Slot numbers from `start` up to but not including `end`.
type Span = std::ops::Range<u16>;

const END: u16 = Slot::COUNT as u16;

#[inline]
fn slot(index: u16) -> Slot {
    Slot::new(index).expect("spans hold only slot numbers")
}

/// The numbers of each shard's slots in a new cluster, as `redis-cli --cluster create` deals them.
pub fn even_ranges(shards: usize) -> impl Iterator<Item = std::ops::RangeInclusive<u16>> {
    let start = move |shard: usize| ((shard * Slot::COUNT + shards / 2) / shards) as u16;
    (0..shards).map(move |shard| start(shard)..=start(shard + 1) - 1)
}
