//! Calls on a whole tag, or on every slot in turn.

use super::Keyspace;
use crate::{
    Key, Slot,
    key::HashedTag,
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

    fn at(slot: u16, hash: u32) -> Self {
        Self(u64::from(slot) << 32 | u64::from(hash))
    }

    fn place(self) -> Option<(Slot, u32)> {
        (self.0 >> 32 < Slot::COUNT as u64)
            .then(|| (Slot::wrapping((self.0 >> 32) as u16), self.0 as u32))
    }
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
    scan_with(cursor, count, |slot, from, limit, found| {
        space.read_parts(slot, |parts| {
            let page = page_of(parts, from, limit);
            found.extend(page.entries.into_iter().map(&mut item));
            page.next
        })
    })
}

/// [`SlotReader::page`] over all the parts of a slot.
pub fn page_of<'a, V>(parts: &[SlotReader<'a, V>], from: u32, limit: usize) -> Page<'a, V> {
    let pages = parts.iter().filter(|part| !part.is_empty()).map(|part| part.page(from, limit));
    let merged = pages.reduce(|mut page, other| {
        page.entries.extend(other.entries);
        page.next = earlier(page.next, other.next);
        let hash = |entry: &Entry<V>| parts[0].store().config().key(entry.key()).hash();
        page.entries.retain(|entry| page.next.is_none_or(|next| hash(entry) < next));
        page
    });
    merged.unwrap_or(Page { entries: Vec::new(), next: None })
}

/// The earlier of two places to go on from, where `None` is the end.
fn earlier(one: Option<u32>, other: Option<u32>) -> Option<u32> {
    one.into_iter().chain(other).min()
}

/// Drives a scan. `page(slot, from, limit, found)` adds a page of a slot and returns its `next`.
pub fn scan_with<T, E>(
    mut cursor: Cursor,
    count: usize,
    mut page: impl FnMut(Slot, u32, usize, &mut Vec<T>) -> Result<Option<u32>, E>,
) -> Result<Listed<T>, E> {
    let (mut keys, count) = (Vec::new(), count.max(1));
    while let Some((slot, from)) = cursor.place().filter(|_| keys.len() < count) {
        cursor = match page(slot, from, count - keys.len(), &mut keys)? {
            Some(next) => Cursor::at(slot.index(), next),
            None => Cursor::at(slot.index() + 1, 0),
        };
    }
    Ok(Listed { keys, next: cursor.place().map(|_| cursor) })
}

/// Removes the entries that `keep` refuses.
pub fn retain<V, S: Keyspace<V>>(
    space: &S,
    mut keep: impl FnMut(&[u8], &V) -> bool,
) -> Result<(), S::Error> {
    let step = |slot, from, _, _: &mut Vec<()>| {
        let mut next = None;
        space.write_parts(slot, |slot| {
            // `keep` cannot be asked about a value that is still loading.
            slot.void_loads();
            let page = slot.reader().page(from, usize::MAX);
            next = earlier(next, page.next);
            let refused =
                page.entries.into_iter().filter(|entry| !keep(entry.key(), entry.value()));
            for key in refused.map(|entry| entry.key().to_vec()).collect::<Vec<_>>() {
                slot.remove(slot.config().key(&key));
            }
        })?;
        Ok(next)
    };
    scan_with(Cursor::START, usize::MAX, step).map(drop)
}

/// Removes every entry, a slot at a time.
pub fn clear<V, S: Keyspace<V>>(space: &S) -> Result<(), S::Error> {
    Slot::all().try_for_each(|slot| space.write_parts(slot, |slot| slot.clear()))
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

/// Removes the keys of a tag atomically, and returns how many there were.
pub fn invalidate_tag<V, S: Keyspace<V>>(space: &S, tag: impl Key) -> Result<usize, S::Error> {
    let tag = HashedTag::new(tag);
    let mut removed = 0;
    space.write_parts(tag.slot(), |slot| removed += slot.remove_tag(&tag))?;
    Ok(removed)
}
