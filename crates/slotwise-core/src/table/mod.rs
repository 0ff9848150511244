//! The entries of one partition. Nothing here knows of locks, bounds or the present time.
//!
//! They are in one hashbrown table, except at the extremes: a [`SmallTable`] for a handful, and a
//! [`Directory`] of tables when one hash tag has given a slot thousands.

mod directory;
mod entry;
mod head;
mod hint;
mod key_bytes;
mod marks;
mod meta;
mod page;
mod segment;
mod small;
#[cfg(test)]
mod tests;

use std::mem;

use Extreme::{Segmented, Small};
use Layout::{Other, Single};
use directory::Directory;
pub(crate) use directory::SEGMENT_LIMIT;
pub use entry::Entry;
pub(crate) use head::fits_inline;
pub(crate) use hint::{Hint, PrefetchAddress};
pub(crate) use marks::{Marks, Stamp};
pub use meta::Meta;
pub use page::Page;
use segment::Segment;
use small::{SMALL_LIMIT, SmallTable};

use crate::{
    key::{HashedKey, KeyHasher},
    sync::prefetch,
    time::Timestamp,
};

pub(crate) struct Table<V>(Layout<V>);

/// One enum of three variants would be larger than a hashbrown table, and a partition would no
/// longer fit a cache line.
enum Layout<V> {
    Single(Segment<V>),
    Other(Extreme<V>),
}

enum Extreme<V> {
    Small(SmallTable<V>),
    Segmented(Box<Directory<V>>),
}

/// What [`Table::extract_expired`] found.
pub(crate) struct Expired<V> {
    pub(crate) entries: Vec<Entry<V>>,
    /// How many entries it looked at.
    pub(crate) visited: usize,
    /// Nothing left in the table expires before this.
    pub(crate) due: Timestamp,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Other(Small(SmallTable::default())))
    }
}

