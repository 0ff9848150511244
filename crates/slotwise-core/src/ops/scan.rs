//! Listing the keys of a tag, of a slot, or of every slot in turn.

use super::{Keyspace, keyspace::read_step};
use crate::{
    Key, Slot,
    key::{HashedTag, Position},
    slot::Slots,
    store::SlotReader,
    table::{Entry, Page},
};

/// Where a scan goes on: a slot and a place in it, which stays right whatever grows or shrinks.
///
/// It means something only to the cache or cluster that gave it. The default is the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cursor(u64);

impl Cursor {
    /// The start of a scan.
    pub const START: Self = Self(0);
}

/// Any number is a cursor; one past the last slot gives an empty last page.
impl From<u64> for Cursor {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl From<Cursor> for u64 {
    fn from(cursor: Cursor) -> Self {
        cursor.0
    }
}

/// One step of a scan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanPage {
    /// The keys found.
    pub keys: Vec<Vec<u8>>,
    /// Where to go on, or `None` at the end.
    pub next: Option<Cursor>,
}

/// A [`ScanPage`] that shows each entry as a `T`.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Listed<T> {
    pub keys: Vec<T>,
    pub next: Option<Cursor>,
}

impl Listed<Vec<u8>> {
    /// As an app gets it.
    pub fn into_page(self) -> ScanPage {
        ScanPage { keys: self.keys, next: self.next }
    }
}

/// About `count` entries from `cursor` on, each as `item` shows it.
pub fn scan<V, S: Keyspace<V>, T>(
    space: &S,
    cursor: Cursor,
    count: usize,
    mut item: impl FnMut(&Entry<V>) -> T,
) -> Result<Listed<T>, S::Error> {
    let (mut keys, count, mut next) = (Vec::new(), count.max(1), Position::from_bits(cursor.0));
    while let Some(from) = next.filter(|_| keys.len() < count) {
        next = read_step(space, from.slot(), |parts, slots| {
            let page = page_of(parts, from, count - keys.len());
            keys.extend(page.entries.into_iter().map(&mut item));
            page.next.or_else(|| start_after(&slots))
        })?;
    }
    Ok(Listed { keys, next: next.map(|position| Cursor(position.to_bits())) })
}

/// One page of all the parts of a step.
fn page_of<'a, V>(
    parts: &[SlotReader<'a, V>],
    from: Position,
    limit: usize,
) -> Page<'a, V, Position> {
    let filled = parts.iter().filter(|part| !part.is_empty());
    let merged =
        filled.map(|part| part.page_of_partition(from, limit)).reduce(|mut page, other| {
            page.entries.extend(other.entries);
            page.next = earlier(page.next, other.next);
            let position = |entry: &Entry<V>| parts[0].store().config().key(entry.key()).position();
            page.entries.retain(|entry| page.next.is_none_or(|next| position(entry) < next));
            page
        });
    merged.unwrap_or(Page { entries: Vec::new(), next: None })
}

/// The earlier of two places to go on from, where `None` is the end.
pub(super) fn earlier(one: Option<Position>, other: Option<Position>) -> Option<Position> {
    one.into_iter().chain(other).min()
}

pub(super) fn start_after(slots: &Slots) -> Option<Position> {
    slots.end().next().map(|slot| Position::new(slot, 0))
}

/// How many live keys a slot has.
pub fn count_keys_in_slot<V, S: Keyspace<V>>(space: &S, slot: Slot) -> Result<usize, S::Error> {
    space.read_parts(slot, |parts| parts.iter().map(|part| part.live_len()).sum())
}

/// Up to `limit` of a slot's keys, at one moment.
pub fn keys_in_slot<V, S: Keyspace<V>>(
    space: &S,
    slot: Slot,
    limit: usize,
) -> Result<Vec<Vec<u8>>, S::Error> {
    space.read_parts(slot, |parts| {
        parts
            .iter()
            .flat_map(|part| part.entries())
            .take(limit)
            .map(|entry| entry.key().to_vec())
            .collect()
    })
}

/// The keys of a tag, at one moment.
pub fn keys_of_tag<V, S: Keyspace<V>>(space: &S, tag: impl Key) -> Result<Vec<Vec<u8>>, S::Error> {
    let tag = HashedTag::new(tag);
    space.read_parts(tag.slot(), |parts| {
        parts.iter().flat_map(|part| part.tagged(&tag)).map(|entry| entry.key().to_vec()).collect()
    })
}
