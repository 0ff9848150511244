//! The entries of one slot. Nothing here knows of locks, bounds or the time.
//!
//! A slot is one hashbrown table, except at the extremes: [`Few`] while it has a handful of
//! entries, and a [`Directory`] of tables when one hash tag has given it thousands.

mod directory;
mod entry;
mod few;
mod head;
mod hint;
mod key_bytes;
mod page;
mod segment;
#[cfg(test)]
mod tests;

use std::mem;

use directory::{Directory, SEGMENT_LIMIT};
pub use entry::Entry;
use few::{FEW, Few};
pub use head::Meta;
pub(crate) use hint::Hint;
pub use page::Page;
use segment::Segment;

use crate::{key::KeyHasher, sync::prefetch, time::Timestamp};

pub(crate) struct Table<V>(Layout<V>);

/// Two enums, because only so does the compiler fit them in the size of a hashbrown table.
enum Layout<V> {
    Whole(Segment<V>),
    Extreme(Extreme<V>),
}

enum Extreme<V> {
    Small(Few<V>),
    Split(Box<Directory<V>>),
}

use Extreme::{Small, Split};
use Layout::{Extreme as Or, Whole};

/// What [`Table::extract_expired`] found.
pub(crate) struct Reaped<V> {
    pub(crate) entries: Vec<Entry<V>>,
    /// How many entries it looked at.
    pub(crate) visited: usize,
    /// Nothing left in the table expires before this.
    pub(crate) due: Timestamp,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Or(Small(Few::default())))
    }
}