impl<V> Table<V> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Single(segment) => segment.len(),
            Other(Small(small)) => small.len(),
            Other(Segmented(directory)) => directory.len,
        }
    }

    /// The sum of the entries' weights, in no more time than one segment takes.
    pub(crate) fn weight(&self) -> u64 {
        match &self.0 {
            Other(Segmented(directory)) => directory.weight,
            _ => self.iter().map(Entry::weight).sum(),
        }
    }

    /// The bytes that it has allocated, apart from its entries' own.
    pub(crate) fn allocated(&self) -> usize {
        match &self.0 {
            Single(segment) => segment.allocated(),
            Other(Small(small)) => small.allocated(),
            Other(Segmented(directory)) => directory.allocated,
        }
    }

    /// The entry of a key.
    #[inline(always)]
    pub(crate) fn get(&self, key: HashedKey<'_>) -> Option<&Entry<V>> {
        // The first entry with the right tag is nearly always the one. Comparing outside the search
        // keeps this path short, and the same for every layout.
        let first = self.find(key.hash(), |_| true)?;
        if first.has_key(key) {
            Some(first)
        } else {
            self.get_among_lookalikes(key.bytes(), key.hash())
        }
    }

    /// Starts loading the likely entry for `hash`, in a table that has no one address.
    #[inline]
    pub(crate) fn prefetch_in_segment(&self, hash: u32) {
        if let Other(Segmented(directory)) = &self.0 {
            directory.prefetch(hash);
        }
    }

    /// Starts loading the key of the likely entry for `hash`, which may be on the heap.
    #[inline]
    pub(crate) fn prefetch_key(&self, hash: u32) {
        if let Some(key) = self.find(hash, |_| true).map(|entry| entry.key().as_ptr_range()) {
            prefetch(key.start.addr());
            prefetch(key.end.addr() - 1);
        }
    }

    #[cold]
    fn get_among_lookalikes(&self, key: &[u8], hash: u32) -> Option<&Entry<V>> {
        self.find(hash, |entry| entry.key() == key)
    }

    /// [`find`](Self::find), to change the entry.
    #[inline(always)]
    pub(crate) fn find_mut(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
    ) -> Option<&mut Entry<V>> {
        let segment = match &mut self.0 {
            Single(segment) => segment,
            Other(Small(small)) => return small.find_mut(hash, is_it),
            Other(Segmented(directory)) => &mut directory.part_mut(hash).segment,
        };
        segment.find_mut(hash, is_it)
    }

    /// [`get`](Self::get), to change the entry.
    #[inline(never)]
    pub(crate) fn get_mut(&mut self, key: &[u8], hash: u32) -> Option<&mut Entry<V>> {
        self.find_mut(hash, |entry| entry.key() == key)
    }

    #[inline(always)]
    pub(crate) fn find(&self, hash: u32, is_it: impl Fn(&Entry<V>) -> bool) -> Option<&Entry<V>> {
        let segment = match &self.0 {
            Single(segment) => segment,
            Other(Small(small)) => return small.find(hash, is_it),
            Other(Segmented(directory)) => directory.prefetch(hash),
        };
        segment.find(hash, is_it)
    }

    /// Adds an entry whose key is not here.
    #[inline(always)]
    pub(crate) fn insert(&mut self, hash: u32, entry: Entry<V>, hasher: &KeyHasher) {
        match &mut self.0 {
            Other(Small(small)) if !small.is_full() => small.insert(hash, entry),
            Single(segment) if segment.len() < SEGMENT_LIMIT => segment.insert(hash, entry, hasher),
            Other(Segmented(directory)) => directory.insert(hash, entry, hasher),
            _ => self.outgrow(hash, entry, hasher),
        }
    }

    #[cold]
    fn outgrow(&mut self, hash: u32, entry: Entry<V>, hasher: &KeyHasher) {
        match &mut self.0 {
            Single(segment) => self.0 = Other(Segmented(Directory::boxed(mem::take(segment)))),
            Other(_) => self.rebuild(SMALL_LIMIT + 1, hasher),
        }
        self.insert(hash, entry, hasher);
    }

    /// Finds an entry, and moves it to the empty `out` if it `goes`. Returning it would copy it once
    /// for each layer, in pieces that the processor cannot forward.
    #[inline(always)]
    pub(crate) fn remove_if(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
        goes: impl FnOnce(&mut Entry<V>) -> bool,
        out: &mut Option<Entry<V>>,
        hasher: &KeyHasher,
    ) {
        match &mut self.0 {
            Single(segment) => segment.remove_if(hash, is_it, goes, out, hasher),
            Other(Small(small)) => return small.remove_if(hash, is_it, goes, out),
            Other(Segmented(directory)) => directory.change(directory.index_of(hash), |part| {
                part.segment.remove_if(hash, is_it, goes, out, hasher);
            }),
        }
        if out.is_some() {
            self.shrink_layout(hasher);
        }
    }

    /// Removes the entries that `goes` chooses. It must not panic.
    pub(crate) fn extract(
        &mut self,
        mut goes: impl FnMut(&Entry<V>) -> bool,
        hasher: &KeyHasher,
    ) -> Vec<Entry<V>> {
        let mut gone = Vec::new();
        match &mut self.0 {
            Single(segment) => segment.extract(goes, &mut gone, hasher),
            Other(Small(small)) => small.extract(goes, &mut gone),
            Other(Segmented(directory)) => {
                for index in 0..directory.parts.len() {
                    directory.change(index, |it| it.segment.extract(&mut goes, &mut gone, hasher));
                }
            }
        }
        self.shrink_layout(hasher);
        gone
    }

    /// Removes what has expired by `now` from the segment that is due first.
    pub(crate) fn extract_expired(&mut self, now: Timestamp, hasher: &KeyHasher) -> Expired<V> {
        let (mut visited, mut due) = (0, Timestamp::MAX);
        let expired = |entry: &Entry<V>| {
            visited += 1;
            let Some(deadline) = entry.expires_at() else { return false };
            if deadline > now {
                due = due.min(deadline);
            }
            deadline <= now
        };
        let Other(Segmented(directory)) = &mut self.0 else {
            return Expired { entries: self.extract(expired, hasher), visited, due };
        };
        let mut entries = Vec::new();
        if let Some(first) = (0..directory.parts.len()).min_by_key(|&at| directory.parts[at].due) {
            directory.change(first, |part| part.segment.extract(expired, &mut entries, hasher));
            directory.parts[first].due = due;
        }
        let due = directory.parts.iter().fold(due, |due, part| due.min(part.due));
        self.shrink_layout(hasher);
        Expired { entries, visited, due }
    }

    /// Must follow every change to the entry at `hash`: a segmented table keeps sums.
    #[inline(always)]
    pub(crate) fn recount(&mut self, hash: u32, added_weight: i64, expires_at: Option<Timestamp>) {
        if let Other(Segmented(directory)) = &mut self.0 {
            directory.recount(hash, added_weight, expires_at);
        }
    }

    /// Prepares for this many entries in all.
    pub(crate) fn reserve(&mut self, entries: usize, hasher: &KeyHasher) {
        let (entries, capacity) = match &self.0 {
            Single(segment) => (entries.min(SEGMENT_LIMIT), segment.capacity()),
            Other(Small(_)) => (entries.min(SEGMENT_LIMIT), SMALL_LIMIT),
            Other(Segmented(_)) => return,
        };
        if entries > capacity {
            self.rebuild(entries, hasher);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        let (small, single, parts) = match &self.0 {
            Single(segment) => (None, Some(segment), &[][..]),
            Other(Small(small)) => (Some(small), None, &[][..]),
            Other(Segmented(directory)) => (None, None, &directory.parts[..]),
        };
        let segments = single.into_iter().chain(parts.iter().map(|part| &part.segment));
        small.into_iter().flat_map(SmallTable::iter).chain(segments.flat_map(Segment::iter))
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = Entry<V>> {
        let (small, single, parts) = match self.0 {
            Single(segment) => (None, Some(segment), Vec::new()),
            Other(Small(small)) => (Some(small), None, Vec::new()),
            Other(Segmented(directory)) => (None, None, directory.parts),
        };
        let segments = single.into_iter().chain(parts.into_iter().map(|part| part.segment));
        small
            .into_iter()
            .flat_map(SmallTable::into_entries)
            .chain(segments.flat_map(Segment::into_entries))
    }

    /// The entries of the segment that holds `hash`.
    pub(crate) fn segment(&self, hash: u32) -> Page<'_, V> {
        let Other(Segmented(directory)) = &self.0 else {
            return Page { entries: self.iter().collect(), next: None };
        };
        let entries = directory.part(hash).segment.iter().collect();
        Page { entries, next: directory.end_of_part(hash) }
    }

    /// A number that changes when the entries move.
    #[inline(always)]
    pub(crate) fn placement(&self) -> usize {
        match &self.0 {
            Single(segment) => segment.placement(),
            Other(Small(small)) => small.allocated() << 16,
            Other(Segmented(_)) => usize::MAX,
        }
    }

    pub(crate) fn address(&self) -> PrefetchAddress {
        match &self.0 {
            Single(segment) => segment.address(),
            Other(Small(small)) => small.address(),
            Other(Segmented(_)) => PrefetchAddress::default(),
        }
    }

    #[inline(always)]
    fn shrink_layout(&mut self, hasher: &KeyHasher) {
        let (len, too_few) = match &self.0 {
            Single(segment) => (segment.len(), SMALL_LIMIT - 2),
            Other(Small(_)) => return,
            Other(Segmented(directory)) => (directory.len, SEGMENT_LIMIT / 4),
        };
        if len <= too_few {
            self.rebuild(len, hasher);
        }
    }

    /// Moves the entries to the layout for this many, which one segment must hold.
    #[cold]
    fn rebuild(&mut self, entries: usize, hasher: &KeyHasher) {
        let fresh = if entries <= SMALL_LIMIT {
            Self::default()
        } else {
            Self(Single(Segment::with_capacity(entries)))
        };
        for entry in mem::replace(self, fresh).into_entries() {
            self.insert(entry.hash(hasher), entry, hasher);
        }
    }
}
