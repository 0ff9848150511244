//! The entries of one slot. Nothing here knows of locks, bounds or the time.

mod directory;
mod entry;
mod head;
mod hint;
mod segment;

use std::mem;

use directory::{Directory, SEGMENT_LIMIT};
pub use entry::Entry;
pub use head::Meta;
pub(crate) use hint::Hint;
use hint::Landmark;
use segment::Segment;

use crate::{key::KeyHasher, time::Timestamp};

pub(crate) struct Table<V>(Layout<V>);

enum Layout<V> {
    Whole(Segment<V>),
    Split(Box<Directory<V>>),
}

/// Some of a slot's entries in the order of their hashes, which no growth or move changes.
#[derive(Debug)]
pub struct Page<'a, V> {
    /// The entries, unsorted.
    pub entries: Vec<&'a Entry<V>>,
    /// The hash at which the next page starts, unless this is the slot's last.
    pub next: Option<u32>,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Layout::Whole(Segment::default()))
    }
}

impl<V> Table<V> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Layout::Whole(segment) => segment.len(),
            Layout::Split(directory) => directory.len,
        }
    }

    /// The sum of the entries' weights, in no more time than one segment takes.
    pub(crate) fn weight(&self) -> u64 {
        match &self.0 {
            Layout::Whole(segment) => segment.iter().map(Entry::weight).sum(),
            Layout::Split(directory) => directory.weight,
        }
    }

    #[inline(always)]
    pub(crate) fn find(&self, hash: u32, is_it: impl Fn(&Entry<V>) -> bool) -> Option<&Entry<V>> {
        self.segment(hash).find(hash, is_it)
    }

    #[inline]
    pub(crate) fn find_mut(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
    ) -> Option<&mut Entry<V>> {
        self.segment_mut(hash).find_mut(hash, is_it)
    }

    /// Adds an entry whose key is not here.
    #[inline]
    pub(crate) fn insert(&mut self, hash: u32, entry: Entry<V>, hasher: &KeyHasher) {
        if let Layout::Whole(segment) = &mut self.0
            && segment.len() >= SEGMENT_LIMIT
        {
            self.0 = Layout::Split(Box::new(Directory::new(mem::take(segment))));
        }
        match &mut self.0 {
            Layout::Whole(segment) => segment.insert(hash, entry, hasher),
            Layout::Split(directory) => directory.insert(hash, entry, hasher),
        }
    }

    #[inline]
    pub(crate) fn remove(
        &mut self,
        hash: u32,
        is_it: impl Fn(&Entry<V>) -> bool,
        hasher: &KeyHasher,
    ) -> Option<Entry<V>> {
        let entry = self.segment_mut(hash).remove(hash, is_it, hasher)?;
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
            Layout::Whole(segment) => segment.extract(goes, &mut gone, hasher),
            Layout::Split(directory) => {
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
        let mut reaped = Reaped { entries: Vec::new(), visited: 0, due: Timestamp::MAX };
        let expired = |entry: &Entry<V>| {
            reaped.visited += 1;
            let Some(deadline) = entry.expires_at() else { return false };
            if deadline > now {
                reaped.due = reaped.due.min(deadline);
            }
            deadline <= now
        };
        match &mut self.0 {
            Layout::Whole(segment) => segment.extract(expired, &mut reaped.entries, hasher),
            Layout::Split(directory) => {
                if let Some(part) = directory.parts.iter_mut().min_by_key(|part| part.due) {
                    part.segment.extract(expired, &mut reaped.entries, hasher);
                    part.due = reaped.due;
                }
                reaped.due = directory.parts.iter().fold(reaped.due, |due, part| due.min(part.due));
            }
        }
        self.count_removed(reaped.entries.len(), hasher);
        reaped
    }

    /// Must follow every change to the entry at `hash`: a split table keeps sums.
    #[inline]
    pub(crate) fn recount(&mut self, hash: u32, added_weight: i64, expires_at: Option<Timestamp>) {
        if let Layout::Split(directory) = &mut self.0 {
            directory.weight = directory.weight.wrapping_add_signed(added_weight);
            if let Some(deadline) = expires_at {
                let part = directory.part_mut(hash);
                part.due = part.due.min(deadline);
            }
        }
    }

    /// Prepares for this many entries in all.
    pub(crate) fn reserve(&mut self, entries: usize, hasher: &KeyHasher) {
        if let Layout::Whole(segment) = &mut self.0 {
            segment.reserve(entries.min(SEGMENT_LIMIT), hasher);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Entry<V>> {
        let (whole, parts) = match &self.0 {
            Layout::Whole(segment) => (Some(segment), &[][..]),
            Layout::Split(directory) => (None, &directory.parts[..]),
        };
        whole.into_iter().chain(parts.iter().map(|part| &part.segment)).flat_map(Segment::iter)
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = Entry<V>> {
        let (whole, parts) = match self.0 {
            Layout::Whole(segment) => (Some(segment), Vec::new()),
            Layout::Split(directory) => (None, directory.parts),
        };
        let segments = whole.into_iter().chain(parts.into_iter().map(|part| part.segment));
        segments.flat_map(Segment::into_entries)
    }

    /// The entries of one segment from the hash `from` on: about `limit` of them, and at least one
    /// if there is any. Entries with the same hash are never parted.
    pub(crate) fn page(&self, from: u32, limit: usize, hasher: &KeyHasher) -> Page<'_, V> {
        let (segment, mut next) = (self.segment(from), self.end_of_segment(from));
        if from == 0 && segment.len() <= limit {
            return Page { entries: segment.iter().collect(), next };
        }
        let hashed = segment.iter().map(|entry| (hasher.hash(entry.key()), entry));
        let mut hashed: Vec<_> = hashed.filter(|&(hash, _)| hash >= from).collect();
        if hashed.len() > limit.max(1) {
            let last = hashed.select_nth_unstable_by_key(limit.max(1) - 1, |&(hash, _)| hash).1.0;
            hashed.retain(|&(hash, _)| hash <= last);
            next = last.checked_add(1);
        }
        Page { entries: hashed.into_iter().map(|(_, entry)| entry).collect(), next }
    }

    /// The entries of the segment that holds `hash`.
    pub(crate) fn segment_entries(&mut self, hash: u32) -> impl Iterator<Item = &mut Entry<V>> {
        self.segment_mut(hash).iter_mut()
    }

    /// The first hash after the segment that holds `hash`.
    pub(crate) fn end_of_segment(&self, hash: u32) -> Option<u32> {
        match &self.0 {
            Layout::Whole(_) => None,
            Layout::Split(directory) => directory.end_of_part(hash),
        }
    }

    /// A number that changes whenever the table moves in memory, and seldom otherwise.
    #[inline]
    pub(crate) fn placement(&self) -> usize {
        match &self.0 {
            Layout::Whole(segment) => segment.capacity(),
            Layout::Split(_) => usize::MAX,
        }
    }

    pub(crate) fn landmark(&self) -> Option<Landmark<'_, V>> {
        match &self.0 {
            Layout::Whole(segment) => segment.landmark(),
            Layout::Split(_) => None,
        }
    }

    #[inline(always)]
    fn segment(&self, hash: u32) -> &Segment<V> {
        match &self.0 {
            Layout::Whole(segment) => segment,
            Layout::Split(directory) => &directory.part(hash).segment,
        }
    }

    #[inline]
    fn segment_mut(&mut self, hash: u32) -> &mut Segment<V> {
        match &mut self.0 {
            Layout::Whole(segment) => segment,
            Layout::Split(directory) => &mut directory.part_mut(hash).segment,
        }
    }

    #[inline]
    fn count_removed(&mut self, removed: usize, hasher: &KeyHasher) {
        if let Layout::Split(directory) = &mut self.0 {
            directory.len -= removed;
            if directory.len <= SEGMENT_LIMIT / 4 {
                self.merge(hasher);
            }
        }
    }

    #[cold]
    fn merge(&mut self, hasher: &KeyHasher) {
        let mut whole = Segment::with_capacity(self.len());
        for entry in mem::take(self).into_entries() {
            whole.insert(hasher.hash(entry.key()), entry, hasher);
        }
        self.0 = Layout::Whole(whole);
    }
}

/// What [`Table::extract_expired`] found.
pub(crate) struct Reaped<V> {
    pub(crate) entries: Vec<Entry<V>>,
    /// How many entries it looked at.
    pub(crate) visited: usize,
    /// Nothing left in the table expires before this.
    pub(crate) due: Timestamp,
}