impl<V> Table<V> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Whole(segment) => segment.len(),
            Or(Small(few)) => few.len(),
            Or(Split(directory)) => directory.len,
        }
    }

    /// The sum of the entries' weights, in no more time than one segment takes.
    pub(crate) fn weight(&self) -> u64 {
        match &self.0 {
            Or(Split(directory)) => directory.weight,
            _ => self.iter().map(Entry::weight).sum(),
        }
    }

    /// The entry of a key.
    #[inline(always)]
    pub(crate) fn get(&self, hash: u32, key: &[u8]) -> Option<&Entry<V>> {
        // The first entry with the right tag is nearly always the one. Comparing outside the search
        // keeps this path short, and the same for every layout.
        let first = self.find(hash, |_| true)?;
        if first.has_key(key) { Some(first) } else { self.get_among_lookalikes(hash, key) }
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
    fn get_among_lookalikes(&self, hash: u32, key: &[u8]) -> Option<&Entry<V>> {
        self.find(hash, |entry| entry.has_key(key))
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, hash: u32, key: &[u8]) -> Option<&mut Entry<V>> {
        self.find_mut(
            hash,
            #[inline(always)]
            |entry| entry.has_key(key),
        )
    }

    #[inline(always)]
    fn find(&self, hash: u32, is_it: impl Fn(&Entry<V>) -> bool) -> Option<&Entry<V>> {
        let segment = match &self.0 {
            Whole(segment) => segment,
            Or(Small(few)) => return few.find(hash, is_it),
            Or(Split(directory)) => &directory.part(hash).segment,
        };
        segment.find(hash, is_it)
    }

    #[inline(always)]
    pub(crate) fn find_mut(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
    ) -> Option<&mut Entry<V>> {
        let segment = match &mut self.0 {
            Whole(segment) => segment,
            Or(Small(few)) => return few.find_mut(hash, is_it),
            Or(Split(directory)) => &mut directory.part_mut(hash).segment,
        };
        segment.find_mut(hash, is_it)
    }

    /// Adds an entry whose key is not here.
    #[inline(always)]
    pub(crate) fn insert(&mut self, hash: u32, entry: Entry<V>, hasher: &KeyHasher) {
        match &mut self.0 {
            Or(Small(few)) if !few.is_full() => few.insert(hash, entry),
            Whole(segment) if segment.len() < SEGMENT_LIMIT => segment.insert(hash, entry, hasher),
            Or(Split(directory)) => directory.insert(hash, entry, hasher),
            _ => self.outgrow(hash, entry, hasher),
        }
    }

    #[cold]
    fn outgrow(&mut self, hash: u32, entry: Entry<V>, hasher: &KeyHasher) {
        match &mut self.0 {
            Whole(segment) => self.0 = Or(Split(Directory::boxed(mem::take(segment)))),
            Or(_) => self.rebuild(FEW + 1, hasher),
        }
        self.insert(hash, entry, hasher);
    }

    /// Finds an entry, and removes it if it `goes`.
    #[inline(always)]
    pub(crate) fn remove_if(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
        goes: impl FnOnce(&mut Entry<V>) -> bool,
        hasher: &KeyHasher,
    ) -> Option<Entry<V>> {
        let segment = match &mut self.0 {
            Whole(segment) => segment,
            Or(Small(few)) => return few.remove_if(hash, is_it, goes),
            Or(Split(directory)) => &mut directory.part_mut(hash).segment,
        };
        let entry = segment.remove_if(hash, is_it, goes, hasher)?;
        self.count_removed(1, hasher);
        Some(entry)
    }

    /// Removes the entries that `goes` chooses. It must not panic.
    pub(crate) fn extract(
        &mut self,
        mut goes: impl FnMut(&Entry<V>) -> bool,
        hasher: &KeyHasher,
    ) -> Vec<Entry<V>> {
        let mut gone = Vec::new();
        match &mut self.0 {
            Whole(segment) => segment.extract(goes, &mut gone, hasher),
            Or(Small(few)) => few.extract(goes, &mut gone),
            Or(Split(directory)) => {
                for part in &mut directory.parts {
                    part.segment.extract(&mut goes, &mut gone, hasher);
                }
            }
        }
        self.count_removed(gone.len(), hasher);
        gone
    }

    /// Removes what has expired by `now` from the segment that is due first.
    pub(crate) fn extract_expired(&mut self, now: Timestamp, hasher: &KeyHasher) -> Reaped<V> {
        let (mut visited, mut due) = (0, Timestamp::MAX);
        let expired = |entry: &Entry<V>| {
            visited += 1;
            let Some(deadline) = entry.expires_at() else { return false };
            if deadline > now {
                due = due.min(deadline);
            }
            deadline <= now
        };
        let Or(Split(directory)) = &mut self.0 else {
            return Reaped { entries: self.extract(expired, hasher), visited, due };
        };
        let mut entries = Vec::new();
        if let Some(part) = directory.parts.iter_mut().min_by_key(|part| part.due) {
            part.segment.extract(expired, &mut entries, hasher);
            part.due = due;
        }
        let due = directory.parts.iter().fold(due, |due, part| due.min(part.due));
        self.count_removed(entries.len(), hasher);
        Reaped { entries, visited, due }
    }

    /// Must follow every change to the entry at `hash`: a split table keeps sums.
    #[inline(always)]
    pub(crate) fn recount(&mut self, hash: u32, added_weight: i64, expires_at: Option<Timestamp>) {
        if let Or(Split(directory)) = &mut self.0 {
            directory.recount(hash, added_weight, expires_at);
        }
    }

    /// Prepares for this many entries in all.
    pub(crate) fn reserve(&mut self, entries: usize, hasher: &KeyHasher) {
        let (entries, capacity) = match &self.0 {
            Whole(segment) => (entries.min(SEGMENT_LIMIT), segment.capacity()),
            Or(Small(_)) => (entries.min(SEGMENT_LIMIT), FEW),
            Or(Split(_)) => return,
        };
        if entries > capacity {
            self.rebuild(entries, hasher);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        let (few, whole, parts) = match &self.0 {
            Whole(segment) => (None, Some(segment), &[][..]),
            Or(Small(few)) => (Some(few), None, &[][..]),
            Or(Split(directory)) => (None, None, &directory.parts[..]),
        };
        let segments = whole.into_iter().chain(parts.iter().map(|part| &part.segment));
        few.into_iter().flat_map(Few::iter).chain(segments.flat_map(Segment::iter))
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = Entry<V>> {
        let (few, whole, parts) = match self.0 {
            Whole(segment) => (None, Some(segment), Vec::new()),
            Or(Small(few)) => (Some(few), None, Vec::new()),
            Or(Split(directory)) => (None, None, directory.parts),
        };
        let segments = whole.into_iter().chain(parts.into_iter().map(|part| part.segment));
        few.into_iter().flat_map(Few::into_entries).chain(segments.flat_map(Segment::into_entries))
    }

    /// The entries of the segment that holds `hash`.
    pub(crate) fn segment_mut(&mut self, hash: u32) -> Vec<&mut Entry<V>> {
        match &mut self.0 {
            Whole(segment) => segment.iter_mut().collect(),
            Or(Small(few)) => few.iter_mut().collect(),
            Or(Split(directory)) => directory.part_mut(hash).segment.iter_mut().collect(),
        }
    }

    /// The first hash after the segment that holds `hash`.
    pub(crate) fn end_of_segment(&self, hash: u32) -> Option<u32> {
        match &self.0 {
            Or(Split(directory)) => directory.end_of_part(hash),
            _ => None,
        }
    }

    /// One page of the segment that holds the hash `from`.
    pub(crate) fn page(&self, from: u32, limit: usize, hasher: &KeyHasher) -> Page<'_, V> {
        let entries = match &self.0 {
            Whole(segment) => segment.iter().collect(),
            Or(Small(few)) => few.iter().collect(),
            Or(Split(directory)) => directory.part(from).segment.iter().collect(),
        };
        Page { entries, next: self.end_of_segment(from) }.cut(from, limit, hasher)
    }

    /// Runs `change`, and keeps `hint` pointing at the entries.
    #[inline(always)]
    pub(crate) fn reshape<R>(&mut self, hint: &Hint, change: impl FnOnce(&mut Self) -> R) -> R {
        // A table that has moved has another capacity, if only by the tombstones that it shed.
        let capacity = if let Whole(segment) = &self.0 { segment.capacity() } else { 0 };
        let result = change(self);
        match &self.0 {
            Whole(segment) if segment.capacity() == capacity => {}
            Whole(segment) => hint.set(segment.landmark()),
            Or(Small(few)) => hint.set(few.landmark()),
            Or(Split(_)) => {}
        }
        result
    }

    #[inline(always)]
    fn count_removed(&mut self, removed: usize, hasher: &KeyHasher) {
        let (len, too_few) = match &mut self.0 {
            Whole(segment) => (segment.len(), FEW - 2),
            Or(Small(_)) => return,
            Or(Split(directory)) => {
                directory.len -= removed;
                (directory.len, SEGMENT_LIMIT / 4)
            }
        };
        if len <= too_few {
            self.rebuild(len, hasher);
        }
    }

    /// Moves the entries to the layout for this many, which one segment must hold.
    #[cold]
    fn rebuild(&mut self, entries: usize, hasher: &KeyHasher) {
        let fresh = if entries <= FEW {
            Self::default()
        } else {
            Self(Whole(Segment::with_capacity(entries)))
        };
        for entry in mem::replace(self, fresh).into_entries() {
            self.insert(hasher.hash(entry.key()), entry, hasher);
        }
    }
}
